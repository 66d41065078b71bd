"""The texts of one call, and the keys that their judgements are stored under."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.dtypes import text_type, to_text
from delm_rlm.inputs.model import digest
from delm_rlm.toolkits.semantic.definition import flatten
from delm_rlm.toolkits.semantic.neighbours import Placed
from delm_rlm.values import INVISIBLE

AUDIT_ROWS = 50
TEXTS = pa.schema({"row": pa.int64(), "text": pa.large_string()})
"""As a kernel sends them."""
NUMBER = np.dtype("<u8")
_KEY = np.dtype([("start", ">u8"), ("rest", "V4")])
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


def under_their_names(columns: pd.DataFrame) -> pd.Series:
    """Several columns as one text for each row. Empty cells are left out."""
    if len(columns.columns) == 1:
        return columns.iloc[:, 0]
    joined = pd.Series("", columns.index, text_type())
    for name, column in columns.items():
        cells = to_text(column).fillna("")
        joined += (f" | {name}: " + cells).where(cells.str.strip().str.strip(INVISIBLE) != "", "")
    return joined.str.removeprefix(" | ")


@dataclass(frozen=True)
class Asked:
    """What one call wants judged."""

    column: pa.ChunkedArray
    neighbours: int = 0
    wanted: np.ndarray | None = None
    """With `neighbours`, the positions to judge, if the rest of the column is only there to be read."""
    starts: Sequence[int] = ()
    """The positions where a file starts, across which no rows are neighbours."""

    @property
    def fingerprint(self) -> str:
        texts = digest(pa.table({"text": self.column}), is_text=True)
        return f"{texts} {self.neighbours}" if self.neighbours else texts

    def texts(self) -> "Texts":
        return PlacedTexts(self) if self.neighbours else Texts(self.column)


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
        is_written = pc.binary_length(self._keys).to_numpy() > 0
        keys = np.frombuffer(self._keys.buffers()[2] or b"", _KEY, np.count_nonzero(is_written))
        numbers = np.zeros(len(self), NUMBER)
        numbers[is_written] = keys["start"]
        return numbers

    def sample(self, among: np.ndarray, size: int = AUDIT_ROWS) -> list[Row]:
        """Keys are hashes, so the smallest are a random sample, and the same one every time."""
        numbers = self.numbers[among]
        if len(numbers) > (enough := 4 * size):  # some may differ only in their spacing
            numbers.partition(enough)
            among = among & (self.numbers <= numbers[enough])
        return sorted({self.row(at) for at in np.flatnonzero(among).tolist()})[:size]


class PlacedTexts(Texts):
    """Each row with its neighbours, which are the nearest rows that are not blank."""

    def __init__(self, asked: Asked) -> None:
        flat = [flatten(text or "") for text in _each(asked.column)]
        files, self._reach = sorted({0, *asked.starts, len(flat)}), asked.neighbours
        self._files = [list(filter(None, flat[start:stop])) for start, stop in pairwise(files)]
        is_written = np.fromiter(map(bool, flat), bool, len(flat))
        rows = np.arange(len(flat)) if asked.wanted is None else asked.wanted
        before = np.concatenate([[0], np.cumsum(is_written)])
        self._file = np.searchsorted(files, rows, side="right") - 1
        self._at = np.where(is_written[rows], before[rows] - before[np.array(files)[self._file]], -1)
        self._keys = pa.array((text_key(text.in_full) if text else b"" for text in self._flat()), pa.binary())
        self.positions = np.arange(len(rows))

    def _placed(self, position: int) -> Any:
        lines, at = self._files[self._file[position]], int(self._at[position])
        window = range(max(0, at - self._reach), min(len(lines), at + self._reach + 1))
        return Placed(lines, at, window) if at >= 0 else ""

    def _flat(self) -> Iterator[Any]:
        return map(self._placed, range(len(self._at)))

    def row(self, position: int) -> Row:
        return self._keys[position].as_py(), self._placed(position)


def _each(values: pa.Array | pa.ChunkedArray) -> Iterator[Any]:
    for start in range(0, len(values), _CHUNK):
        yield from values.slice(start, _CHUNK).to_pylist()
