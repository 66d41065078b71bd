"""Which parts of an input make one table, and what each table is called."""

import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import PurePosixPath

import pyarrow as pa

from delm_rlm.errors import InputError
from delm_rlm.inputs.assemble import assemble
from delm_rlm.inputs.columns import TEXT_NAME, name_key
from delm_rlm.inputs.dates import DayFirst
from delm_rlm.inputs.model import Input, Part

_OF_A_SERIES = re.compile(
    r"(?i)[\W\d_]|(?<![a-z])(q|old|new|final|copy|part|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(r?uary|ch|il|e|y|ust|t?ember|ober)?)(?![a-z])"
)


def _stem(part: Part) -> str:
    return part.title or PurePosixPath(part.name.removesuffix(".gz")).stem or "input"


def _are_alike(one: Part, other: Part) -> bool:
    """Exports of one kind gain and lose a few columns. Those of a series, such as one a day, vary more."""
    if one.is_text or other.is_text:
        return one.is_text == other.is_text
    if (one.is_apart or other.is_apart) and one.title != other.title:
        return False
    fewer, more = sorted(({*map(name_key, part.rows.column_names)} for part in (one, other)), key=len)
    stems = [_OF_A_SERIES.sub("", _stem(part)) for part in (one, other)]
    if stems[0] == stems[1] and 2 * len(fewer & more) >= len(fewer):
        return True
    is_of_a_kind = any(map(TEXT_NAME.search, fewer & more))
    return len(fewer & more) >= (0.5 if is_of_a_kind else 0.8) * len(fewer | more)


def _title(parts: list[Part]) -> str:
    """What their names have in common, or else their folder's if the first is a mere date or number."""
    stems = list(dict.fromkeys(map(_stem, parts)))
    common = stems[0] if len(stems) == 1 else re.sub(r"[\W\d_]+$", "", os.path.commonprefix(stems))  # noqa: RUF071
    is_word = re.search(r"[^\W\d_]", common) and (len(stems) == 1 or len(common) > 2)
    return common if is_word else PurePosixPath(parts[0].name).parent.name or "+".join(stems[:3])


def named(parts: list[Part]) -> dict[str, list[Part]]:
    """The parts of each table. Empty ones go with the first, for their notices."""
    groups: list[list[Part]] = []
    for part in (part for part in parts if part.rows.num_rows):
        if group := next(
            (each for each in groups if _are_alike(each[0], part) or _are_alike(each[-1], part)), None
        ):
            group.append(part)
        else:
            groups.append([part])
    if not groups:
        names = ", ".join(part.name or "The input" for part in parts[:3]) + ", ..." * (len(parts) > 3)
        raise InputError(f"{names}: empty, with no rows to read.")
    titles = list(map(_title, groups))
    titles = [
        title if titles.count(title) == 1 else group[0].name
        for title, group in zip(titles, groups, strict=True)
    ]
    groups[0] += [part for part in parts if not part.rows.num_rows]
    return dict(zip(titles, groups, strict=True))


def picked(parts: list[Part], holder: str, wanted: str | None) -> list[Part]:
    """The `wanted` table or file of a folder or a zip file."""
    tables = named(parts)
    if not (found := tables.get(wanted or "") or [part for part in parts if _stem(part) == wanted]):
        raise InputError(f"{holder} has no table {wanted!r}. It has: {', '.join(tables)}.")
    return found


def as_tables(parts: dict[str, list[Part]], dayfirst: DayFirst, decimal: str | None) -> Input:
    tables = {name: replace(assemble(some, dayfirst, decimal), name=name) for name, some in parts.items()}
    if len(tables) == 1:
        return tables.popitem()[1]
    digest = hashlib.sha256(repr(sorted((name, table.digest) for name, table in tables.items())).encode())
    notices = tuple(notice for table in tables.values() for notice in table.notices)
    return Input(pa.table({}), False, digest.hexdigest(), notices=notices, tables=tables)


def only_table(input: Input, columns: Collection[str] = ()) -> Input:
    """Raises InputError if there are several. It names first the largest that has the wanted `columns`."""
    if not input.tables:
        return input
    wanted = set(map(name_key, columns))
    largest_first = sorted(
        input.tables.values(),
        key=lambda t: (-len(wanted & set(map(name_key, t.rows.column_names))), -len(t.rows)),
    )
    listed = "; ".join(
        f"{table.name} ({len(table.rows):,} rows: {', '.join(table.rows.column_names[:6])})"
        for table in largest_first[:20]
    )
    holder = PurePosixPath(input.paths[0]).name if len(input.paths) == 1 and "*" not in input.paths[0] else ""
    how = (
        f"as in '{holder}#{largest_first[0].name}'"
        if holder
        else "by passing only its files or its DataFrame"
    )
    raise InputError(f"The input holds {len(input.tables)} tables: {listed}. Say which, {how}.")
