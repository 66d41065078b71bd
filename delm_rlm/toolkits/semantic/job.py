"""The size of a labelling job, worked out before any of it is paid for, and how far it has come."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from delm_rlm.core.board import Board
from delm_rlm.core.board.model_names import plain_name
from delm_rlm.llm import count_tokens
from delm_rlm.llm.habits import BATCH_ROWS
from delm_rlm.toolkits.semantic.judgements import Judgements
from delm_rlm.toolkits.semantic.texts import AUDIT_ROWS, Row, Texts

BATCH_TOKENS = 4000


@dataclass
class Job:
    """The unjudged texts of one call, or of all the slices of one task."""

    missing: set[bytes] = field(default_factory=set)
    tokens: int = 0
    population: list[np.ndarray] = field(default_factory=list)
    """The numbers of its texts that no audit speaks for, judged or not. `sample` is drawn from them."""
    sample: list[Row] = field(default_factory=list)

    def add(self, texts: Texts, judgements: Judgements) -> bool:
        if all(map(judgements.__contains__, filter(None, texts.keys()))):
            return False
        for key, text in texts:
            if key not in judgements and key not in self.missing:
                self.missing.add(key)
                self.tokens += count_tokens(text)
        return True

    def leave_out(self, keys: set[bytes]) -> None:
        before = len(self.missing)
        self.missing -= keys
        self.tokens = self.tokens * len(self.missing) // max(1, before)

    def draw(self, texts: Texts, among: np.ndarray) -> None:
        self.population.append(texts.numbers[among])
        self.sample = sorted({*self.sample, *texts.sample(among)})[:AUDIT_ROWS]

    def calls(self, batch_rows: int = BATCH_ROWS) -> int:
        rows = len(self.missing)
        return min(rows, math.ceil(max(rows / batch_rows, self.tokens / BATCH_TOKENS)))


class Progress:
    """Of all a run's jobs together, as events."""

    def __init__(self, board: Board) -> None:
        self._record, self._sub = board.record, plain_name(board.run.settings.sub)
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
        if is_first_opinion or plain_name(labeller) != self._sub:  # usage goes by the plain name
            self._record.spend(plain_name(labeller), rows_judged=len(keys))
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
