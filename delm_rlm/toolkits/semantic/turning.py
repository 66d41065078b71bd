"""Inside the kernel: an answer's code again, with its doubtful rows going other ways.

First they all go to each label in turn, which gives the least and the most of any one count. Rows that land
in different figures can pull apart, so each kind is then tried alone, and then the best ways together.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, permutations, product
from typing import Any

import numpy as np

from delm_rlm import values
from delm_rlm.core.in_kernel.rerun import Program, Spec, report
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
        self._read: list[tuple[kernel.Request, kernel.Reply]] = []

    def relabelled(self, request: kernel.Request) -> kernel.Reply:
        if not (reply := next((reply for each, reply in self._read if each.equals(request)), None)):
            reply = request.sent()
            self._read += [(request, reply)] * (not self._scenario)
        if not len(at := np.flatnonzero(reply.doubtful)):
            return reply
        name, labels = reply.about["definition"], reply.result.copy()
        rows = np.where(request.rows[at] < 0, -1 - at, request.rows[at])  # a list has no index
        self._labels[name] = reply.about["terms"]
        if not self._scenario:
            self._doubtful = np.union1d(self._doubtful, rows)
        for chosen, targets in (each for each in self._scenario if name in each[1]):
            labels.iloc[at[np.isin(rows, chosen)]] = targets[name]
        return replace(reply, result=labels, about=reply.about | {"as judged": reply.result})

    def results(self) -> list[Result]:
        """It raises rather than give a range that is cut short, or that is of another value."""
        try:
            base = self._result([], must_reproduce=True)
        except Exception:
            self._is_traced, self._doubtful = False, np.arange(0)
            base = self._result([], must_reproduce=True)
        ways = [{name: label} for name, labels in self._labels.items() for label in labels]
        if len(self._labels) > 1:
            mixed = product(*([(name, label) for label in labels] for name, labels in self._labels.items()))
            ways += map(dict, islice(mixed, MOST_RUNS // 2))
        uniform = [self._result([(self._doubtful, each)]) for each in ways]
        if _is_settled(base, uniform):
            return uniform
        # Labels that the code treats alike are one way.
        ways = list({repr((each.value, each.cells)): each.scenario[0][1] for each in uniform}.values())
        kinds = self._kinds(base, uniform, max(2, MOST_RUNS // len(ways)))
        if len(kinds) < 2 or len(ways) > MOST_RUNS:
            return uniform
        alone = [[self._result([(rows, each)]) for each in ways] for rows in kinds]
        best = ([max([base, *own], key=aim) for own in alone] for aim in _aims(base, uniform))
        scenarios = {tuple(map(id, each)): [part for one in each for part in one.scenario] for each in best}
        return [
            *uniform,
            *(each for own in alone for each in own),
            *map(self._result, filter(None, scenarios.values())),
        ]

    def _result(self, scenario: Scenario, must_reproduce: bool = False) -> Result:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        self._scenario = scenario
        try:
            value = self._tracer.value() if self._is_traced else self._program.value()
        except Exception:  # as when a label is left with no rows, which turns the answer too
            value = None
        if must_reproduce and not self._program.reproduces(value):
            raise ValueError("its code gives another value this time")
        cells = {
            (site, *key): (number, len(rows), np.intersect1d(rows, self._doubtful, assume_unique=True))
            for site, figure in (self._tracer.figures.items() if self._is_traced else ())
            for key, (number, rows) in figure.cells.items()
            if number is not None
        }
        weighs_rows = not cells or any(number != size and len(own) for number, size, own in cells.values())
        numbers = {key: number for key, (number, _, _) in cells.items()}
        members = {key: own for key, (_, _, own) in cells.items()}
        return Result(scenario, comparable(value), numbers, members, weighs_rows)

    def _kinds(self, base: Result, uniform: list[Result], most: int) -> list[np.ndarray]:
        """Doubtful rows that land in the same figures, the foremost first. The last kind is the rest."""
        if len(self._doubtful) <= most and (
            len(self._labels) > 1 or any(each.weighs_rows for each in uniform)
        ):
            return np.split(self._doubtful, len(self._doubtful))
        places = {key: place for place, key in enumerate(_foremost(base, uniform))}
        landings: dict[int, list[tuple[int, int]]] = {row: [] for row in self._doubtful.tolist()}
        for number, each in enumerate(uniform):
            for key in each.members.keys() & places:
                for row in each.members[key].tolist():
                    landings[row].append((places[key], number))
        by_landing = defaultdict(list)
        for row, own in landings.items():
            by_landing[tuple(sorted(own))].append(row)
        kinds = [np.array(by_landing[each]) for each in sorted(filter(None, by_landing))]
        if not places:  # nothing tells which belong together
            return np.array_split(self._doubtful, min(most, len(self._doubtful)))
        return kinds if len(kinds) <= most else [*kinds[: most - 1], np.concatenate(kinds[most - 1 :])]


def _is_settled(base: Result, uniform: list[Result]) -> bool:
    """A value with no number has been turned already, or the value is one count."""
    words, numbers = named_parts(base.value)
    if not numbers:
        return not uniform or any(each.value != base.value for each in uniform)
    runs = [base, *uniform]
    is_a_cell = any(all(each.value == each.cells.get(key, 0) for each in runs) for key in base.cells)
    return not uniform or (is_a_cell and not words and not any(each.weighs_rows for each in runs))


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


def _aims(base: Result, uniform: list[Result]) -> Iterator[Callable[[Result], float]]:
    """What to make as large as can be: each number, its opposite, and one figure's lead over a near one."""

    def number(name: str, sign: int) -> Callable[[Result], float]:
        return lambda each: sign * named_parts(each.value)[1].get(name, 0)

    def lead(one: CellKey, other: CellKey) -> Callable[[Result], float]:
        return lambda each: each.cells.get(one, 0) - each.cells.get(other, 0)

    for name in islice(named_parts(base.value)[1], MOST_NUMBERS):
        yield from (number(name, 1), number(name, -1))
    if keys := _foremost(base, uniform):
        size = base.cells.get(keys[0], 0)
        near = sorted(keys[1:], key=lambda key: (key[0] != keys[0][0], abs(base.cells.get(key, 0) - size)))
        rivals = dict.fromkeys([*keys[:MOST_RIVALS], *near[:MOST_RIVALS]])
        yield from (lead(*pair) for pair in permutations([*rivals, ()], 2))
