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

from delm_rlm.dtypes import to_text
from delm_rlm.errors import InputError
from delm_rlm.inputs.delimited import FORMULA
from delm_rlm.inputs.model import Input, spell, to_json
from delm_rlm.inputs.paths import absolute, split_name, would_read

BATCH_ROWS = 20_000


def check_target(path: str | os.PathLike[str], input: Input) -> None:
    """Refuses a target that `write` would fail on or that belongs to the input. Call it before paid work."""
    target, _ = _resolve(path)
    if target.exists() and ((status := target.stat()).st_dev, status.st_ino) in input.inodes:
        raise InputError(f"{path} is an input, and will not be overwritten. Name another file.")
    for named in input.paths:
        if would_read(split_name(named)[0], Path(absolute(path))):
            raise InputError(f"{path} would be read as part of {named} next time. Write it somewhere else.")


def is_for_spreadsheets(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".csv", ".tsv")


def write(frame: pd.DataFrame, path: str | os.PathLike[str], numbers: Collection[str] = ()) -> None:
    """Writes the columns, without the index. The target has either its old content or all of the new.

    `numbers` are columns of text that were read as numbers, and so hold no formula.
    """
    target, writer = _resolve(path)
    writer = partial(writer, numbers=numbers) if is_for_spreadsheets(path) else writer
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        writer(frame, draft)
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


def _write_lines(frame: pd.DataFrame, path: Path) -> None:
    # pandas' own writer rounds floats to ten digits.
    names, columns = list(map(str, frame.columns)), [_spell_dates(column, "T") for _, column in frame.items()]
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as stream:
        for start in range(0, len(frame), BATCH_ROWS):
            batch = [column.iloc[start : start + BATCH_ROWS].astype(object) for column in columns]
            values = [column.where(column.notna(), None).tolist() for column in batch]
            stream.writelines(
                to_json(dict(zip(names, row, strict=True))) + "\n" for row in zip(*values, strict=True)
            )


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    frame.to_parquet(path, index=False)


WRITERS: dict[str, Callable[..., None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".parquet": _write_parquet,
    ".jsonl": _write_lines,
}
