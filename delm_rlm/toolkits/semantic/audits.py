"""Stored audits. Each speaks only for the texts that its sample was drawn from."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from delm_rlm.core.board import Board
from delm_rlm.core.board.premises import UNLESS_FRESH
from delm_rlm.ranges import is_in
from delm_rlm.toolkits.semantic.evidence import BLANK, Scope
from delm_rlm.toolkits.semantic.texts import NUMBER

LOW_AGREEMENT = 0.75
MIN_ROWS_TO_AUDIT = 200
FEWEST_TO_REPORT = 5
# A row's mark is the number of its audit, times _MARKS, plus one of the others. It is 0 with no audit.
_AGREED, _DISPUTED, _MARKS = 1, 2, 4
_OWN = f"FROM audits WHERE definition = :definition AND models = :models AND {UNLESS_FRESH}"
_ON_THIS_INPUT = "run IN (SELECT id FROM runs WHERE input = :input)"


@dataclass(frozen=True)
class Audit:
    sampled: int
    agreed: int

    @property
    def agreement(self) -> float:
        return self.agreed / self.sampled

    @property
    def margin_share(self) -> float:
        """At 95%, the root model would label at most this share of rows otherwise (Wilson's bound)."""
        z, n, rate = NormalDist().inv_cdf(0.95), self.sampled, 1 - self.agreement
        spread = z * (rate * (1 - rate) / n + z * z / (4 * n * n)) ** 0.5
        return (rate + z * z / (2 * n) + spread) / (1 + z * z / n)

    def reported(self, rows: int, other_rows: int, is_of_sample: bool) -> dict[str, Any]:
        """A count of rows in a sample would be read as a bound on the whole, so only the share is given."""
        margin = None if is_of_sample else round(rows * self.margin_share)
        figures = {"agreement": self.agreement, "margin": margin, "margin_share": self.margin_share}
        return asdict(self) | figures | {"rows": rows, "other_rows": other_rows}


class Audits:
    """Those of one definition, by this run's two models. Texts are known by their `Texts.numbers`."""

    def __init__(self, board: Board, definition: str) -> None:
        self._store, self._is_of_format_1 = board.store, (board.run.result or {}).get("format") == 1
        self._scope = board.run.scope | {"definition": definition, "models": board.run.models}

    def add(self, population: np.ndarray, sample: np.ndarray, disputed: np.ndarray) -> None:
        texts = {"population": population, "sample": sample, "disputed": disputed}
        self._store.insert(
            "audits",
            **{name: self._scope[name] for name in ("run", "workspace", "location", "definition", "models")},
            **{name: np.sort(numbers).astype(NUMBER, copy=False).data for name, numbers in texts.items()},
            sampled=len(sample),
            agreed=len(sample) - len(disputed),
        )

    def marks(self, numbers: np.ndarray) -> np.ndarray:
        marks = np.zeros(len(numbers), np.int32)
        query = f"SELECT rowid, population, sample, disputed {_OWN} AND sample IS NOT NULL"
        for number, *groups in self._store.stream(query, self._scope):
            is_unmarked = marks == 0
            for mark, group in zip((0, _AGREED, _DISPUTED), groups, strict=True):
                marks[is_unmarked & is_in(numbers, np.frombuffer(group, NUMBER))] = number * _MARKS + mark
        return marks

    def low_in_this_run(self, numbers: np.ndarray) -> np.ndarray | None:
        """Which of these texts were in the sample of such an audit, if there was one."""
        query = f"SELECT sample {_OWN} AND run = :run AND agreed < sampled * :low"
        for (sample,) in self._store.run(query, self._scope | {"low": LOW_AGREEMENT}):
            return numbers > 0 if sample is None else is_in(numbers, np.frombuffer(sample, NUMBER))
        return None

    def behind(self, scope: Scope) -> Iterator[dict[str, Any]]:
        """What they say of these rows. Those of a sample that lie among them are a random sample of them."""
        if scope.marks is None:
            yield from self._of_format_1(scope)
            return
        if not scope.marks.any():
            return
        is_judged = scope.judgements > BLANK
        marks = scope.marks[is_judged][np.unique(scope.judgements[is_judged], return_index=True)[1]]
        for number in np.unique(marks[marks > 0] // _MARKS):
            own = np.bincount(marks[marks // _MARKS == number] % _MARKS, minlength=_MARKS).tolist()
            if (sampled := own[_AGREED] + own[_DISPUTED]) >= FEWEST_TO_REPORT:
                yield Audit(sampled, own[_AGREED]).reported(sum(own), len(marks) - sum(own), scope.sampled)

    def _of_format_1(self, scope: Scope) -> Iterator[dict[str, Any]]:
        """Its rows were not kept. An old run shows it as it did; a later one, only under many rows."""
        where = "location = :location" if self._is_of_format_1 else _ON_THIS_INPUT
        query = f"SELECT sampled, agreed {_OWN} AND sample IS NULL AND {where} ORDER BY rowid DESC LIMIT 1"
        if self._is_of_format_1 or scope.judged >= MIN_ROWS_TO_AUDIT:
            for row in self._store.run(query, self._scope):
                yield Audit(*row).reported(scope.judged, 0, scope.sampled and not self._is_of_format_1)
