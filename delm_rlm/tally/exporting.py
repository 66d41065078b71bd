"""The labelled table that `--out` writes."""

from dataclasses import replace
from os import PathLike

import pandas as pd

from delm_rlm.core.board import Board
from delm_rlm.core.board.entries import Entry
from delm_rlm.dtypes import text_type, to_pandas, to_text
from delm_rlm.inputs import output
from delm_rlm.tally.counting import LABEL, STATE
from delm_rlm.tally.plan import Plan
from delm_rlm.tally.selecting import RECORD, Selector
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.evidence import scopes
from delm_rlm.toolkits.semantic.judgements import USER, by_id
from delm_rlm.toolkits.semantic.labellers.corrections import ADDED_COLUMNS, CORRECTED, column_prefix, row_id
from delm_rlm.toolkits.semantic.texts import Texts


async def export(
    selector: Selector, board: Board, answer: Entry, plan: Plan, rows: pd.DataFrame, out: str | PathLike[str]
) -> None:
    given, numbers = output.as_given(selector.input, out)
    table = to_pandas(given).iloc[rows.index]
    # Texts are not stored with the rows, so they are made again. So is a record of several lines.
    kept = [*plan.kept, RECORD] if plan.lines else plan.kept
    selected = await selector.select(replace(plan, where=None, by=[], kept=kept))
    made = selected.table.loc[rows.index]
    table = table.assign(**{name: made[name] for name in plan.kept if name not in table})
    if plan.lines and selector.input.is_text:
        table[plan.lines] = made[RECORD]
    if plan.definition:
        texts = selected.asked(selected.texts.loc[rows.index]).texts()
        added = _added_columns(board, answer, plan.definition, rows, texts)
        prefix = column_prefix(list(table.columns))
        table = table.assign(
            **{prefix + name: column for name, column in zip(ADDED_COLUMNS, added, strict=True)}
        )
    output.write(table, out, numbers)


def _added_columns(
    board: Board, answer: Entry, definition: Definition, rows: pd.DataFrame, texts: Texts
) -> list[pd.Series]:
    (scope,) = scopes(board.context.basis(answer))
    judgements, labels = scope.judgements.tolist(), to_text(rows[LABEL])
    marked = (row for row in by_id(board.store, set(judgements)) if row["model"] == USER or row["doubt"])
    notes = {row["id"]: CORRECTED if row["model"] == USER else "doubtful" for row in marked}
    noted = [
        notes.get(n) if state == "judged" else state for n, state in zip(judgements, rows[STATE], strict=True)
    ]
    keys = list(texts.keys())
    ids = [
        row_id(row, definition, keys[at], label)
        for row, at, label in zip(rows.index, texts.positions.tolist(), labels.fillna(""), strict=True)
    ]
    return [labels, *(pd.Series(each, rows.index, text_type()) for each in (noted, ids))]
