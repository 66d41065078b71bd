"""What each model is called in the store. One name may stand for several, at other URLs or with other fields.

The first keeps the plain name, and with it all that format 1 stored. Later ones are `name#2` and so on.
"""

import itertools
import re
import shlex
from collections.abc import Collection

from delm_rlm.core.board import runs
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.store import Store
from delm_rlm.errors import InputError
from delm_rlm.llm.config import Target


def plain_name(stored_name: str) -> str:
    return re.sub(r"#\d+$", "", stored_name)


def stored_name(store: Store, target: Target, same_as: Collection[str]) -> str:
    """`same_as` are stored names which, the user says, this run's models have had before."""
    with store.transaction():
        known = store.run("SELECT * FROM models WHERE name = ?", [target.name])
        taken = {row["own_name"] for row in known}
        if not any(row["identity"] == target.identity for row in known):
            numbered = (f"{target.name}#{number}" for number in itertools.count(2))
            own = next(name for name in itertools.chain([target.name], numbered) if name not in taken)
            about = {"identity": target.identity, "name": target.name, "origin": target.origin}
            store.insert("models", **about, own_name=own, stored_name=own)
        for name in (name for name in same_as if plain_name(name) == target.name):
            _say_same(store, target, name, taken)
        return str(store.scalar("SELECT stored_name FROM models WHERE identity = ?", [target.identity]))


def _say_same(store: Store, target: Target, name: str, known: set[str]) -> None:
    """Its own name takes that back."""
    if not (rows := store.run("SELECT * FROM models WHERE own_name = ?", [name])):
        raise InputError(f"--same-model: the store has no {name}. It has {', '.join(sorted(known))}.")
    same = rows[0]["stored_name"]
    if rows[0]["identity"] == target.identity and same != name:
        mixed = "instr(json_extract(premises, '$.models'), json_quote(?))"
        store.run(f"UPDATE entries SET retired = 1 WHERE {mixed}", [same])
        same = name
    store.run("UPDATE models SET stored_name = ? WHERE identity = ?", [same, target.identity])


def own_name(store: Store, target: Target) -> str:
    """Its judgements keep this one, so that they can be told apart again."""
    return str(store.scalar("SELECT own_name FROM models WHERE identity = ?", [target.identity]))


def inherits_from_format_1(store: Store, target: Target) -> bool:
    """For a model that is not known yet."""
    is_first = not store.scalar("SELECT 1 FROM models WHERE own_name = ?", [target.name])
    old_runs = (
        "SELECT 1 FROM runs WHERE json_extract(result, '$.format') = 1 "
        "AND json_extract(settings, '$.sub') = ?"
    )
    return is_first and bool(store.scalar(old_runs, [target.name]))


def is_known(store: Store, target: Target) -> bool:
    return bool(store.scalar("SELECT 1 FROM models WHERE identity = ?", [target.identity]))


def give_back(store: Store, target: Target, run: StoredRun) -> None:
    """So that a mistyped URL does not keep the plain name. It stays if another run has had it meanwhile."""
    with store.transaction():
        name = own_name(store, target)
        users = (each for each in runs.beside(store, run) if name in (each.settings.root, each.settings.sub))
        if not any(users):
            store.run("DELETE FROM models WHERE identity = ? AND own_name = stored_name", [target.identity])


def aliases(store: Store, name: str) -> list[str]:
    """With the names that it had before the user said which model it is."""
    return [name, *(own for (own,) in store.run("SELECT own_name FROM models WHERE stored_name = ?", [name]))]


def namesakes(store: Store, name: str) -> dict[str, str]:
    """The other models of the same plain name, each with where it was reached. The likeliest come first."""
    rows = store.run(
        "SELECT own_name, origin FROM models WHERE name = :plain AND stored_name != :name "
        "ORDER BY origin IN (SELECT origin FROM models WHERE own_name = :name) DESC, rowid DESC",
        {"plain": plain_name(name), "name": name},
    )
    return {row["own_name"]: row["origin"] for row in rows}


def why_not_reused(store: Store, what: str, namesakes_by_name: dict[str, str]) -> str:
    """For the user. `namesakes_by_name` has, for each model of this run, the one that did the stored work."""
    causes, names = [], shlex.quote(",".join(namesakes_by_name.values()))
    for name, other in namesakes_by_name.items():
        now, then = (
            store.scalar("SELECT origin FROM models WHERE own_name = ?", [each]) for each in (name, other)
        )
        how = (
            f"at {then}, not {now}" if then != now else "there with other --extra fields, or by another path"
        )
        causes.append(f"{plain_name(name)} was then reached {how}")
    return (
        f"{what} will be paid for again, since the model may be another: {'; '.join(causes)}. "
        f"If it is the same, say so once with --same-model {names}"
    )
