"""The labelled table that `--out` writes."""

from dataclasses import replace
from os import PathLike

import pandas as pd

from delm_rlm.dtypes import text_type, to_pandas, to_text
from delm_rlm.inputs import output
from delm_rlm.tally.counting import LABEL, STATE
from delm_rlm.tally.plan import Plan
from delm_rlm.tally.selecting import RECORD, Selector
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.label_files import ADDED_COLUMNS, column_prefix, row_id
from delm_rlm.toolkits.semantic.texts import Texts


async def export(
    selector: Selector, plan: Plan, rows: pd.DataFrame, moved: pd.DataFrame | None, out: str | PathLike[str]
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
        added = _added_columns(plan.definition, rows, texts)
        prefix = column_prefix(list(table.columns))
        table = table.assign(
            **{prefix + name: column for name, column in zip(ADDED_COLUMNS, added, strict=True)}
        )
        if moved is not None:
            table[f"{prefix}label_before"] = to_text(moved["was"]).reindex(table.index)
    output.write(table, out, numbers)


def _added_columns(definition: Definition, rows: pd.DataFrame, texts: Texts) -> list[pd.Series]:
    labels, notes = to_text(rows[LABEL]), to_text(rows[STATE])
    keys = list(texts.keys())
    ids = [
        row_id(row, definition, keys[at], label)
        for row, at, label in zip(rows.index, texts.positions.tolist(), labels.fillna(""), strict=True)
    ]
    return [labels, notes.where(notes != "judged"), pd.Series(ids, rows.index, text_type())]
