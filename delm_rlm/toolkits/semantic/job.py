"""The size of a labelling job, worked out before any of it is paid for, and how far it has come."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from delm_rlm.core.board.record import Record
from delm_rlm.llm import count_tokens
from delm_rlm.llm.habits import BATCH_ROWS
from delm_rlm.toolkits.semantic.judgements import USER, Judgements
from delm_rlm.toolkits.semantic.texts import AUDIT_ROWS, Row, Texts

BATCH_TOKENS = 4000


@dataclass
class Job:
    """The unjudged texts of one call, or of all the slices of one task."""

    missing: set[bytes] = field(default_factory=set)
    tokens: int = 0
    sample: list[Row] = field(default_factory=list)

    def add(self, texts: Texts, judgements: Judgements) -> bool:
        if all(map(judgements.__contains__, filter(None, texts.keys()))):
            return False
        for key, text in texts:
            if key not in judgements and key not in self.missing:
                self.missing.add(key)
                self.tokens += count_tokens(text)
        self.sample = sorted({*self.sample, *texts.sample()})[:AUDIT_ROWS]
        return True

    def calls(self, batch_rows: int = BATCH_ROWS) -> int:
        rows = len(self.missing)
        return min(rows, math.ceil(max(rows / batch_rows, self.tokens / BATCH_TOKENS)))


class Progress:
    """Of all a run's jobs together, as events."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._wanted: dict[str, set[bytes]] = defaultdict(set)
        self._done, self._reported = 0, 0.0

    @contextmanager
    def expecting(self, definition: str, keys: set[bytes]) -> Iterator[None]:
        """Takes the keys out of the set, so that each is freed as its row is judged."""
        self._wanted[definition] |= keys
        keys.clear()
        try:
            yield
        except Exception:
            self._wanted.pop(definition, None)
            raise

    def count(self, definition: str, labeller: str, keys: list[bytes], is_first_opinion: bool) -> None:
        if labeller == USER:
            return
        self._record.spend(labeller, rows_judged=len(keys))
        wanted = self._wanted[definition]
        for key in keys:
            wanted.discard(key)
        self._done += len(keys) * is_first_opinion
        left = sum(map(len, self._wanted.values()))
        if time.monotonic() > self._reported + 0.25 or not left:
            self._reported = time.monotonic()
            self._record.event("progress", done=self._done, needed=self._done + left)
        if not wanted:
            del self._wanted[definition]  # an emptied set keeps its size
