"""Python values as JSON and Arrow: the only form in which they leave a kernel or enter the store."""

import dataclasses
import datetime as dt
import hashlib
import itertools
import json
import math
from collections import Counter
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from delm_sandbox import Message

from delm_rlm.dtypes import text_type, to_pandas, to_text

INVISIBLE = "\ufeff\u200b "
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "set": set,
    "dict": dict,
    "counter": lambda items: Counter(dict(items)),
    "float": float,
    "decimal": Decimal,
    "datetime": pd.Timestamp,
    "date": dt.date.fromisoformat,
    "timedelta": pd.Timedelta,
}


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def _portable(column: "pd.Series[Any] | pd.Index[Any]") -> Any:
    """Arrow gives periods back as bare numbers and cannot read bins. Bins become their text, in order."""
    array: Any = column.array
    if isinstance(column.dtype, pd.PeriodDtype):
        return array.asi8
    if isinstance(getattr(array, "categories", None), pd.IntervalIndex | pd.PeriodIndex):
        return array.rename_categories(str)
    if isinstance(column.dtype, pd.IntervalDtype):
        return to_text(pd.Series(array)).array
    return pd.array(array, "string[pyarrow]") if column.dtype == object and column.isna().all() else array


def _is_loose(column: "pd.Series[Any] | pd.Index[Any]") -> bool:
    """Arrow would refuse mixed objects, or quietly make them alike, so they travel in the tree."""
    if column.dtype != object or pd.api.types.infer_dtype(column) == "string":
        return False
    return not (column.dtype == text_type() and column.isna().all())  # in pandas 2, text with no values


def encode(value: Any) -> Message:
    """In the JSON tree, every object is a tag with its content: `{"tuple": [1, 2]}`."""
    tables: list[pa.Table] = []

    def frame(data: pd.DataFrame) -> list[Any]:
        levels = [data.index.get_level_values(level) for level in range(data.index.nlevels)]
        parts: list[Any] = [*levels, *(column for _, column in data.items())]
        loose = {at: part.tolist() for at, part in enumerate(parts) if _is_loose(part)}
        # Arrow wants distinct string names, so the real ones travel in the tree too.
        arrays = {str(at): _portable(part) for at, part in enumerate(parts) if at not in loose}
        periods = {
            str(at): p.array.freqstr for at, p in enumerate(parts) if isinstance(p.dtype, pd.PeriodDtype)
        }
        tables.append(pa.Table.from_pandas(pd.DataFrame(arrays, copy=False), preserve_index=False))
        return [len(tables) - 1, *walk([list(data.columns), list(data.index.names), loose, periods])]

    def walk(item: Any) -> Any:
        match item:
            case np.datetime64() | np.timedelta64():
                return walk(pd.Series([item]).iloc[0])
            case np.generic():
                return walk(item.item())
            case float() if not math.isfinite(item):
                return {"float": str(item)}
            case None | bool() | int() | float() | str():
                return item
            case _ if item is pd.NA or item is pd.NaT:
                return None
            case pd.DataFrame():
                return {"frame": frame(item)}
            case pd.Series():
                return {"series": frame(item.to_frame(item.name))}
            case Mapping():
                return {
                    "counter" if isinstance(item, Counter) else "dict": walk(list(map(list, item.items())))
                }
            case tuple():
                return {"tuple": walk(list(item))}
            case set() | frozenset():
                return {"set": sorted(walk(list(item)), key=repr)}
            case list() | range() | KeysView() | ValuesView() | ItemsView():
                return [walk(element) for element in item]
            case np.ndarray() | pd.Index() | pd.api.extensions.ExtensionArray():
                return [walk(element) for element in item]
            case dt.date():
                return {"datetime" if isinstance(item, dt.datetime) else "date": item.isoformat()}
            case dt.timedelta():
                return {"timedelta": str(pd.Timedelta(item))}
            case Decimal():
                return {"decimal": str(item)}
            case Fraction():
                return float(item)
            case pd.Period() | pd.Interval() | dt.time():
                return str(item)
            case _ if dataclasses.is_dataclass(item) and not isinstance(item, type):
                return walk(dataclasses.asdict(item))
        raise TypeError(f"a {type(item).__name__} cannot leave the kernel; use plain data or pandas objects")

    return Message(walk(value), tuple(tables))


def decode(message: Message) -> Any:
    def walk(node: Any) -> Any:
        if isinstance(node, list):
            return [walk(element) for element in node]
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        if tag in _DECODERS:
            return _DECODERS[tag](walk(content))
        position, columns, levels, loose, periods = walk(content)
        stored = to_pandas(message.tables[position])
        for at, frequency in periods.items():
            stored[at] = pd.PeriodIndex.from_ordinals(stored[at], freq=frequency)
        parts = [
            pd.Series(loose[at], dtype=object) if at in loose else stored[str(at)]
            for at in range(len(levels) + len(columns))
        ]
        data = pd.concat(parts, axis=1, ignore_index=True).set_index(list(range(len(levels))))
        data = data.set_axis(columns, axis=1).rename_axis(levels)
        return data if tag == "frame" else data.iloc[:, 0].rename(columns[0])

    return walk(message.data)


