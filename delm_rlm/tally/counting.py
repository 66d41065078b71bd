"""Carrying out a plan: parse, filter, judge and count."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.core.board.entries import Evidence
from delm_rlm.core.board.premises import Premises
from delm_rlm.dtypes import to_pandas, to_text
from delm_rlm.errors import InputError
from delm_rlm.inputs import Input
from delm_rlm.tally.plan import Plan
from delm_rlm.toolkits.semantic.evidence import BLANK, REFUSED
from delm_rlm.toolkits.semantic.labelling import Labelled
from delm_rlm.toolkits.semantic.operators import operator_for
from delm_rlm.toolkits.semantic.sampling import Sampler
from delm_rlm.toolkits.semantic.texts import as_column
from delm_rlm.toolkits.tables.evidence import Parsed
from delm_rlm.toolkits.tables.filters import Filter
from delm_rlm.toolkits.tables.groups import group_keys
from delm_rlm.toolkits.tables.parsing import limited_search, match_lines
from delm_rlm.toolkits.tables.slices import SLICE_ROWS
from delm_rlm.values import INVISIBLE

LABEL, STATE, ROWS = "#label", "#state", "#rows"
_STATES = ["judged", "blank", "refused", "unsure"]

Judge = Callable[[pa.ChunkedArray], Awaitable[Labelled]]


@dataclass
class Counted:
    value: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row for each group, label and state; or, from an operator that gives no label, its result."""
    rows: pd.DataFrame | None = None
    """The rows that were counted, with their labels, on their positions in the input. Not for a sample."""
    evidence: list[Evidence] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Selected:
    table: pd.DataFrame
    evidence: list[Evidence]

    @property
    def premises(self) -> Premises:
        """The same filter may choose other rows later, as `due < 'now'` does."""
        return {"selection": hashlib.sha256(self.table.index.to_numpy(np.int64).tobytes()).hexdigest()[:24]}


async def count(selected: Selected, plan: Plan, judge: Judge, tolerance: float | None) -> Counted:
    counted, table = Counted(evidence=list(selected.evidence)), selected.table
    keys = group_keys(
        table, plan.by, plan.dayfirst
    )  # before anything is paid for, since a date may be refused

    async def judged(texts: pd.Series) -> Labelled:
        labelled = await judge(as_column(texts))
        counted.evidence.append(labelled.evidence(texts.index.to_numpy(np.int64), sampled=plan.sampled))
        counted.missing += [labelled.refusal] * bool(labelled.refusal)
        return labelled

    labels = states = pd.Categorical.from_codes(np.full(len(table), -1, np.int8), pd.Index([""]))
    if plan.definition and plan.text:
        terms, operator = list(plan.definition.terms), operator_for(plan.definition)
        if plan.sampled and tolerance:
            counted.value = await _estimated(keys, table[plan.text], terms, judged, tolerance)
            return counted
        labelled = await judged(table[plan.text])
        if not operator.picks_a_term:
            counted.value = pd.DataFrame(operator.result(labelled.series())).set_axis(table.index)
            return counted
        codes = pc.index_in(labelled.values, pa.array(terms, labelled.values.type)).fill_null(-1).to_numpy()
        state = np.select([labelled.ids == BLANK, labelled.ids == REFUSED, codes < 0], [1, 2, 3])
        labels = pd.Categorical.from_codes(codes, pd.Index(terms))
        states = pd.Categorical.from_codes(state, pd.Index(_STATES))
    counted.rows = table[plan.kept].assign(**{LABEL: labels, STATE: states})
    both = pd.concat([keys, counted.rows[[LABEL, STATE]]], axis=1)  # a missing value is a group too
    counted.value = (
        both.groupby(list(both.columns), dropna=False, observed=True).size().reset_index(name=ROWS)
    )
    return counted


async def select(input: Input, plan: Plan, seconds: float) -> Selected:
    """The needed columns of the rows that match. Slice by slice, so that no others pile up.

    `seconds` is the most that the pattern may take over one line.
    """
    parsed: list[Parsed] = []
    where, regex = Filter(plan.where) if plan.where else None, re.compile(plan.pattern or "")
    wanted = list(dict.fromkeys([*plan.kept, *([plan.text] if plan.definition and plan.text else [])]))
    names = input.rows.column_names
    filtered = where.columns([*names, *regex.groupindex]).values() if where else []
    read = [name for name in names if name in (*wanted, *filtered, plan.lines)]
    whole = to_pandas(input.rows.select(read), split_blocks=True).set_axis(pd.RangeIndex(len(input.rows)))
    if not (where or plan.lines):
        return Selected(whole, [])
    size, parts = SLICE_ROWS if not where or where.is_row_wise else len(whole) + 1, []
    for start in range(0, len(whole) or 1, size):
        table = whole.iloc[start : start + size]
        if plan.lines:
            fields, flags = match_lines(table[plan.lines], regex, search=limited_search(regex, seconds))
            within = [[start, start + len(table)]]
            parsed.append(Parsed.of(regex.pattern, input.rows[plan.lines], within, flags))
            # A line that is no record stays, with its fields missing, but meets no condition: not even `!=`.
            table = (table.loc[fields.index] if where else table).drop(
                columns=fields.columns, errors="ignore"
            )
            table = pd.concat([table, fields.reindex(table.index)], axis=1)
        parts.append((where.select(table, plan.dayfirst) if where else table)[wanted])
        await asyncio.sleep(0)  # so that progress shows, and Ctrl-C is heard
    if parsed and not any(each.matched for each in parsed):
        example = "".join([line for each in parsed for line in each.sample][:1])
        raise InputError(f"--pattern reads a line at a time, and matches no line, such as {example}")
    return Selected(pd.concat(parts), list(parsed))


async def _estimated(
    keys: pd.DataFrame,
    texts: pd.Series,
    labels: list[str],
    judge: Callable[[pd.Series], Awaitable[Labelled]],
    tolerance: float,
) -> pd.DataFrame:
    """Counts from a sample, with each one's bounds. Blank rows are counted exactly."""
    blank = to_text(texts).fillna("").str.strip().str.strip(INVISIBLE).eq("")
    group = keys.assign(all=0).groupby([*keys.columns, "all"], dropna=False, observed=True).ngroup()
    first = keys[~group.duplicated()].set_axis(group.drop_duplicates())
    written = texts[~blank]
    sampler = Sampler(len(written), labels, tolerance=tolerance, groups=group[~blank].to_numpy())
    for chosen in sampler.wanted():
        sampler.add((await judge(written.iloc[chosen])).values.to_pylist())
    shares = sampler.shares().astype(dict.fromkeys(["rows", "share", "low", "high"], float) | {"group": int})
    # Rounding the running total keeps each group's counts adding up to its rows.
    running = (shares["share"] * shares["rows"]).groupby(shares["group"]).cumsum().round()
    counts = {
        LABEL: shares["label"],
        STATE: "judged",
        ROWS: (running - running.groupby(shares["group"]).shift(fill_value=0)).astype(int),
        "#low": np.floor(shares["low"] * shares["rows"] + 1e-6).astype(int),
        "#high": np.ceil(shares["high"] * shares["rows"] - 1e-6).astype(int),
    }
    blanks = pd.DataFrame({STATE: "blank", ROWS: group[blank].value_counts(), "#low": 0, "#high": 0})
    table = pd.concat([pd.DataFrame(counts).set_axis(shares["group"]), blanks]).sort_index(kind="stable")
    return pd.concat([first.loc[table.index].reset_index(drop=True), table.reset_index(drop=True)], axis=1)
