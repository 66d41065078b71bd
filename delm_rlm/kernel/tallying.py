"""Inside the kernel: the steps that a tally's cells are made of."""

from typing import Any

import numpy as np
import pandas as pd

from delm_rlm.dtypes import to_text
from delm_rlm.inputs.dates import periods
from delm_rlm.kernel.filtering import select
from delm_rlm.kernel.judging import estimate, judge
from delm_rlm.values import INVISIBLE

LABEL, STATE = "#label", "#state"


def group_keys(table: pd.DataFrame, by: list[list[Any]], dayfirst: bool | None) -> pd.DataFrame:
    """A column for each [title, column, unit of time or None]. An empty value is missing."""
    keys = {}
    for title, name, unit in by:
        column = periods(table[name], unit, dayfirst) if unit else table[name]
        if not pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_datetime64_any_dtype(column):
            column = column.astype("category")
            column = column.cat.remove_categories([c for c in column.cat.categories if not str(c).strip()])
        keys[title] = column
    return pd.DataFrame(keys, index=table.index)


def with_fields(table: pd.DataFrame, fields: pd.DataFrame) -> pd.DataFrame:
    """A line that did not match stays, with its fields missing."""
    return pd.concat(
        [table.drop(columns=fields.columns, errors="ignore"), fields.reindex(table.index)], axis=1
    )


def unjudged(kept: pd.DataFrame) -> pd.DataFrame:
    """For a plain count, whose slices then need no survey of their cost."""
    nothing = pd.Categorical.from_codes(np.full(len(kept), -1, np.int8), pd.Index([""]))
    return kept.assign(**{LABEL: nothing, STATE: nothing})


def labelled(kept: pd.DataFrame, texts: pd.Series, labels: Any, instruction: str) -> pd.DataFrame:
    """The state is `judged`, `blank`, `unsure` or `refused`."""
    judged, _ = judge("labels", texts, labels, instruction, allow_refused=True)
    return kept.assign(
        **{LABEL: judged["value"].astype(pd.CategoricalDtype(list(labels))), STATE: judged["state"]}
    )


def count(keys: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """A row for each group, label and state. A missing value is a group too."""
    both = pd.concat([keys, table[[LABEL, STATE]]], axis=1)
    return both.groupby(list(both.columns), dropna=False, observed=True).size().reset_index(name="#rows")


def estimate_counts(keys: pd.DataFrame, texts: pd.Series, labels: Any, instruction: str) -> pd.DataFrame:
    """As `count`, from a sample, and with each count's bounds. Blank rows are counted exactly."""
    blank = to_text(texts).fillna("").str.strip().str.strip(INVISIBLE).eq("")
    group = keys.assign(all=0).groupby([*keys.columns, "all"], dropna=False, observed=True).ngroup()
    first = keys[~group.duplicated()].set_axis(group.drop_duplicates())
    shares = estimate(texts[~blank], labels, instruction, by=group[~blank])
    # Rounding the running total keeps each group's counts adding up to its rows.
    running = (shares["share"] * shares["rows"]).groupby(shares["group"]).cumsum().round()
    counts = {
        LABEL: shares["label"],
        STATE: "judged",
        "#rows": (running - running.groupby(shares["group"]).shift(fill_value=0)).astype(int),
        "#low": np.floor(shares["low"] * shares["rows"] + 1e-6).astype(int),
        "#high": np.ceil(shares["high"] * shares["rows"] - 1e-6).astype(int),
    }
    blanks = pd.DataFrame({STATE: "blank", "#rows": group[blank].value_counts(), "#low": 0, "#high": 0})
    table = pd.concat([pd.DataFrame(counts).set_axis(shares["group"]), blanks]).sort_index(kind="stable")
    return pd.concat([first.loc[table.index].reset_index(drop=True), table.reset_index(drop=True)], axis=1)


NAMES = {
    step.__name__: step
    for step in (with_fields, select, group_keys, unjudged, labelled, count, estimate_counts)
}