def same(first: Message, second: Message) -> bool:
    return (
        first.data == second.data
        and len(first.tables) == len(second.tables)
        and all(_same_table(a, b) for a, b in zip(first.tables, second.tables, strict=True))
    )


def _same_table(a: pa.Table, b: pa.Table) -> bool:
    """The unit of times and the layout of text depend on the version of pandas, and are no difference."""
    if a.equals(b):
        return True
    for at, (one, other) in enumerate(zip(a.schema.types, b.schema.types, strict=False)):
        if (
            one.id == other.id
            and hasattr(one, "unit")
            and getattr(one, "tz", None) == getattr(other, "tz", None)
        ):
            with suppress(pa.ArrowInvalid):  # it would lose digits
                b = b.set_column(at, b.column_names[at], b[at].cast(one))
    return to_pandas(a).equals(to_pandas(b))


def join(parts: Sequence[Message]) -> Message:
    """The results of a task's slices: pandas objects on distinct rows end to end, anything else as a list."""
    pieces = [decode(part) for part in parts]
    if any(all(isinstance(piece, kind) for piece in pieces) for kind in (pd.DataFrame, pd.Series)):
        whole = pd.concat(pieces)
        if whole.index.is_unique:  # counts under the same keys would hide each other
            return encode(whole)
    return encode(pieces)


def to_bytes(message: Message) -> bytes:
    """A line of JSON, then one compressed Arrow stream a table."""
    sink = pa.BufferOutputStream()
    sink.write(json.dumps(message.data).encode() + b"\n")
    for table in message.tables:
        with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as out:
            out.write_table(table)
    return bytes(sink.getvalue())


def from_bytes(data: bytes) -> Message:
    head, _, rest = data.partition(b"\n")
    source, tables = pa.BufferReader(rest), []
    while source.tell() < len(rest):
        tables.append(pa.ipc.open_stream(source).read_all())
    return Message(json.loads(head), tuple(tables))


def plain(value: Any) -> Any:
    """The value as ordinary JSON, for users. A Series is an object, and a DataFrame a list of records."""
    match value:
        case pd.DataFrame():
            row_numbers = value.index.names == [None] and pd.api.types.is_integer_dtype(value.index)
            table = value.copy().reset_index(drop=row_numbers, allow_duplicates=True)
            names, rows = list(table.columns), list(table.itertuples(index=False, name=None))
            if not table.columns.is_unique:
                return plain({"columns": names, "data": rows})
            return plain([dict(zip(names, row, strict=True)) for row in rows])
        case pd.Series():
            return plain(value.to_dict() if value.index.is_unique else list(value.items()))
        case Mapping():
            return {_key(key): plain(item) for key, item in value.items()}
        case _ if hasattr(value, "model_dump"):
            return value.model_dump(mode="json")
        case set():
            return sorted(map(plain, value), key=repr)
        case list() | tuple() | np.ndarray():
            return [plain(item) for item in value]
        case np.generic():
            return plain(value.item())
        case _ if pd.isna(value) is True:
            return None
        case bool() | int() | str():
            return value
        case float() if math.isfinite(value):
            return value
        case dt.date():
            return value.isoformat().removesuffix("T00:00:00")
    return str(value)


def _key(key: Any) -> str:
    return " / ".join(map(_key, key)) if isinstance(key, tuple) else str(plain(key))


def leaves(value: Any, most: int = 200) -> list[Any]:
    """Its first single values, without the keys and headings that name them."""

    def walk(item: Any) -> Iterator[Any]:
        if isinstance(item, pd.DataFrame | pd.Series):
            item = item.head(most).to_numpy(object).tolist()
        if isinstance(item, Mapping | list | tuple | set):
            for each in item.values() if isinstance(item, Mapping) else item:
                yield from walk(each)
        else:
            yield plain(item)

    return list(itertools.islice(walk(value), most))


def as_text(value: Any) -> str:
    """The whole value, as a person reads it."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return str(value.to_string())
    data = plain(value)
    if isinstance(data, list) and all(isinstance(item, str | int | float) for item in data):
        return ", ".join(map(str, data)) if data else "[]"
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def shape(value: Any) -> str:
    match value:
        case pd.DataFrame():
            columns = ", ".join(f"{name}: {kind}" for name, kind in value.dtypes.items())
            return shorten(f"DataFrame, {len(value)} rows; {columns}", 300)
        case pd.Series():
            return f"Series of {len(value)} {value.dtype}"
        case list() | tuple() | set() | dict():
            return f"{type(value).__name__} of {len(value)}"
    return type(value).__name__


def preview(value: Any, limit: int = 800) -> str:
    if isinstance(value, pd.DataFrame | pd.Series):
        value = value.head(20)
    elif isinstance(value, list):
        value = value[:limit]
    text = json.dumps(plain(value), ensure_ascii=False)
    return text if len(text) <= limit else f"{text[:limit]} [...]"


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit * 2 // 3]} [...] {text[-(limit // 3) :]}"
