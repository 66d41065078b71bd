"""Lists of rows as the page's script reads them, within the page's room. They share cells and texts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from delm_rlm.core.board.store import Store
from delm_rlm.report import digits
from delm_rlm.report.labelled import Labelled
from delm_rlm.report.own_columns import OwnColumns, spelled
from delm_rlm.toolkits.semantic.definition import flatten
from delm_rlm.toolkits.semantic.judgements import by_id
from delm_rlm.toolkits.semantic.label_files import row_id

MOST_ROWS, MOST_ROWS_IN_LISTS, MOST_CELLS = 100_000, 400_000, 1_000_000
MOST_CHARS, LONGEST_TEXT, SHORTEST_CUT = 20_000_000, 2000, 40


@dataclass(frozen=True)
class Facet:
    """Something to filter by, besides labels: a tally's groups, or what the labels were before."""

    name: str
    title: str
    options: list[str]
    codes: np.ndarray
    """For each row, its place in `options`, its places, or -1."""
    columns: Sequence[str] = ()
    """Those of the input that it is read from."""


@dataclass(eq=False)
class RowList:
    number: int
    table_name: str
    rows: np.ndarray
    """Positions in the input, ascending. Negative for texts whose rows are not known."""
    labellings: list[Labelled]
    facets: Sequence[Facet]
    shown: np.ndarray = field(default_factory=lambda: np.arange(0))
    """The places in `rows` of those that fit."""
    columns: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def held(self) -> np.ndarray:
        return self.rows[self.shown]

    def marked(self, mark: int) -> int:
        """How many rows have it, under any set of labels."""
        marks = [self.spread(each, each.marks, 0) == mark for each in self.labellings]
        return int(np.any(marks, axis=0).sum())

    def places_of(self, labelled: Labelled) -> np.ndarray:
        own = labelled.scope.rows
        return np.searchsorted(self.rows, own) if labelled.is_located else np.arange(len(own))

    def spread(self, labelled: Labelled, each: np.ndarray, absent: int) -> np.ndarray:
        """Something that each labelled row has, for all the list's rows."""
        whole = np.full(len(self.rows), absent, np.int64)
        whole[self.places_of(labelled)] = each
        return whole


