"""The rows behind an answer's counts, as the page lists them."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from delm_rlm import values
from delm_rlm.report.charts import Bar, group_name
from delm_rlm.report.reading import Report
from delm_rlm.results import Answer
from delm_rlm.tally.recording import rows_of
from delm_rlm.tally.result import Tally
from delm_rlm.toolkits.semantic.evidence import BLANK, Scope, scopes
from delm_rlm.toolkits.semantic.judgements import USER, by_id
from delm_rlm.toolkits.semantic.stored_definitions import stored_definitions
from delm_rlm.toolkits.tables.groups import group_keys

MOST_ROWS, MOST_ROWS_IN_PAGE = 100_000, 200_000
CHARS_IN_A_LIST, LONGEST_TEXT = 15_000_000, 2000
MARKS = ("", "doubtful", "corrected")


@dataclass(frozen=True)
class Rows:
    number: int
    labels: list[Bar]
    marks: Counter[str]
    total: int
    definition: dict[str, Any] | None
    cut: int
    """The length that some texts were cut to, or 0 if none was."""
    table_name: str
    data: dict[str, Any]
    """For the page's script: a list for each column, of the rows that fit."""


class RowLists:
    def __init__(self, report: Report) -> None:
        self._report, self._room = report, MOST_ROWS_IN_PAGE
        self._definitions = {
            id: each.definition.spec for id, each in stored_definitions(report.board).items()
        }
        self.lists: dict[tuple[str, bytes, bytes], Rows] = {}

    def behind(self, answer: Answer[Any]) -> list[Rows]:
        """A list for each definition. Answers that read the same rows share one."""
        report, tally = self._report, self._report.tally
        judged = scopes(report.board.context.basis(answer.entry)) if answer.entry else []
        groups = None
        if tally is not None and not tally.plan.sampled and answer.entry:
            frame = rows_of(report.board, answer.entry)
            scope = judged[0] if judged else Scope("", frame.index.to_numpy(), np.zeros(len(frame)), False)
            judged, groups = [replace(scope, rows=frame.index.to_numpy())], _groups(tally, frame)
        found = []
        for scope in judged:
            key = (scope.definition + scope.table_name, scope.rows.tobytes(), scope.judgements.tobytes())
            if key not in self.lists:
                self.lists[key] = self._list(scope, groups)
            found.append(self.lists[key])
        return found

    def _list(self, scope: Scope, groups: np.ndarray | None) -> Rows:
        store, spec = self._report.store, self._definitions.get(scope.definition)
        is_labels = bool(spec and spec["kind"] == "labels")
        distinct, position = np.unique(scope.judgements.astype(np.int64), return_inverse=True)
        read = {
            number: ("(blank)" if number == BLANK else "(refused)", 0) if spec else ("", 0)
            for number in distinct[distinct <= BLANK].tolist()
        }
        for row in by_id(store, distinct):
            unsure = row["doubt"] and self._report.run.settings.local
            label = "(unsure)" if unsure else row["value"] if is_labels else "extracted"
            read[row["id"]] = label, 2 if row["model"] == USER else int(bool(row["doubt"]))
        described = [read.get(number, ("(missing from the store)", 0)) for number in distinct.tolist()]
        codes, names = pd.factorize(np.array([label for label, _ in described], object))
        table = pd.DataFrame(
            {
                "row": scope.rows + 1,
                "label": codes[position],
                "mark": np.array([mark for _, mark in described], int)[position],
                "group": 0 if groups is None else groups,
            }
        )
        shown = _spread(table, min(MOST_ROWS, self._room))
        self._room -= len(shown)
        ids = distinct[position[shown.index]].tolist()
        limit = min(LONGEST_TEXT, CHARS_IN_A_LIST // (len(shown) or 1))
        texts, cut = {}, 0
        for row in by_id(store, set(ids)):
            text = row["text"] if len(row["text"]) <= limit else row["text"][: (cut := limit)] + "…"
            texts[row["id"]] = text if is_labels else f"{text}\n→ {row['value']}"
        tally = self._report.tally
        return Rows(
            len(self.lists),
            [Bar(names[code], size) for code, size in zip(*_counts(table["label"]), strict=True) if spec],
            Counter({MARKS[mark]: size for mark, size in zip(*_counts(table["mark"]), strict=True) if mark}),
            len(table),
            spec,
            cut,
            scope.table_name,
            {name: shown[name].tolist() for name in shown.columns}
            | {
                "text": [texts.get(number, "") for number in ids],
                "labels": names.tolist(),
                "groups": []
                if groups is None or tally is None
                else [group_name(group["by"].values()) for group in tally.groups],
            },
        )


def _counts(column: pd.Series) -> tuple[list[int], list[int]]:
    counts = column.value_counts()
    return counts.index.tolist(), counts.tolist()


def _spread(table: pd.DataFrame, room: int) -> pd.DataFrame:
    """If not all fit, the first rows of each label, group and mark, so that rare ones are kept."""
    return table.loc[
        table.groupby(["label", "group", "mark"]).cumcount().sort_values(kind="stable").index[:room]
    ].sort_index()


def _groups(tally: Tally, frame: pd.DataFrame) -> np.ndarray | None:
    """Each row's place in `tally.groups`, or its places."""
    if not tally.groups:
        return None
    is_of_format_1 = bool(tally.answer.entry and tally.answer.entry.is_of_format_1)
    keys = group_keys(frame, tally.plan.by, tally.plan.dayfirst, splits_lists=not is_of_format_1)
    numbers = keys.groupby(list(keys.columns), dropna=False, observed=True).ngroup()
    places = {tuple(group["by"].values()): place for place, group in enumerate(tally.groups)}
    firsts = keys[~numbers.duplicated().to_numpy()].itertuples(index=False, name=None)
    found = [places[tuple(values.plain(key))] for key in firsts]
    groups = numbers.map(dict(zip(numbers.drop_duplicates(), found, strict=True)))
    return (groups.groupby(level=0, sort=False).agg(tuple) if tally.repeats else groups).to_numpy()
