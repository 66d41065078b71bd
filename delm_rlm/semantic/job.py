"""The size of a labelling job, worked out before any of it is paid for."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.board.judgements import Judgements, text_key
from delm_rlm.llm import Models, count_tokens
from delm_rlm.llm.habits import BATCH_ROWS
from delm_rlm.semantic.batches import BATCH_TOKENS, Row
from delm_rlm.semantic.definition import Definition, flatten

AUDIT_ROWS = 50
_CHUNK = 10_000


class Texts:
    """A call's texts, each distinct one once. They and their keys stay in Arrow, which is compact."""

    def __init__(self, texts: pa.ChunkedArray) -> None:
        texts = texts.fill_null("") if texts.null_count else texts
        encoded = pc.dictionary_encode(texts if len(texts) else pa.array([], texts.type))  # for pyarrow 18
        encoded = encoded.combine_chunks() if len(texts) else encoded
        self._distinct = texts if len(encoded.dictionary) == len(texts) else encoded.dictionary
        self.positions: np.ndarray = encoded.indices.to_numpy()
        del encoded
        pa.default_memory_pool().release_unused()  # finding the distinct texts takes several times their size
        self._keys = pa.array((text_key(text) if text else b"" for text in self._flat()), pa.binary())

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Row]:
        return ((key, text) for key, text in zip(self.keys(), self._flat(), strict=True) if key)

    def keys(self) -> Iterator[bytes]:
        """A blank text's is empty."""
        return _each(self._keys)

    def _flat(self) -> Iterator[str]:
        return map(flatten, _each(self._distinct))

    def row(self, position: int) -> Row:
        return self._keys[position].as_py(), flatten(self._distinct[position].as_py())

    def sample(self) -> list[Row]:
        """Keys are hashes, so the smallest are a random sample, and the same one every time."""
        smallest = heapq.nsmallest(2 * AUDIT_ROWS, ((key, at) for at, key in enumerate(self.keys()) if key))
        return sorted({self.row(at) for _, at in smallest})[:AUDIT_ROWS]


def _each(values: pa.Array | pa.ChunkedArray) -> Iterator[Any]:
    for start in range(0, len(values), _CHUNK):
        yield from values.slice(start, _CHUNK).to_pylist()


@dataclass
class Job:
    """The unjudged texts of one call, or of all the slices of one task."""

    definition: Definition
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

    def require_budget(self, models: Models, batch_rows: int, other_calls: int) -> None:
        rows, calls = len(self.missing), self.calls(batch_rows)
        models.require(
            "sub",
            calls=calls and calls + other_calls,
            tokens_in=self.tokens + 2 * rows + calls * count_tokens(self.definition.system_prompt),
            tokens_out=rows * self.definition.reply_tokens,
            what=f"Judging {rows:,} new rows",
            routine=True,
        )
