"""Inside the kernel: an answer's code again, with its doubtful rows going other ways.

First they all go to each label in turn, which gives the least and the most of any one count. Then those
behind one figure go against the others, which is what turns a winner or a difference.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from delm_rlm import values
from delm_rlm.core.in_kernel.rerun import Program, Spec, report
from delm_rlm.toolkits.semantic import kernel
from delm_rlm.toolkits.semantic.sway import comparable, named_parts
from delm_rlm.toolkits.tables.lineage import Tracer

MOST_SECONDS, OPPOSED_CELLS, CHANCE_SPLITS = 30, 4, 6
Targets = dict[str, str]
"""By definition, the label that its doubtful rows get."""


@dataclass(frozen=True)
class Scenario:
    targets: Targets
    some: np.ndarray = field(default_factory=lambda: np.arange(0))
    """Rows, by their index, that get `their_targets` instead."""
    their_targets: Targets = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    scenario: Scenario
    value: Any
    cells: dict[tuple[Any, ...], tuple[float, np.ndarray]]
    """Each figure's numbers, with the doubtful rows behind them."""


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
        self._deadline, self._scenario = time.monotonic() + MOST_SECONDS, Scenario({})
        self._labels: dict[str, list[str]] = {}
        self._doubtful = np.arange(0)
        self._read: list[tuple[kernel.Request, kernel.Reply]] = []

    def relabelled(self, request: kernel.Request) -> kernel.Reply:
        if not (reply := next((reply for each, reply in self._read if each.equals(request)), None)):
            reply = request.sent()
            self._read += [(request, reply)] * (not self._scenario.targets)
        if not reply.doubtful.any():
            return reply
        name, scenario, labels = reply.about["definition"], self._scenario, reply.result.copy()
        self._labels[name] = reply.about["terms"]
        if not scenario.targets:
            self._doubtful = np.union1d(self._doubtful, request.rows[reply.doubtful])
        is_apart = np.isin(request.rows, scenario.some) if len(scenario.some) else np.zeros(len(labels), bool)
        for chosen, targets in ((~is_apart, scenario.targets), (is_apart, scenario.their_targets)):
            if name in targets:
                labels[reply.doubtful & chosen] = targets[name]
        return replace(reply, result=labels, about=reply.about | {"as judged": reply.result})

    def results(self) -> list[Result]:
        """It raises rather than give a range that is too narrow, or that is of another value."""
        if not self._tracer.reproduces():
            self._is_traced, self._doubtful = False, np.arange(0)
            if not self._program.reproduces(self._program.value()):
                raise ValueError("its code gives another value this time")
        (base,) = found = self._each([Scenario({})])
        found += self._each(
            [Scenario({name: label}) for name in self._labels for label in self._labels[name]]
        )
        found += self._each(list(self._together(found)))
        words, numbers = named_parts(base.value)
        counted = {number for number, _ in base.cells.values()}
        if words or not counted.issuperset(numbers.values()):
            found += self._each(list(_opposed(found)) or list(self._by_chance(found)))
        return found[1:]

    def _each(self, scenarios: list[Scenario]) -> list[Result]:
        found = []
        for self._scenario in scenarios:
            if time.monotonic() > self._deadline:
                raise TimeoutError
            try:
                value = self._tracer.value() if self._is_traced else self._program.value()
            except Exception:  # as when a label is left with no rows, which turns the answer too
                if not self._scenario.targets:
                    raise
                value = None
            cells = {
                (site, *key): (number, np.intersect1d(rows, self._doubtful, assume_unique=True))
                for site, figure in (self._tracer.figures.items() if self._is_traced else ())
                for key, (number, rows) in figure.cells.items()
                if number is not None
            }
            found.append(Result(self._scenario, comparable(value), cells))
        return found

    def _together(self, found: list[Result]) -> Iterator[Scenario]:
        """With several definitions: each one's furthest way for the last figure, all at once."""

        def size(result: Result) -> float:
            numbers = [*named_parts(result.value)[1].values()] or [each for each, _ in result.cells.values()][
                -1:
            ]
            return sum(numbers)

        ways = [[each for each in found if name in each.scenario.targets] for name in self._labels]
        for furthest in (min, max) if len(ways) > 1 and all(ways) else ():
            yield Scenario(
                {k: v for own in ways for k, v in furthest(own, key=size).scenario.targets.items()}
            )

    def _by_chance(self, found: list[Result]) -> Iterator[Scenario]:
        """Where no figure tells which rows belong together."""
        random = np.random.default_rng(0)
        for _ in range(CHANCE_SPLITS if len(found) > 2 else 0):
            one, other = (found[1 + at].scenario.targets for at in random.permutation(len(found) - 1)[:2])
            yield Scenario(one, self._doubtful[random.random(len(self._doubtful)) < 0.5], other)


def _opposed(found: list[Result]) -> Iterator[Scenario]:
    """For the cells that the value names, and then the latest and largest."""
    base, nothing = found[0], (0, np.arange(0))
    words = set(map(str, values.leaves(base.value)))
    sites = list(dict.fromkeys(site for site, *_ in base.cells))
    moving = [key for key in base.cells if len({each.cells.get(key, nothing)[0] for each in found}) > 1]
    moving.sort(
        key=lambda key: (
            words.isdisjoint(str(values.plain(part)) for part in key[1:]),
            -sites.index(key[0]),
            -base.cells[key][0],
        )
    )
    for key in moving[:OPPOSED_CELLS]:
        least, *_, most = sorted(found[1:] * 2, key=lambda each: each.cells.get(key, nothing)[0])
        own = pd.unique(np.concatenate([each.cells.get(key, nothing)[1] for each in found]))
        yield Scenario(most.scenario.targets, own, least.scenario.targets)
        yield Scenario(least.scenario.targets, own, most.scenario.targets)
