"""A definition beside its earlier versions: the user's labels that still hold, and the rows that moved."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from delm_rlm.core.board import Board
from delm_rlm.core.board.premises import UNLESS_FRESH
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.evidence import BLANK, Scope
from delm_rlm.toolkits.semantic.judgements import USER, Judgements, by_id
from delm_rlm.toolkits.semantic.texts import Row, Texts
from delm_rlm.values import digest

MOST_VERSIONS = 10
MOST_MOVED = 1 / 2
"""If more of the rows have moved, the labels are about something else now."""


@dataclass(frozen=True)
class Version:
    definition: Definition
    is_same_file: bool


def note_file(board: Board, path: Path | None, definition: Definition) -> None:
    if path:
        board.store.run("INSERT INTO codebooks VALUES (?, ?, ?)", [_key(path), definition.id, board.run.id])


def is_in_a_file(board: Board, definition: Definition) -> bool:
    return bool(board.store.scalar("SELECT 1 FROM codebooks WHERE definition = ?", [definition.id]))


def _key(path: Path) -> str:
    return digest(str(path.resolve()))


def earlier_versions(board: Board, definition: Definition, path: Path | None = None) -> list[Version]:
    """Latest first: what its file has held, then those used on this input with much the same labels."""
    query = f"""
        SELECT spec, max(id IN (
            SELECT definition FROM codebooks
            WHERE file = :file OR file IN (SELECT file FROM codebooks WHERE definition = :id)
        )) AS is_same_file
        FROM definitions WHERE id != :id AND {UNLESS_FRESH} GROUP BY id
        HAVING (is_same_file OR max(location = :location))
            AND min(time) < (SELECT coalesce(min(time), 1e99) FROM definitions WHERE id = :id)
        ORDER BY is_same_file DESC, min(time) DESC"""
    given = board.run.scope | {"id": definition.id, "file": path and _key(path)}
    found = [
        Version(Definition(**json.loads(spec)), bool(same)) for spec, same in board.store.run(query, given)
    ]
    return [
        each
        for each in found
        if each.definition.kind == definition.kind == "labels"
        if each.is_same_file
        or 2 * len(each.definition.terms.keys() & definition.terms) >= len(definition.terms)
    ][:MOST_VERSIONS]


def users_labels(board: Board, definition: Definition) -> dict[bytes, str]:
    query = "SELECT text_hash, value FROM judgements WHERE definition = :id AND model = :user"
    given = board.run.scope | {"id": definition.id, "user": USER}
    return dict(map(tuple, board.store.run(f"{query} AND {UNLESS_FRESH} ORDER BY id", given)))


def labels_to_keep(
    board: Board, now: Judgements, definition: Definition, texts: Texts
) -> Iterator[tuple[Row, str]]:
    """The user's examples, and the user's labels from before the codebook was edited.

    Such a label no longer holds if it is gone, or if the model picks one that the user could not choose then.
    """
    wanted = {text: label for label, texts in definition.examples.items() for text in texts}
    kept: dict[bytes, str] = {}
    for version in (each for each in reversed(earlier_versions(board, definition)) if each.is_same_file):
        if not (labels := users_labels(board, version.definition)):
            continue
        then = Judgements(board, version.definition.id).caught_up()
        both = ((then.by_model(key), now.by_model(key)) for key in texts.keys())  # noqa: SIM118
        shared = version.definition.terms.keys() & definition.terms
        moved = [was[0] != new[0] for was, new in both if was and new and {was[0], new[0]} <= shared]
        if moved and np.mean(moved) <= MOST_MOVED / 2:
            picks = {key: now.by_model(key) for key in labels}
            kept |= {
                key: labels[key] for key, pick in picks.items() if pick and {pick[0], labels[key]} <= shared
            }
    for key, text in texts if wanted or kept else ():
        if (label := wanted.get(text) or kept.get(key)) and not now.by(USER, key):
            yield (key, text), label


def moved_rows(board: Board, definition: Definition, scope: Scope) -> pd.DataFrame | None:
    """Each one's text, and its label as it was and is now. Only on the input that first had the edit."""
    first = board.store.scalar("SELECT input FROM definitions WHERE id = ? ORDER BY time", [definition.id])
    ids = np.unique(scope.judgements[scope.judgements > BLANK])
    for version in earlier_versions(board, definition) if first == board.run.input else ():
        then, known, moved = Judgements(board, version.definition.id).caught_up(), 0, {}
        for row in by_id(board.store, ids) if 2 * len(then.ids) >= len(ids) else ():
            if (best := then.best(row["text_hash"], then.newest)) is not None:
                known += 1
                if then.values[best] != row["value"]:
                    moved[row["id"]] = row["text"], then.values[best], row["value"]
        if known and 2 * known >= len(ids) and (version.is_same_file or len(moved) <= MOST_MOVED * known):
            is_moved = np.isin(scope.judgements, list(moved))
            rows = [moved[number] for number in scope.judgements[is_moved].tolist()]
            return pd.DataFrame(rows, scope.rows[is_moved], ["text", "was", "now"])
    return None


def by_move(moved: pd.DataFrame) -> list[dict[str, object]]:
    """The commonest first, each with some of its texts."""
    found = [
        {"was": was, "now": now, "rows": len(rows), "examples": rows["text"].drop_duplicates()[:3].tolist()}
        for (was, now), rows in moved.groupby(["was", "now"])
    ]
    return sorted(found, key=lambda each: -each["rows"])  # type: ignore[operator]
