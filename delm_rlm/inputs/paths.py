"""Paths, globs and folders become a list of files."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from delm_rlm.errors import InputError

CLUTTER = re.compile(r"\.|~\$|__MACOSX$|__pycache__$|Thumbs\.db$|desktop\.ini$|.+-(wal|shm|journal)$")
PATH_LIKE = re.compile(
    r"(?!\w+://)(\S+|(\.{0,2}|~)/.+)"
    r"\.(csv|tsv|txt|md|log|jsonl?|ndjson|parquet|xlsx?|gz|zip|sqlite|duckdb|mbox|srt|vtt|pdf|docx|html?)|(\.{1,2}|~)/\S+",
    re.I,
)


def absolute(path: str | os.PathLike[str]) -> str:
    return str(Path(os.path.expanduser(path)).absolute())  # noqa: PTH111 - Path's own raises on "~word"


def split_name(path: str) -> tuple[str, str | None]:
    """`book.xlsx#March` names one sheet, table or list of a file, or of each file of a glob."""
    for mark in () if os.path.lexists(path) else re.finditer("#(?=.)", path):
        start = path[: mark.start()]
        if os.path.lexists(start) or (glob.has_magic(start) and Path(start).suffix):
            return start, path[mark.end() :]
    return path, None


def expand(path: str) -> list[Path]:
    """The files that a path, folder or glob names, in the order of their names."""
    found = [path] if os.path.lexists(path) else sorted(glob.glob(pattern(path), recursive=True))  # noqa: PTH207
    if not found:
        hint = " Download it first." if re.search(r"https?:/", path) else ""
        raise InputError(f"No such file: {path[:300]}.{hint}")
    matches = [Path(match) for match in found if match == path or not CLUTTER.match(Path(match).name)]
    files = [file for match in matches for file in (_walk(match) if match.is_dir() else [match])]
    if not files:
        raise InputError(f"{path} holds no files.")
    return files


def pattern(path: str) -> str:
    """The path as a glob in which folders that exist, such as `data [2024]`, stand for themselves."""
    folder = next(parent for parent in Path(path).parents if os.path.lexists(parent))
    return str(Path(glob.escape(str(folder))) / Path(path).relative_to(folder))


def _walk(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if CLUTTER.match(entry.name):
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir() and entry.resolve() not in (parent.resolve() for parent in entry.parents):
            yield from _walk(entry)


def would_read(named: str, file: Path) -> bool:
    """Whether a folder or glob would take in this file, were it there."""
    if os.path.lexists(named):
        return Path(named).is_dir() and file.resolve().is_relative_to(Path(named).resolve())
    wanted = pattern(os.path.normpath(named))
    file = Path(os.path.normpath(file))
    return fnmatch(str(file), wanted.replace(f"**{os.sep}", "*")) if "**" in wanted else file.match(wanted)


def short_names(files: Sequence[Path]) -> list[str]:
    """Names below the folder that the files share, which say nothing of where that lies."""
    root = os.path.commonpath([os.path.normpath(file.parent) for file in files])
    return [Path(os.path.relpath(file, root)).as_posix().encode(errors="replace").decode() for file in files]


def are_paths(items: Sequence[object]) -> bool:
    """Whether a list names files or holds rows of text. It raises rather than count file names as rows."""
    if any(isinstance(item, os.PathLike) for item in items):
        return True
    if all(isinstance(item, str) and item.strip() and _names_something(item) for item in items):
        return True
    sample = items[:1000]
    texts = [item for item in sample if isinstance(item, str) and item.strip() and len(item) < 4096]
    like_paths = [text for text in texts if PATH_LIKE.fullmatch(text)]
    # A row such as "." or "docs" may name a folder by chance.
    existing = [
        text
        for text in texts
        if os.path.isfile(text) or (re.search(r"\w/|/\w|\*", text) and _names_something(text))  # noqa: PTH113
    ]
    if len(like_paths) * 2 > len(sample) or len(existing) * 10 >= len(sample):
        missing = next((text for text in texts if not _names_something(text)), "")
        raise InputError(
            f"No such file: {missing[:300]!r}. If this list holds rows of text, pass it as a pandas Series."
        )
    return False


def _names_something(text: str) -> bool:
    path = split_name(absolute(text))[0] if "\0" not in text else ""
    if text == "-" or os.path.lexists(path):
        return True
    is_glob = glob.has_magic(text) and PATH_LIKE.fullmatch(text)
    return bool(path and is_glob and any(glob.iglob(pattern(path), recursive=True)))  # noqa: PTH207
