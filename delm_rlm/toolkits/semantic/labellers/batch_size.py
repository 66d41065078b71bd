"""How many rows a model gets at once, and how much room for its reply: tried once, then remembered."""

import math
from collections import deque

from delm_rlm.llm import Habits
from delm_rlm.llm.habits import BATCH_ROWS

CHECKED_ROWS = 8
"""Of a small model's batch, so many are asked again alone. Fewer could agree by chance."""
_FEWEST_ON_TRIAL = 12
_TRIAL_SHARE = 5
"""A trial risks no more than a fifth of a job."""
_TRIAL_ROOM, _FIRST_ROOM, _MARGIN, _SPARE_TOKENS = 4, 1.5, 1.25, 16
_SPREAD_TOKENS = 1.5
"""How far one batch of labels may run over another, for each row: a mark of doubt, or a longer name."""
_RECENT, _TOO_MANY_FAILURES = 8, 6


class BatchSize:
    """For one model and one definition. `row_tokens` is what the reply's format needs for a row."""

    def __init__(self, habits: Habits, row_tokens: int, most: int, are_rows_alike: bool) -> None:
        self._spread = _SPREAD_TOKENS / row_tokens if are_rows_alike else 1
        self.habits, self._row_tokens, self._most = habits, row_tokens, most
        self._wordiness: float | None = None
        self._recent: deque[bool] = deque(maxlen=_RECENT)
        self._passes = self._passes_at_last_try = 0
        self._is_growing = False

    @property
    def rows(self) -> int:
        return min(self._most, self.habits.batch_rows or BATCH_ROWS)

    @property
    def has_worked(self) -> bool:
        return self._passes > 0

    def trial_rows(self, job: int) -> int:
        """The size of a batch that must go alone before the rest of the job, or 0 if none must."""
        habits = self.habits
        if self._may_grow and not self._is_growing and habits.miscounts < 2 and job > 2 * self.rows:
            return self.next_rows()
        size = min(self.rows, job if job <= self._most else max(_FEWEST_ON_TRIAL, job // _TRIAL_SHARE))
        if habits.is_known and (self.has_worked or habits.proven_rows >= size):
            return 0
        return job % self.rows if size < job % self.rows <= _MARGIN * size else size  # which saves a call

    @property
    def _may_grow(self) -> bool:
        patience = 1 if self.habits.miscounts < 2 else 16 * 2**self.habits.miscounts
        return self.rows < self._most and self._passes - self._passes_at_last_try >= patience

    def next_rows(self) -> int:
        """Now and then twice the size, since the failures that lowered it may have been chance."""
        if not self._may_grow or self._is_growing:
            return self.rows
        self._is_growing = True
        return min(self._most, max(2 * self.rows, CHECKED_ROWS * self.habits.may_be_small))

    def room(self, rows: int, cut_offs: int) -> int:
        """Output tokens for a batch. Until its replies have been seen, a model may be wordier than asked."""
        if self._wordiness is not None:
            wordiness = self._wordiness
        elif self.habits.proven_rows:
            wordiness = max(_FIRST_ROOM, self.habits.wordiness)
        else:
            wordiness = _TRIAL_ROOM
        return math.ceil((rows * self._row_tokens * wordiness + _SPARE_TOKENS) * 2 ** min(cut_offs, 3))

    def heard(self, rows: int, tokens: int) -> None:
        """A reply took `tokens` for so many rows, which are at least ones that it got to."""
        taken = (tokens - _SPARE_TOKENS / 2) / (rows * self._row_tokens)
        needed = max(_MARGIN * taken, min(1, taken + self._spread), self._wordiness or 0.5)
        self.habits.wordiness = self._wordiness = round(needed, 2)

    def passed(self, rows: int) -> None:
        habits = self.habits
        if rows > self.rows:
            if not self._is_growing:
                return  # it was sent before the size fell
            habits.batch_rows, habits.miscounts = (rows if rows < self._most else None), 0
            self._is_growing = False
        habits.proven_rows = max(habits.proven_rows, rows)
        self._passes += 1
        self._recent.append(True)

    def needs_check(self, rows: int) -> bool:
        return self.habits.may_be_small and rows > max(1, _MARGIN * self.habits.proven_rows)

    def guessed(self, rows: int) -> None:
        """It kept the format, but its labels were not those that it gives a row alone."""
        habits = self.habits
        if rows <= self.rows:
            habits.batch_rows, habits.miscounts = max(1, habits.proven_rows), max(2, habits.miscounts)
        self._is_growing = True  # a size above the present one has been tried
        self.failed(rows, was_legible=True)

    def failed(self, rows: int, was_legible: bool) -> None:
        """One failure rules out an untried size. At one that has worked, most batches must fail."""
        habits = self.habits
        if rows > self.rows:
            if self._is_growing:
                habits.miscounts += 1
                self._is_growing, self._passes_at_last_try = False, self._passes
            return
        self._recent.append(False)
        if rows > 1 and (rows > habits.proven_rows or self._recent.count(False) >= _TOO_MANY_FAILURES):
            smaller = rows // (2 if was_legible else 4)
            habits.batch_rows = smaller if smaller >= max(1, CHECKED_ROWS * habits.may_be_small) else 1
            habits.proven_rows = min(habits.proven_rows, habits.batch_rows)
            habits.miscounts += 1
            self._is_growing, self._passes, self._passes_at_last_try = False, 0, 0
            self._recent.clear()
