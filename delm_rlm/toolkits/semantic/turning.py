"""Inside the kernel: an answer's code again, with its doubtful rows going other ways.

First they all go to each label in turn, which gives the least and the most of any one count. Rows that land
in different figures can pull apart, so each kind is then tried alone, and then the best ways together.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice, permutations, product
from typing import Any

import numpy as np

from delm_rlm import values
from delm_rlm.core.in_kernel.rerun import Program, Spec, report
from delm_rlm.ranges import is_in
from delm_rlm.toolkits.semantic import kernel
from delm_rlm.toolkits.semantic.sway import comparable, named_parts
from delm_rlm.toolkits.tables.lineage import Tracer

MOST_SECONDS, MOST_RUNS, MOST_NUMBERS, MOST_RIVALS = 30, 72, 4, 3
Targets = dict[str, str]
"""By definition, the label that its doubtful rows get."""
Scenario = list[tuple[np.ndarray, Targets]]
"""Rows, by their index, with their targets."""
CellKey = tuple[Any, ...]


@dataclass(frozen=True)
class Result:
    scenario: Scenario
    value: Any
    cells: dict[CellKey, float]
    """The numbers of the figures."""
    members: dict[CellKey, np.ndarray]
    """The doubtful rows behind each."""
    weighs_rows: bool
    """Some figure with such rows is no count, so that one row may matter more than another."""


Aim = Callable[[Result], float]
"""What to make as large as it can be."""


def run(entries: list[Spec], digest: str) -> None:
    turner = _Turner(Program(entries, digest))
    kernel.relabellers.append(turner.relabelled)
    try:
        report([each.value for each in turner.results()])
    finally:
        kernel.relabellers.pop()


class _Turner:
    def __init__(self, program: Program) -> None:
        self._program, self._tracer, self._is_traced = program, Tracer(program), True
        self._deadline = time.monotonic() + MOST_SECONDS
        self._scenario: Scenario = []
        self._labels: dict[str, list[str]] = {}
        self._doubtful = np.arange(0)

    def relabelled(self, request: kernel.Request) -> kernel.Reply:
        reply = request.sent()
        if not len(at := np.flatnonzero(reply.doubtful)):
            return reply
        name, labels = reply.about["definition"], reply.result.copy()
        rows = np.where(request.rows[at] < 0, -1 - at, request.rows[at])  # a list has no index
        self._labels[name] = reply.about["terms"]
        if not self._scenario:
            self._doubtful = np.union1d(self._doubtful, rows)
        for chosen, targets in (each for each in self._scenario if name in each[1]):
            self._tracer.is_as_judged = False
            labels.iloc[at[np.isin(rows, chosen)]] = targets[name]
        return replace(reply, result=labels, about=reply.about | {"as judged": reply.result})

    def results(self) -> list[Result]:
        """It raises rather than give a range that is cut short, or that is of another value."""
        try:
            base = self._result([])
        except Exception:
            self._is_traced, self._doubtful = False, np.arange(0)
            base = self._result([])
        ways = [{name: label} for name, labels in self._labels.items() for label in labels]
        if len(self._labels) > 1:
            mixed = product(*([(name, label) for label in labels] for name, labels in self._labels.items()))
            ways += map(dict, islice(mixed, MOST_RUNS // 2))
        uniform = [self._result([(self._doubtful, each)]) for each in ways]
        return uniform + self._apart(base, uniform) if uniform else []

    def _apart(self, base: Result, uniform: list[Result]) -> list[Result]:
        """Each kind of row goes the way that serves an aim best."""
        (words, numbers), runs = named_parts(base.value), [base, *uniform]
        # Labels that the code treats alike are one way.
        ways = list({repr((each.value, each.cells)): each for each in uniform}.values())
        keys = _foremost(base, uniform)
        counted = {tuple(each.cells.get(key, 0) for each in runs) for key in base.cells}
        by_run = [named_parts(each.value)[1] for each in runs]
        series = [tuple(own.get(name, 0) for own in by_run) for name in islice(numbers, MOST_NUMBERS)]
        is_plain = counted.issuperset(series) and not any(each.weighs_rows for each in runs)
        if (not numbers and any(each.value != base.value for each in ways)) or len(ways) > MOST_RUNS:
            return []
        if is_plain and len(numbers) == 1 and not words:
            return []
        kinds = self._kinds(
            keys, uniform, len(self._doubtful) if is_plain else max(2, MOST_RUNS // len(ways)), not is_plain
        )
        if len(kinds) < 2:
            return []
        rivals = _rivals(base, keys)
        aims = [_lead(*pair) for pair in permutations([*rivals, ()], 2) if rivals[0] in pair or numbers]
        if is_plain:
            alone = [[_foreseen(base, way, rows, rivals) for way in ways] for rows in kinds]
        else:
            alone = [[self._result([(rows, way.scenario[0][1])], False) for way in ways] for rows in kinds]
            aims += [_number(name, sign) for name in islice(numbers, MOST_NUMBERS) for sign in (1, -1)]
        best = ([max([base, *own], key=aim) for own in alone] for aim in aims)
        scenarios = {tuple(map(id, each)): [part for one in each for part in one.scenario] for each in best}
        together = [self._result(each, False) for each in scenarios.values() if each]
        return together + [each for own in alone for each in own if not is_plain]

    def _result(self, scenario: Scenario, wants_rows: bool = True) -> Result:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        self._scenario = scenario
        try:
            value = self._tracer.value(wants_rows) if self._is_traced else self._program.value()
        except Exception:  # as when a label is left with no rows, which turns the answer too
            value = None
        if not scenario and not self._program.reproduces(value):
            raise ValueError("its code gives another value this time")
        cells = {
            (site, *key): (number, len(rows), rows[is_in(rows, self._doubtful)])
            for site, figure in (self._tracer.figures.items() if self._is_traced else ())
            for key, (number, rows) in figure.cells.items()
            if number is not None
        }
        weighs_rows = not cells or any(number != size and len(own) for number, size, own in cells.values())
        numbers = {key: number for key, (number, _, _) in cells.items()}
        members = {key: own for key, (_, _, own) in cells.items()}
        return Result(scenario, comparable(value), numbers, members, weighs_rows)

    def _kinds(
        self, keys: list[CellKey], uniform: list[Result], most: int, may_differ: bool
    ) -> list[np.ndarray]:
        """Doubtful rows that land in the same figures, the foremost first. The last kind is the rest."""
        if not keys or (may_differ and len(self._doubtful) <= most):
            return np.array_split(self._doubtful, min(most, len(self._doubtful)))
        places = {key: place for place, key in enumerate(keys)}
        landings: dict[int, list[tuple[int, int]]] = {row: [] for row in self._doubtful.tolist()}
        for number, each in enumerate(uniform):
            for key in each.members.keys() & places:
                for row in each.members[key].tolist():
                    landings[row].append((places[key], number))
        by_landing = defaultdict(list)
        for row, own in landings.items():
            by_landing[tuple(sorted(own))].append(row)
        kinds = [np.array(by_landing[each]) for each in sorted(filter(None, by_landing))]
        return kinds if len(kinds) <= most else [*kinds[: most - 1], np.concatenate(kinds[most - 1 :])]


def _foreseen(base: Result, way: Result, rows: np.ndarray, keys: list[CellKey]) -> Result:
    """Counts need no run to tell what these rows do to them."""
    own = set(rows.tolist())

    def size(result: Result, key: CellKey) -> int:
        return len(own.intersection(result.members[key].tolist())) if key in result.members else 0

    cells = {key: base.cells.get(key, 0) + size(way, key) - size(base, key) for key in keys}
    return Result([(rows, way.scenario[0][1])], None, cells, {}, False)


def _foremost(base: Result, uniform: list[Result]) -> list[CellKey]:
    """The cells that move: those that the value names, then the latest and largest."""
    keys = dict.fromkeys(key for each in (base, *uniform) for key in each.cells)
    named = set(map(str, values.leaves(base.value))) | {
        part for name in named_parts(base.value)[1] for part in name.split(" / ")
    }
    sites = list(dict.fromkeys(site for site, *_ in keys))
    return sorted(
        (key for key in keys if len({each.cells.get(key, 0) for each in (base, *uniform)}) > 1),
        key=lambda key: (
            named.isdisjoint(str(values.plain(part)) for part in key[1:]),
            -sites.index(key[0]),
            -base.cells.get(key, 0),
        ),
    )


def _rivals(base: Result, keys: list[CellKey]) -> list[CellKey]:
    """The foremost cell, then those that are near it."""
    size = base.cells.get(keys[0], 0) if keys else 0
    near = sorted(keys[1:], key=lambda key: (key[0] != keys[0][0], abs(base.cells.get(key, 0) - size)))
    return list(dict.fromkeys([*keys[:MOST_RIVALS], *near[:MOST_RIVALS]]))


def _number(name: str, sign: int) -> Aim:
    return lambda result: sign * named_parts(result.value)[1].get(name, 0)


def _lead(one: CellKey, other: CellKey) -> Aim:
    return lambda result: result.cells.get(one, 0) - result.cells.get(other, 0)
