"""From each number or name in an answer to its own rows. Where two sets of rows fit, to neither."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from delm_rlm.report import digits
from delm_rlm.report.dataflow import Dataflow, Origin
from delm_rlm.report.figures import Cell, Figure, spellings
from delm_rlm.report.sheets import Item

_DIVIDES = re.compile(r" / |\.(true)?div\(|normalize=|\.mean\(")
_TAKES_AN_END = re.compile(r"(max|min)\(|largest|smallest|most_common|\.iloc\[|\.values\[")
_TAKES_A_KEY = re.compile(r"(\.idx(max|min)\(\)|\.index\[-?\d\]|\.mode\(\)\S*|key=.*)$")
_MOST_COMPARED = 2000


@dataclass(frozen=True, eq=False)
class Trace:
    title: str
    figure: Figure
    rows: np.ndarray
    how: str = ""
    """How the number comes from these rows, unless it is their own figure."""
    count: str = ""
    """For a name, its own figure."""

    @staticmethod
    def to(cell: Cell, how: str = "", count: str = "") -> "Trace":
        return Trace(cell.title, cell.figure, cell.rows, how, count)


class Tracer:
    """`figures` are in the order computed. `sizes` are those of the input's tables."""

    def __init__(
        self, figures: Sequence[Figure], cells: Sequence[Sequence[str]], sizes: Sequence[int]
    ) -> None:
        self._figures, self._flow, self._sizes = figures, Dataflow(cells), sizes
        self._spellings = cache(spellings)
        self._by_name: dict[str, list[Cell]] = defaultdict(list)
        self._by_value: dict[float, list[Cell]] = defaultdict(list)
        self._order = {cell: at for at, cell in enumerate(c for each in figures for c in each.cells)}
        for cell in self._order:
            self._by_value[cell.value].append(cell)
            for name in {name for key in cell.keys for name in self._spellings(key)}:
                self._by_name[name].append(cell)

    def traces(self, items: Sequence[Item]) -> dict[Item, Trace]:
        found = {item: trace for item in items if (trace := self._trace(item))}
        rest = defaultdict[Cell, list[tuple[Item, list[Cell]]]](list)
        for item in items:
            is_open = item.is_number and item not in found and not item.is_in_prose
            is_open = is_open and not self._flow.origin(item.path).is_own
            figures = [each for each in self._feeding(item) if each.code] if is_open else []
            if named := _most_exact(self._named(item.names, figures)):
                rest[named[-1]].append((item, named))
        for latest, wanting in rest.items():
            if len({id(item.column) for item, _ in wanting}) < len(wanting):
                continue  # it is the key of several lines, and so of none
            # Two numbers under one key may come from different figures, and nothing says which from which.
            for item, named in wanting:
                if len(wanting) == 1 or _one(named):
                    found[item] = Trace.to(latest, f"{item.text} was worked out from these rows.")
        return found

    def _trace(self, item: Item) -> Trace | None:
        origin, figures = self._flow.origin(item.path), self._feeding(item)
        if isinstance(item.value, str):
            return self._winner(item, figures, must_win=False)
        is_a_key = origin.is_own and _TAKES_A_KEY.search(origin.expression) and not origin.is_arithmetic
        if is_a_key and (winner := self._winner(item, figures, must_win=True)):
            return winner
        if same := self._same(item, origin, figures):
            cell = _one(same) or _one(_mentioning(same, item.names))
            return Trace.to(cell) if cell else None
        return self._rounded_or_share(item, origin, figures) or self._worked_out(item, origin)

    def _feeding(self, item: Item) -> list[Figure]:
        """Those in the item's own code, and the labels' counts; or all, if that code shows none."""
        code = self._flow.origin(item.path).code
        own = [each for each in self._figures if each.normal_code in code]
        return own if any(each.code for each in own) else list(self._figures)

    def _words(self, names: Iterable[str], is_prose: bool = False) -> set[str]:
        if is_prose:
            text = " ".join(names).casefold()
            present = (name for name in self._by_name if name and name in text)
            return {name for name in present if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)}
        parts = {part for name in names for part in (name, *name.split(" / "))}
        # Not the month alone, or April 2025 would be found under 2026-04.
        return {
            word
            for part in parts
            for word in self._spellings(part)
            if not word.isalpha() or word == part.strip().casefold()
        }

    def _named(self, names: Iterable[str], figures: Sequence[Figure], is_prose: bool = False) -> list[Cell]:
        """The cells whose keys are all among the names, in the order computed."""
        words = self._words(names, is_prose)
        cells = {cell for word in words for cell in self._by_name.get(word, ()) if cell.figure in figures}
        fitting = (cell for cell in cells if all(self._spellings(key) & words for key in cell.keys))
        return sorted(fitting, key=self._order.__getitem__)

    def _meant(self, item: Item, origin: Origin, figures: Sequence[Figure]) -> list[list[Cell]]:
        """The cells that an item may stand for, from the surest kind down."""
        named = self._named(item.names, figures, item.is_in_prose)
        picked = self._named([*origin.picked, *item.names], figures, item.is_in_prose)
        single = [cell for each in figures if not each.is_grouped for cell in each.cells]
        if origin.is_own and origin.expression.startswith("len("):
            return [single]
        others = [each for each in figures if each.is_grouped and all(c.figure is not each for c in picked)]
        counted = [each for each in others if each.code]
        ends = (
            [cell for each in counted for cell in each.cells if cell.is_extreme]
            if _TAKES_AN_END.search(origin.code)
            else []
        )
        # The answer has given the keys other names, or has looked one up by a variable.
        is_lookup = origin.is_own and origin.expression.endswith("]") and not item.column
        renamed = [
            cell
            for cell in self._by_value.get(item.number, ())
            if cell.figure in counted
            if is_lookup or (len(set(item.column)) > 2 and cell.figure.values.issuperset(item.column))
        ]
        totals = [each.total for each in figures if each.is_grouped and each.is_count]
        totals = totals if "sum(" in origin.code and (origin.is_own or not named) else []
        labels = self._named(origin.compared, [each for each in figures if not each.code])
        return [
            named,
            picked,
            single,
            ends,
            renamed,
            totals,
            [] if item.path and not origin.is_own else labels,
        ]

    def _same(self, item: Item, origin: Origin, figures: Sequence[Figure]) -> list[Cell]:
        if origin.is_arithmetic and not item.is_in_prose:
            return []
        kinds = self._meant(item, origin, figures)
        same = ([cell for cell in cells if math.isclose(cell.value, item.number)] for cells in kinds)
        return _most_exact(next(filter(None, same), []))

    def _rounded_or_share(self, item: Item, origin: Origin, figures: Sequence[Figure]) -> Trace | None:
        is_near = _nearness(item.number)
        for cells in self._meant(item, origin, figures):
            hows = {}
            for cell in cells[:_MOST_COMPARED]:
                if isinstance(cell.value, float) and is_near(cell.value):
                    hows[cell] = (
                        f"{item.text} was worked out from these rows, whose figure is {cell.value:.6g}."
                    )
                elif whole := _DIVIDES.search(origin.code) and self._whole(cell, figures, is_near):
                    parts = f"{digits.written(cell.value)} of {digits.written(whole)}"
                    hows[cell] = f"{item.text} was worked out from these rows: {parts}."
            if hows:
                found = _one(_most_exact(list(hows)))
                return Trace.to(found, hows[found]) if found else None
        return None

    def _whole(self, part: Cell, figures: Sequence[Figure], is_near: Callable[[float], bool]) -> float | None:
        """What the cell was divided by."""
        wholes = [cell.value for cell in self._named(part.keys, figures) if cell is not part]
        wholes += [each.total.value for each in figures if each.total.value != part.value]
        return next(
            (n for n in [*wholes, *self._sizes] if n and part.value and is_near(part.value / n)), None
        )

    def _worked_out(self, item: Item, origin: Origin) -> Trace | None:
        """A difference, say: all the rows that its own code reads."""
        figures = [each for each in self._figures if each.code and each.normal_code in origin.code]
        if item.is_in_prose or not origin.is_own or len({each.table_name for each in figures}) != 1:
            return None
        picked = self._named(origin.picked, figures)
        cells = [c for each in figures for c in [c for c in picked if c.figure is each] or [each.total]]
        rows = np.unique(np.concatenate([cell.rows for cell in cells]))
        title = "; ".join(dict.fromkeys(cell.title for cell in cells))
        return Trace(title, figures[0], rows, f"{item.text} was worked out from these rows.")

    def _winner(self, item: Item, figures: Sequence[Figure], must_win: bool) -> Trace | None:
        named = self._named([str(item.value)], figures)
        winning = [cell for cell in named if cell.is_extreme]
        if not (cells := winning or ([] if must_win else [cell for cell in named if cell.figure.code])):
            return None
        latest = cells[-1]
        if sum(cell.figure is latest.figure for cell in named) > 1:  # April, of two years
            return None
        number = digits.written(latest.value)
        rows = f"{len(latest.rows):,} row{'s' * (len(latest.rows) != 1)}"
        return Trace.to(latest, count=rows if latest.figure.is_count else f"{number}, from {rows}")


def _nearness(shown: float) -> Callable[[float], bool]:
    """Whether a number, or its percentage, rounds to the one shown."""
    decimals = next((n for n in range(10) if round(shown, n) == shown), 10)
    slack = 0.5001 * 10**-decimals
    return lambda number: bool(shown) and min(abs(number - shown), abs(100 * number - shown)) <= slack


def _most_exact(cells: list[Cell]) -> list[Cell]:
    """Those with the most keys. What the code computed outranks the labels' counts."""
    ranks = [(len(cell.keys), bool(cell.figure.code)) for cell in cells]
    best = max(ranks, default=None)
    return [cell for cell, rank in zip(cells, ranks, strict=True) if rank == best]


def _mentioning(cells: list[Cell], names: Sequence[str]) -> list[Cell]:
    return [cell for cell in cells if any(repr(name) in cell.figure.normal_code for name in names)]


def _one(cells: list[Cell]) -> Cell | None:
    """The latest, if all have the same rows."""
    distinct = {(cell.figure.table_name, cell.rows.tobytes()) for cell in cells}
    return cells[-1] if len(distinct) == 1 else None
