"""The texts of one call, and the keys that their judgements are stored under."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.dtypes import to_text
from delm_rlm.inputs.model import digest
from delm_rlm.toolkits.semantic.definition import flatten

AUDIT_ROWS = 50
TEXTS = pa.schema({"row": pa.int64(), "text": pa.large_string()})
"""As a kernel sends them."""
NUMBER = np.dtype("<u8")
_CHUNK = 10_000

Row = tuple[bytes, str]
"""A text's key, and the text."""


def text_key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=12).digest()


def numbers_of(keys: Iterable[bytes]) -> np.ndarray:
    """Their first eight bytes, which tell texts apart as well, and can be stored and compared in bulk."""
    return np.fromiter((int.from_bytes(key[:8]) for key in keys), NUMBER)


def as_column(texts: pd.Series) -> pa.ChunkedArray:
    column = pa.array(to_text(texts), pa.large_string())
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def fingerprint(texts: pa.ChunkedArray) -> str:
    return digest(pa.table({"text": texts}), is_text=True)


def example_of(texts: pa.ChunkedArray) -> str:
    return next(filter(None, map(flatten, texts.slice(0, 50).drop_null().to_pylist())), "")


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

    @cached_property
    def numbers(self) -> np.ndarray:
        """As `numbers_of` their keys, and 0 for a blank text."""
        starts = pc.binary_slice(pc.binary_join_element_wise(self._keys, bytes(8), b""), 0, 8)
        return np.frombuffer(starts.buffers()[2] or b"", ">u8", len(starts)).astype(NUMBER)

    def sample(self, among: np.ndarray) -> list[Row]:
        """Keys are hashes, so the smallest are a random sample, and the same one every time."""
        places = np.flatnonzero(among)
        firsts = np.unique(self.numbers[places], return_index=True)[1]
        return [self.row(at) for at in places[firsts[:AUDIT_ROWS]].tolist()]


def _each(values: pa.Array | pa.ChunkedArray) -> Iterator[Any]:
    for start in range(0, len(values), _CHUNK):
        yield from values.slice(start, _CHUNK).to_pylist()