class RowLists:
    def __init__(self, store: Store, columns: OwnColumns) -> None:
        self._store, self.columns = store, columns
        self._room, self._cell_room = MOST_ROWS_IN_LISTS, MOST_CELLS
        self._lists: dict[tuple[Any, ...], RowList] = {}
        self._held: dict[str, np.ndarray] = {}
        self._keys: dict[bytes, int] = {}
        self._texts: dict[int, str] = {}
        self.cut = 0
        """The length that some texts were cut to, or 0. `data` sets it."""

    def of(
        self,
        table_name: str,
        rows: np.ndarray,
        labellings: list[Labelled],
        facets: Sequence[Facet] = (),
        subsets: Sequence[np.ndarray] = (),
    ) -> RowList:
        """If not all rows fit, some of each of the `subsets` do."""
        key = (
            table_name,
            rows.tobytes(),
            *((e.definition.id, e.scope.judgements.tobytes()) for e in labellings),
        )
        if key not in self._lists:
            self._lists[key] = listed = RowList(len(self._lists), table_name, rows, labellings, facets)
            table = self.columns.table(table_name) if len(rows) and rows[0] >= 0 else None
            listed.columns = [] if table is None else table.column_names
            listed.shown = self._fitting(listed, subsets)
            listed.data = self._data(listed)
        return self._lists[key]

    @property
    def held_columns(self) -> list[str]:
        return list(dict.fromkeys(name for each in self._lists.values() for name in each.columns))

    def _fitting(self, listed: RowList, subsets: Sequence[np.ndarray]) -> np.ndarray:
        """The first rows of each label, mark, group and subset, so that rare ones are kept."""
        kinds = [listed.spread(e, e.codes * 3 + e.marks, -1) for e in listed.labellings]
        kinds += [facet.codes for facet in listed.facets] or [np.zeros(len(listed.rows))]
        frame = pd.DataFrame(dict(enumerate(kinds)))
        rank = frame.groupby(list(frame.columns), sort=False).cumcount().to_numpy(copy=True)
        for subset in subsets:
            places = np.searchsorted(listed.rows, subset)
            rank[places] = np.minimum(rank[places], np.arange(len(places)))
        order = np.argsort(rank, kind="stable")[: min(MOST_ROWS, self._room)]
        if listed.columns:
            held = self._held.get(listed.table_name, np.arange(0))
            is_new = ~np.isin(listed.rows[order], held)
            order = order[~is_new | (np.cumsum(is_new) * len(listed.columns) <= self._cell_room)]
            self._held[listed.table_name] = np.union1d(held, listed.rows[order])
            self._cell_room -= (len(self._held[listed.table_name]) - len(held)) * len(listed.columns)
        self._room -= len(order)
        return np.sort(order)

    def _data(self, listed: RowList) -> dict[str, Any]:
        shown = listed.shown
        return {
            "table": listed.table_name if listed.columns else None,
            "rowTitle": f"row of {listed.table_name}" if listed.table_name else "row",
            "row": (listed.held + 1).clip(0).tolist(),
            "labellings": [self._labels(listed, each) for each in listed.labellings],
            "facets": [vars(facet) | {"codes": facet.codes[shown].tolist()} for facet in listed.facets],
        }

    def _labels(self, listed: RowList, labelled: Labelled) -> dict[str, Any]:
        shown, definition = listed.shown, labelled.definition
        ids = listed.spread(labelled, labelled.scope.judgements, 0)[shown].tolist()
        judged = {row["id"]: row for row in by_id(self._store, set(ids))}
        rows = [judged.get(number) for number in ids]
        keys = [self._keys.setdefault(row["text_hash"], len(self._keys)) if row else -1 for row in rows]
        column = self._column_with(listed, [row["text"] if row else "" for row in rows])
        # A text may be made of columns that the user has left out.
        has_texts = column is None and not self.columns.chosen
        if has_texts:
            self._texts |= {key: row["text"] for key, row in zip(keys, rows, strict=True) if row}
        parts = [str(row_id(0, definition, b"-", name)).split("-") for name in labelled.names]
        return {
            "definition": parts[0][1] if parts else "",
            "options": labelled.names,
            "seals": [each[-1] for each in parts],
            "terms": len(definition.terms) * labelled.is_labels,
            "codes": listed.spread(labelled, labelled.codes, -1)[shown].tolist(),
            "marks": listed.spread(labelled, labelled.marks, 0)[shown].tolist(),
            "keys": keys,
            "column": column,
            "hasTexts": has_texts,
            "extracted": None
            if labelled.is_labels
            else [digits.cut(row["value"], self._longest(len(rows))) if row else "" for row in rows],
        }

    @staticmethod
    def _longest(rows: int) -> int:
        return min(LONGEST_TEXT, MOST_CHARS // 2 // (rows or 1))

    def _column_with(self, listed: RowList, texts: list[str]) -> int | None:
        """The column whose cells are the texts that were judged, which then need not be held twice."""
        table, places = self.columns.table(listed.table_name), [n for n, text in enumerate(texts) if text]
        if table is None or not listed.columns or not places:
            return None
        rows = listed.held[places]
        for at, column in enumerate(table.columns):
            if all(
                list(map(flatten, spelled(column.take(rows[:size])))) == [texts[n] for n in places[:size]]
                for size in (1, len(places))
            ):
                return at
        return None

    def data(self) -> dict[str, Any]:
        """Call it after the last list is made."""
        cells: dict[str, dict[str, list[str]]] = {}
        for name, held in self._held.items():
            table = self.columns.table(name)
            assert table is not None
            cells[name] = {title: spelled(table[title].take(held)) for title in table.column_names}
        texts = [self._texts.get(key, "") for key in range(len(self._keys))]
        columns = [texts, *(column for table in cells.values() for column in table.values())]
        lengths = np.concatenate([np.fromiter(map(len, column), int) for column in columns])
        limits = range(LONGEST_TEXT, SHORTEST_CUT, -20)
        limit = next((n for n in limits if lengths.clip(max=n).sum() <= MOST_CHARS), SHORTEST_CUT)
        self.cut = limit * bool((lengths > limit).any())
        for column in columns if self.cut else []:
            column[:] = [digits.cut(text, limit) for text in column]
        return {
            "tables": {
                name: {"row": (self._held[name] + 1).tolist(), "columns": [*own], "cells": [*own.values()]}
                for name, own in cells.items()
            },
            "keys": [key.hex() for key in self._keys],
            "texts": texts,
            "lists": [each.data for each in self._lists.values()],
        }
