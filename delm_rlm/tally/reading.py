"""A stored count as a Tally, with what the store knows of its labels now."""

from typing import Any

import numpy as np
import pandas as pd

from delm_rlm import values
from delm_rlm.core.board import Board
from delm_rlm.results import Answer
from delm_rlm.tally.plan import Plan
from delm_rlm.tally.recording import rows_of
from delm_rlm.tally.result import Tally
from delm_rlm.toolkits.semantic import edits
from delm_rlm.toolkits.semantic.checked import Checks, Groups
from delm_rlm.toolkits.semantic.evidence import scopes
from delm_rlm.toolkits.tables.groups import group_keys


def read_tally(board: Board, answer: Answer[Any], plan: Plan) -> Tally:
    assert answer.entry
    basis = board.context.basis(answer.entry)
    tally = Tally.of(answer, plan, basis)
    if plan.where or plan.only is not None:
        why = f"where {plan.where}" if plan.only is None else "of a trial"
        answer.why_these_rows = [f"took only the rows {why}"]
    for scope in scopes(basis) if plan.definition else ():
        assert plan.definition
        tally.moved = edits.moved_rows(board, plan.definition, scope)
        if (checks := Checks(board, plan.definition, scope)).exist():
            found = checks.summary(groups_of(board, tally))
            answer.checks = [with_groups(found, tally)] if found else []
    return tally


def places_of(tally: Tally, frame: pd.DataFrame) -> "pd.Series[int]":
    """Each row's place in `tally.groups`, on its position in the input; once for each that it is in."""
    is_of_format_1 = bool(tally.answer.entry and tally.answer.entry.is_of_format_1)
    keys = group_keys(frame, tally.plan.by, tally.plan.dayfirst, splits_lists=not is_of_format_1)
    numbers = keys.groupby(list(keys.columns), dropna=False, observed=True).ngroup()
    places = {tuple(group["by"].values()): place for place, group in enumerate(tally.groups)}
    firsts = keys[~numbers.duplicated().to_numpy()].itertuples(index=False, name=None)
    found = [places[tuple(values.plain(key))] for key in firsts]
    return numbers.map(dict(zip(numbers.drop_duplicates(), found, strict=True)))


def groups_of(board: Board, tally: Tally) -> Groups | None:
    entry = tally.answer.entry
    if not entry or not entry.reads or not (tally.groups or tally.plan.sampled):
        return None
    frame = rows_of(board, entry)
    places = places_of(tally, frame) if tally.groups else pd.Series(0, frame.index)
    groups, is_whole = tally.groups or [tally.summary()], not tally.plan.sampled
    return Groups(
        places, np.array([each["rows"] - each["blank"] - each["refused"] * is_whole for each in groups])
    )


def with_groups(check: dict[str, Any], tally: Tally | None) -> dict[str, Any]:
    """Each group's corrected counts under its name."""
    named = zip([] if tally is None else tally.groups, check["groups"], strict=False)
    return check | {"groups": [{"by": group["by"]} | counts for group, counts in named]}
