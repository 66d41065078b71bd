"""Carrying out a plan: judge the selected rows, and count them."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.core.board.entries import Evidence
from delm_rlm.dtypes import to_text
from delm_rlm.errors import InputError
from delm_rlm.tally.plan import Plan
from delm_rlm.tally.selecting import Selected
from delm_rlm.toolkits.semantic.evidence import BLANK, BY_USER, DOUBTFUL, REFUSED, Judged
from delm_rlm.toolkits.semantic.labelling import Labelled
from delm_rlm.toolkits.semantic.operators import operator_for
from delm_rlm.toolkits.semantic.sampling import Sampler
from delm_rlm.toolkits.semantic.texts import Asked
from delm_rlm.toolkits.tables.evidence import Repeated
from delm_rlm.toolkits.tables.groups import group_keys
from delm_rlm.values import INVISIBLE

LABEL, STATE, ROWS = "#label", "#state", "#rows"
ONCE = "#once"
"""Where a row is in several groups: the rows for which this is the first."""
_STATES = ["judged", "blank", "refused", "unsure", "doubtful", "corrected"]

Judge = Callable[[Asked], Awaitable[Labelled]]


@dataclass
class Counted:
    value: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row for each group, label and state; or, from an operator that gives no label, its result."""
    rows: pd.DataFrame | None = None
    """The rows with their labels, on their positions in the input. Of a sample, its rows with no labels."""
    evidence: list[Evidence] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)


async def count(selected: Selected, plan: Plan, judge: Judge, tolerance: float | None) -> Counted:
    counted, table = Counted(evidence=list(selected.evidence)), selected.table
    # Before anything is paid for, since a date may be refused.
    keys = group_keys(table, plan.by, plan.dayfirst, splits_lists=not selected.is_of_format_1)
    if plan.sampled and len(keys) > len(table):
        raise InputError("--tolerance cannot group by a column with several values in a cell. Leave one out.")

    async def judged(texts: pd.Series) -> Labelled:
        labelled = await judge(selected.asked(texts))
        evidence = labelled.evidence(texts.index.to_numpy(np.int64), sampled=plan.sampled)
        counted.evidence.append(replace(evidence, neighbours=plan.neighbours))
        counted.missing += [labelled.refusal] * bool(labelled.refusal)
        return labelled

    labels = states = pd.Categorical.from_codes(np.full(len(table), -1, np.int8), pd.Index([""]))
    if plan.definition:
        terms, operator = list(plan.definition.terms), operator_for(plan.definition)
        if plan.sampled and tolerance:
            counted.value = await _estimated(
                keys, selected.texts, terms, judged, tolerance, not selected.is_of_format_1
            )
            if not selected.is_of_format_1:
                sampled = [call.rows for call in counted.evidence if isinstance(call, Judged)]
                counted.rows = table.loc[np.concatenate([np.arange(0), *sampled]), plan.kept]
            return counted
        labelled = await judged(selected.texts)
        if not operator.picks_a_term:
            counted.value = pd.DataFrame(operator.result(labelled.series())).set_axis(table.index)
            return counted
        codes = pc.index_in(labelled.values, pa.array(terms, labelled.values.type)).fill_null(-1).to_numpy()
        marks = (
            [] if selected.is_of_format_1 else [labelled.standings == DOUBTFUL, labelled.standings == BY_USER]
        )
        kinds = [labelled.ids == BLANK, labelled.ids == REFUSED, codes < 0, *marks]
        state = np.select(kinds, range(1, len(kinds) + 1))
        labels = pd.Categorical.from_codes(codes, pd.Index(terms))
        states = pd.Categorical.from_codes(state, pd.Index(_STATES))
    counted.rows = table[plan.kept].assign(**{LABEL: labels, STATE: states})
    both = pd.concat([keys, counted.rows[[LABEL, STATE]].reindex(keys.index)], axis=1)
    # A missing value is a group too.
    grouped = both.assign(**{ONCE: ~keys.index.duplicated()}).groupby(
        list(both.columns), dropna=False, observed=True
    )
    counted.value = grouped.size().reset_index(name=ROWS)
    if len(keys) > len(table):
        counted.value[ONCE] = grouped[ONCE].sum().to_numpy()
        counted.evidence.append(Repeated(int(keys.index[keys.index.duplicated()].nunique())))
    return counted


async def _estimated(
    keys: pd.DataFrame,
    texts: pd.Series,
    labels: list[str],
    judge: Callable[[pd.Series], Awaitable[Labelled]],
    tolerance: float,
    tells_doubts: bool,
) -> pd.DataFrame:
    """Counts from a sample, with each one's bounds. Blank rows are counted exactly."""
    blank = to_text(texts).fillna("").str.strip().str.strip(INVISIBLE).eq("")
    group = keys.assign(all=0).groupby([*keys.columns, "all"], dropna=False, observed=True).ngroup()
    first = keys[~group.duplicated()].set_axis(group.drop_duplicates())
    written = texts[~blank]
    sampler = Sampler(len(written), labels, tolerance=tolerance, groups=group[~blank].to_numpy())
    doubts: Counter[tuple[int, str]] = Counter()
    for chosen in sampler.wanted():
        labelled = await judge(written.iloc[chosen])
        sampler.add(found := labelled.values.to_pylist())
        pairs = zip(group[~blank].iloc[chosen], found, strict=True)
        doubts.update(compress(pairs, (labelled.standings == DOUBTFUL) & tells_doubts))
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
    sure = pd.DataFrame(counts).set_axis(shares["group"])
    seen = [doubts[each] for each in zip(shares["group"], shares["label"], strict=True)]
    doubtful = np.minimum((shares["rows"] / shares["sampled"] * seen).round(), counts[ROWS]).to_numpy(int)
    in_doubt = sure.assign(**{STATE: "doubtful", ROWS: doubtful, "#low": 0, "#high": 0})[doubtful > 0]
    sure[ROWS] -= doubtful
    blanks = pd.DataFrame({STATE: "blank", ROWS: group[blank].value_counts(), "#low": 0, "#high": 0})
    table = pd.concat([sure, *[in_doubt] * bool(len(in_doubt)), blanks]).sort_index(kind="stable")
    return pd.concat([first.loc[table.index].reset_index(drop=True), table.reset_index(drop=True)], axis=1)
