"""Writes a table for people and their spreadsheets."""

import os
import re
import secrets
import shutil
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.dtypes import to_text
from delm_rlm.errors import InputError
from delm_rlm.inputs.delimited import FORMULA
from delm_rlm.inputs.model import TEXT, Input, spell, to_json
from delm_rlm.inputs.paths import absolute, split_name, would_read

BATCH_ROWS = 20_000


def check_target(
    path: str | os.PathLike[str], inputs: Collection[str], inodes: Collection[tuple[int, int]] = ()
) -> None:
    """Refuses a target that `write` would fail on or that belongs to the input. Call it before paid work."""
    target, _ = _resolve(path)
    is_named = any(Path(split_name(named)[0]).resolve() == target for named in inputs)
    if target.exists() and (is_named or ((status := target.stat()).st_dev, status.st_ino) in inodes):
        raise InputError(f"{path} is an input, and will not be overwritten. Name another file.")
    for named in inputs:
        if would_read(split_name(named)[0], Path(absolute(path))):
            raise InputError(f"{path} would be read as part of {named} next time. Write it somewhere else.")


def as_given(input: Input, path: str | os.PathLike[str]) -> tuple[pa.Table, list[str]]:
    """The input as this format can keep it, and its columns of text that are to be written as numbers."""
    rows, suffix, spelled = input.as_given(), Path(path).suffix.lower(), dict(input.spellings)
    if suffix in (".csv", ".tsv"):
        is_number = {name: input.rows[name].type in (pa.int64(), pa.float64()) for name in input.originals}
        spelled |= {
            name: rows[name] for name in input.originals if is_number[name] and rows[name].type == TEXT
        }
    else:
        spelled = {
            name: column for name, column in spelled.items() if suffix == ".jsonl" and _keeps_zeros(column)
        }
    for name, column in spelled.items():
        rows = rows.set_column(rows.column_names.index(name), name, column)
    return rows, list(spelled)


def _keeps_zeros(figures: pa.ChunkedArray) -> bool:
    """They are JSON numbers as they stand, and some end as 17.10 does."""
    are_json = pc.all(pc.match_substring_regex(figures, r"^-?(0|[1-9]\d*)(\.\d\d?)?$")).as_py()
    return bool(are_json and pc.any(pc.match_substring_regex(figures, r"\.[1-9]0$")).as_py())


def write(frame: pd.DataFrame, path: str | os.PathLike[str], numbers: Collection[str] = ()) -> None:
    """Writes the columns, without the index. The target has either its old content or all of the new.

    `numbers` are columns of text that were read as numbers, and so hold no formula.
    """
    target, writer = _resolve(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        writer(frame, draft, numbers=numbers)
        with draft.open("rb+") as stream:
            os.fsync(stream.fileno())
        draft.replace(target)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}.") from None
    finally:
        draft.unlink(missing_ok=True)


def _resolve(path: str | os.PathLike[str]) -> tuple[Path, Callable[..., None]]:
    writer = WRITERS.get(Path(path).suffix.lower())
    if writer is None:
        raise InputError(f"Cannot write {path}: the name must end in one of {', '.join(WRITERS)}.")
    target = Path(os.path.realpath(absolute(path)))
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device.")
    if not all(os.access(place, os.W_OK) for place in (target.parent, target) if place.exists()):
        raise InputError(f"Cannot write {path}: permission denied.")
    return target, writer


def _write_delimited(frame: pd.DataFrame, path: Path, separator: str, numbers: Collection[str]) -> None:
    columns = (
        c.reset_index(drop=True) if name in numbers else _for_spreadsheet(c) for name, c in frame.items()
    )
    cells = pd.DataFrame(dict(enumerate(columns)))
    header = [_escape(str(name)) for name in frame.columns]
    # Excel takes a file for UTF-8 only if it has the byte-order mark.
    cells.to_csv(path, sep=separator, header=header, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def _for_spreadsheet(column: pd.Series) -> pd.Series:
    column = _spell_dates(column.reset_index(drop=True), " ")
    if isinstance(column.dtype, pd.StringDtype):
        return column.str.replace(f"^({FORMULA})", r"'\1", regex=True)
    if pd.api.types.is_numeric_dtype(column):
        return column
    return pd.Series([_escape(value) for value in column], dtype=object)


def _escape(value: Any) -> Any:
    if isinstance(value, list | dict | np.ndarray):
        return to_json(value)
    if isinstance(value, bytes):
        value = spell(value)
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value


def _spell_dates(column: pd.Series, separator: str) -> pd.Series:
    """ISO dates, with a time of day only if the column has any, or has a zone."""
    if not pd.api.types.is_datetime64_any_dtype(column):
        return column
    stamps = column.dropna()
    if stamps.dt.tz is None and (stamps == stamps.dt.normalize()).all():
        return to_text(column.dt.strftime("%Y-%m-%d"))
    return to_text(column).str.replace(" ", separator)


def _write_lines(frame: pd.DataFrame, path: Path, numbers: Collection[str]) -> None:
    # pandas' own writer rounds floats to ten digits.
    names, columns = list(map(str, frame.columns)), [_spell_dates(column, "T") for _, column in frame.items()]
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as stream:
        for start in range(0, len(frame), BATCH_ROWS):
            batch = [column.iloc[start : start + BATCH_ROWS].astype(object) for column in columns]
            values = [column.where(column.notna(), None).tolist() for column in batch]
            rows = (dict(zip(names, row, strict=True)) for row in zip(*values, strict=True))
            stream.writelines(f"{_with_bare(row, numbers) if numbers else to_json(row)}\n" for row in rows)


def _with_bare(row: dict[str, Any], numbers: Collection[str]) -> str:
    """JSON in which those columns' figures keep their last zeros."""
    cells = ((name, cell if name in numbers and cell else to_json(cell)) for name, cell in row.items())
    return "{" + ", ".join(f"{to_json(name)}: {cell}" for name, cell in cells) + "}"


def _write_parquet(frame: pd.DataFrame, path: Path, numbers: Collection[str]) -> None:
    frame.to_parquet(path, index=False)


WRITERS: dict[str, Callable[..., None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".parquet": _write_parquet,
    ".jsonl": _write_lines,
}
