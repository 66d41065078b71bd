"""The labelled table as users get it, and as they hand it back with some labels changed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd

from delm_rlm import inputs, values
from delm_rlm.board import Board
from delm_rlm.board.entries import Entry
from delm_rlm.board.judgements import SURE, USER, Judgements, by_id, text_key
from delm_rlm.board.runs import Run
from delm_rlm.board.store import Store
from delm_rlm.dtypes import text_type, to_pandas, to_text
from delm_rlm.engine import Engine
from delm_rlm.errors import InputError
from delm_rlm.gate import figures
from delm_rlm.inputs import Source
from delm_rlm.inputs.model import as_text
from delm_rlm.kernel.tallying import LABEL, STATE
from delm_rlm.semantic.definition import flatten
from delm_rlm.tally.plan import Plan

_ADDED = ("label", "label_note", "row_id")
# The row's number, its definition, its text's key, and a mark of the exported label, so that a change shows.
_ROW_ID = re.compile(r"r\d+-([0-9a-f]{6})-([0-9a-f]{24})-([0-9a-f]{6})")


@dataclass(frozen=True)
class Row:
    """One labelled row of a file that `--out` wrote."""

    number: int
    label: str
    definition: str = ""
    """The start of its id. Empty if the row has lost its `row_id`."""
    key: bytes = b""
    is_changed: bool = False


def _spelling(label: str) -> str:
    """Case, spacing and a spreadsheet's leading apostrophe are no change."""
    return flatten(label).removeprefix("'").casefold()


@cache
def _mark(label: str) -> str:
    return values.digest(_spelling(label))[:6]


def _texts(column: "pd.Series[str]") -> Iterator[str]:
    return map(flatten, to_text(column).fillna(""))


def _prefix(columns: list[str]) -> str:
    """Added columns never replace the user's own."""
    taken, prefix = {name.casefold() for name in columns}, ""
    while any(prefix + name in taken for name in _ADDED):
        prefix += "new_"
    return prefix


def exported(engine: Engine, board: Board, answer: Entry, plan: Plan, rows: pd.DataFrame) -> pd.DataFrame:
    table = to_pandas(engine.input.as_given()).iloc[rows.index]
    table = table.assign(**{name: rows[name] for name in plan.kept if name not in table})
    if not (plan.definition and plan.text):
        return table
    (judging,) = figures.judgings(figures.scopes_of(board, board.context.beneath(answer)))
    judgements, labels = judging.judgements.tolist(), to_text(rows[LABEL])
    marked = (row for row in by_id(engine.store, set(judgements)) if row["model"] == USER or row["doubt"])
    notes = {row["id"]: "corrected" if row["model"] == USER else "doubtful" for row in marked}
    noted = [
        notes.get(n) if state == "judged" else state for n, state in zip(judgements, rows[STATE], strict=True)
    ]
    texts = (
        rows[plan.text] if plan.text in rows else engine.input.rows[plan.text].to_pandas().iloc[rows.index]
    )
    ids = [
        f"r{row + 1}-{plan.definition.id[:6]}-{text_key(text).hex()}-{_mark(label)}" if text else None
        for row, text, label in zip(rows.index, _texts(texts), labels.fillna(""), strict=True)
    ]
    added = labels, *(pd.Series(each, rows.index, text_type()) for each in (noted, ids))
    prefix = _prefix(list(table.columns))
    return table.assign(**{prefix + name: column for name, column in zip(_ADDED, added, strict=True)})


def read(source: Source) -> list[Row]:
    table = inputs.read(source).rows
    columns = {name.casefold(): name for name in table.column_names}
    prefix = max(
        (m[1] for name in columns if (m := re.fullmatch("((?:new_)*)row_id", name))), key=len, default=""
    )
    if not {f"{prefix}row_id", f"{prefix}label"} <= columns.keys():
        raise InputError(
            "--corrections takes a file written by --out, with its `row_id` and `label` columns."
        )
    ids, labels = (
        as_text(table[columns[prefix + name]]).fill_null("").to_pylist() for name in ("row_id", "label")
    )
    rows = []
    for number, (row_id, label) in enumerate(zip(ids, map(flatten, labels), strict=True), 1):
        if label and (match := _ROW_ID.fullmatch(row_id.strip())):
            rows.append(Row(number, label, match[1], bytes.fromhex(match[2]), _mark(label) != match[3]))
        elif label:
            rows.append(Row(number, label))
    return rows


def _refused(row: Row, problem: str) -> InputError:
    return InputError(f"Row {row.number} of the corrections {problem}")


def _changes(rows: list[Row], plan: Plan, stored: Judgements) -> dict[bytes, str]:
    assert plan.definition
    names, changes = {_spelling(name): name for name in plan.definition.terms}, dict[bytes, str]()
    for row in sorted(rows, key=lambda row: not row.is_changed):
        if not row.definition:
            raise _refused(row, "has a label, but no row_id from --out.")
        if not plan.definition.id.startswith(row.definition):
            raise _refused(row, "was written under other labels, or another instruction. Use the same again.")
        if not (label := names.get(_spelling(row.label))):
            raise _refused(row, f"has the label {row.label!r}. The labels are: {', '.join(plan.order)}.")
        if row.is_changed and changes.setdefault(row.key, label) != label:
            raise _refused(
                row, f"says {label!r}, and another row with the same text says {changes[row.key]!r}."
            )
        if row.key not in changes and (since := stored.by(USER, row.key)) not in (None, label):
            # It may be an undoing, or only an older copy.
            advice = "Write the file again with --out, and make your changes there."
            raise _refused(
                row, f"says {label!r}, as exported, but has been corrected to {since!r} since. {advice}"
            )
    return changes


def apply(rows: list[Row], plan: Plan, engine: Engine, run: Run) -> None:
    if not (plan.definition and plan.text):
        raise InputError("--corrections needs the same labels as the tally that wrote the file.")
    stored = Judgements(engine.store, run, plan.definition.id)
    stored.catch_up()
    new = {key: label for key, label in _changes(rows, plan, stored).items() if stored.by(USER, key) != label}
    earlier = (stored.ids[stored.best(key, stored.newest) or 0] for key in new if key in stored)
    texts = {row["key"]: row["text"] for row in by_id(engine.store, earlier)}
    if len(texts) < len(new) and plan.text in engine.input.rows.column_names:  # rows that were never judged
        texts |= {
            key: t for t in _texts(engine.input.rows[plan.text].to_pandas()) if (key := text_key(t)) in new
        }
    if lost := [row for row in rows if row.key in new and row.key not in texts]:
        raise _refused(lost[0], "is for a text that is in neither the store nor the input's text column.")
    stored.add(USER, [(texts[key], label, SURE) for key, label in new.items()])


def protect_edits(out: Path, store: Store) -> None:
    """Refuse to write over labels that the user has changed and not yet handed back."""
    try:
        edited = [row for row in read(out) if row.is_changed]
    except InputError:  # no file, or not one that `--out` wrote
        return
    query = "SELECT substr(definition, 1, 6), key, value FROM judgements WHERE model = ?"
    saved = (
        {(name, key, _spelling(label)) for name, key, label in store.run(query, [USER])} if edited else set()
    )
    if unsaved := [row for row in edited if (row.definition, row.key, _spelling(row.label)) not in saved]:
        raise InputError(
            f"{out} has labels that you changed, as in row {unsaved[0].number}. "
            f"Keep them with --corrections {out}, or delete the file."
        )
