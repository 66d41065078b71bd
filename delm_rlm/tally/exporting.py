"""The labelled table that `--out` writes."""

import pandas as pd

from delm_rlm.core.board import Board
from delm_rlm.core.board.entries import Entry
from delm_rlm.dtypes import text_type, to_pandas, to_text
from delm_rlm.inputs import Input
from delm_rlm.tally.counting import LABEL, STATE
from delm_rlm.tally.plan import Plan
from delm_rlm.tally.recording import texts_of
from delm_rlm.toolkits.semantic.evidence import scopes
from delm_rlm.toolkits.semantic.judgements import USER, by_id
from delm_rlm.toolkits.semantic.labellers.corrections import ADDED_COLUMNS, CORRECTED, column_prefix, row_id


def exported(input: Input, board: Board, answer: Entry, plan: Plan, rows: pd.DataFrame) -> pd.DataFrame:
    table = to_pandas(input.as_given()).iloc[rows.index]
    table = table.assign(**{name: rows[name] for name in plan.kept if name not in table})
    if not (plan.definition and plan.text):
        return table
    (scope,) = scopes(board.context.basis(answer))
    judgements, labels = scope.judgements.tolist(), to_text(rows[LABEL])
    marked = (row for row in by_id(board.store, set(judgements)) if row["model"] == USER or row["doubt"])
    notes = {row["id"]: CORRECTED if row["model"] == USER else "doubtful" for row in marked}
    noted = [
        notes.get(n) if state == "judged" else state for n, state in zip(judgements, rows[STATE], strict=True)
    ]
    texts = rows[plan.text] if plan.text in rows else input.rows[plan.text].to_pandas().iloc[rows.index]
    ids = [
        row_id(row, plan.definition, text, label)
        for row, text, label in zip(rows.index, texts_of(texts), labels.fillna(""), strict=True)
    ]
    added = labels, *(pd.Series(each, rows.index, text_type()) for each in (noted, ids))
    prefix = column_prefix(list(table.columns))
    return table.assign(**{prefix + name: column for name, column in zip(ADDED_COLUMNS, added, strict=True)})
