"""What an edit of a codebook does: which of the user's labels still hold, and which rows moved."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from delm_rlm.core.board import Board
from delm_rlm.core.board.premises import UNLESS_FRESH
from delm_rlm.toolkits.semantic import versions
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.evidence import BLANK, Scope
from delm_rlm.toolkits.semantic.judgements import USER, Judgements, by_id
from delm_rlm.toolkits.semantic.texts import Row

MOST_MOVED = 1 / 4
"""If more of the rows have moved, the labels may be about something else now."""
RENAMED_SHARE, COMPARED_ROWS = 0.8, 2000


@dataclass(frozen=True)
class UsersLabel:
    id: int
    row: Row
    label: str
    definition: Definition


def users_labels(board: Board, definitions: Iterable[Definition]) -> dict[bytes, UsersLabel]:
    """The latest for each text, under any of these."""
    query = f"SELECT id, text_hash, text, value FROM judgements WHERE definition = :id AND model = '{USER}'"
    found = [
        UsersLabel(id, (key, text), label, each)
        for each in definitions
        for id, key, text, label in board.store.run(
            f"{query} AND {UNLESS_FRESH}", board.run.scope | {"id": each.id}
        )
    ]
    return {each.row[0]: each for each in sorted(found, key=lambda each: each.id)}


@dataclass(frozen=True)
class Edit:
    """As the model's labels show it, on texts that have been judged under both versions."""

    names: Mapping[str, str]
    """What each earlier label is called now. One that is gone has the name that took nearly all its rows."""
    moved_share: float

    @staticmethod
    def of(board: Board, earlier: Definition, definition: Definition, now: Judgements) -> "Edit":
        query = "SELECT text_hash, value FROM judgements WHERE definition = ? AND model != ? LIMIT ?"
        rows = board.store.run(query, [earlier.id, USER, COMPARED_ROWS])
        pairs = Counter((was, new[0]) for key, was in rows if (new := now.by_model(key)))
        sizes = Counter(was for was, _ in pairs.elements())
        names = {was: new for (was, new), rows in pairs.items() if rows >= RENAMED_SHARE * sizes[was]}
        names |= {name: name for name in earlier.terms if name in definition.terms}
        moves = [names[was] != new for was, new in pairs.elements() if was in names and new in names.values()]
        return Edit(names, float(np.mean(moves)) if moves else 1)


def carry_over(board: Board, definition: Definition, now: Judgements) -> int:
    """Keep the user's labels from the file's other versions. Returns how many do not hold here.

    A label does not if it is gone, or if the model picks one that the user could not choose then.
    """
    others = versions.others(board, definition) if versions.is_kept(board, definition) else []
    labels = users_labels(board, [definition, *(each.definition for each in others)]) if others else {}
    now, kept, lost = now.caught_up() if labels else now, [], 0
    for version in others:
        own = [each for key, each in labels.items() if each.definition == version.definition and key in now]
        edit = Edit.of(board, version.definition, definition, now) if own and version.is_same_file else None
        names = edit.names if edit and edit.moved_share <= MOST_MOVED else {}
        for each in own:
            (key, _), label = each.row, names.get(each.label)
            if label and (now.by_model(key) or [label])[0] in names.values():
                kept += [(each.row, (label, False))] * (now.by(USER, key) != label)
            else:
                lost += not now.by(USER, key)
    if kept:
        now.add(USER, kept)
    return lost


def moved_rows(board: Board, definition: Definition, scope: Scope) -> pd.DataFrame | None:
    """Each one's text, and its label as it was and is now. The user's own changes are not among them."""
    if not (version := versions.replaced(board, definition)):
        return None
    ids = np.unique(scope.judgements[scope.judgements > BLANK])
    then, known, moved = Judgements(board, version.definition.id).caught_up(), 0, {}
    for row in by_id(board.store, ids):
        if (best := then.best(row["text_hash"], then.newest)) is not None:
            known += 1
            if then.values[best] != row["value"] and row["model"] != USER:
                moved[row["id"]] = row["text"], then.values[best], row["value"]
    if not known or not (version.is_same_file or len(moved) <= 2 * MOST_MOVED * known):
        return None
    is_moved = np.isin(scope.judgements, list(moved))
    rows = [moved[number] for number in scope.judgements[is_moved].tolist()]
    return pd.DataFrame(rows, scope.rows[is_moved], ["text", "was", "now"])


def by_move(moved: pd.DataFrame) -> list[dict[str, Any]]:
    """The commonest first, each with some of its texts."""
    found: list[dict[str, Any]] = [
        {"was": was, "now": now, "rows": len(rows), "examples": rows["text"].drop_duplicates()[:3].tolist()}
        for (was, now), rows in moved.groupby(["was", "now"])
    ]
    return sorted(found, key=lambda each: -each["rows"])
