"""A tally's options, checked before anything is paid for."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any, cast

from delm_rlm.errors import InputError
from delm_rlm.inputs import Input
from delm_rlm.inputs.columns import find_column, text_columns
from delm_rlm.inputs.dates import FORMATS, DayFirst, Unit, periods
from delm_rlm.inputs.tables import only_table
from delm_rlm.settings import Settings
from delm_rlm.toolkits.semantic.codebook import Codebook
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.neighbours import MOST_NEIGHBOURS
from delm_rlm.toolkits.tables.filters import Filter
from delm_rlm.toolkits.tables.groups import GroupBy
from delm_rlm.toolkits.tables.parsing import TEXT_GROUPS


@dataclass(frozen=True)
class Plan:
    text: str | list[str] | None
    """The column to label, or several."""
    definition: Definition | None
    order: list[str]
    """The labels or fields as the user listed them."""
    by: list[GroupBy]
    where: str | None
    pattern: str | None
    lines: str | None
    """The column that the pattern reads."""
    kept: list[str]
    """The columns that are stored with the rows."""
    dayfirst: DayFirst
    sampled: bool
    neighbours: int = 0
    only: list[int] | None = None
    """For a trial: the positions of its rows."""
    codebook: dict[str, Any] | None = None
    """For the local model, whose definition has no instruction or examples: the one that has."""

    @staticmethod
    def checked(
        input: Input,
        settings: Settings,
        text: str | Sequence[str] | None,
        codebook: Codebook | None,
        by: str | Sequence[str] = (),
        where: str | Sequence[str] | None = None,
        pattern: str | None = None,
        every_row: bool = True,
        neighbours: int = 0,
    ) -> "Plan":
        definition = codebook.definition if codebook else None
        if not isinstance(neighbours, int) or not 0 <= neighbours <= MOST_NEIGHBOURS * bool(definition):
            raise InputError(f"--neighbours needs labels, and is a whole number up to {MOST_NEIGHBOURS}.")
        input = only_table(input, [_name(each).partition(":")[0] for each in (*_listed(text), *_listed(by))])
        groups, dayfirst = _groups(pattern), settings.reading["dayfirst"]
        columns = list(dict.fromkeys([*input.rows.column_names, *groups]))
        texts = list(dict.fromkeys(find_column(columns, _name(each)) for each in _listed(text)))
        lines = None
        if pattern:
            own = [name for name in texts if name not in groups]
            lines = (own or text_columns(input))[-1]
        if definition and not texts:
            texts = [name for name in TEXT_GROUPS if name in groups][:1] or text_columns(input)
        keys = list(dict.fromkeys(_key(columns, _name(each)) for each in _listed(by)))
        queries = [each for each in _listed(where) if each]
        for query in queries:
            Filter(query)  # each must stand on its own
        where = queries[0] if len(queries) == 1 else " and ".join(f"({query})" for query in queries) or None
        names = Filter(where).names.values() if where else []
        filtered = [
            _column(columns, name, f"If it is a value, put it in quotes: '{name}'.") for name in names
        ]
        for name in [*filtered, *(column for _, column, _ in keys)]:
            if name in input.ambiguous and name not in groups:
                raise InputError(input.ambiguous[name])
        if len(input.files) > 1:
            _check_dates(input, [key for key in keys if key[1] not in groups], dayfirst)
        kept = list(dict.fromkeys([*(column for _, column, _ in keys), *(groups if every_row else [])]))
        order = codebook.order if codebook else []
        sampled = bool(definition and settings.tolerance and not every_row)
        text = texts[0] if len(texts) == 1 else texts or None
        return Plan(text, definition, order, keys, where, pattern, lines, kept, dayfirst, sampled, neighbours)

    @staticmethod
    def from_spec(spec: dict[str, Any]) -> "Plan":
        definition = spec["definition"] and Definition(**spec["definition"])
        parts: dict[str, Any] = {"definition": definition, "by": [GroupBy(*each) for each in spec["by"]]}
        return Plan(**spec | parts)

    @property
    def spec(self) -> dict[str, Any]:
        """Runs are found by this, so it is as in format 1 where it can be."""
        spec = asdict(self) | {"definition": self.definition and self.definition.spec}
        return {
            name: value
            for name, value in spec.items()
            if (name, value) not in [("neighbours", 0), ("only", None), ("codebook", None)]
        }

    @property
    def texts(self) -> list[str]:
        return _listed(self.text) if self.definition else []

    @property
    def question(self) -> str:
        what = f"{' and '.join(self.texts)} as {', '.join(self.order)}" if self.definition else "rows"
        return f"Count {what}{self.grouping}"

    @property
    def grouping(self) -> str:
        by = f" by {', '.join(title for title, _, _ in self.by)}" if self.by else ""
        return by + (f" where {self.where}" if self.where else "")


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]


def _name(column: object) -> str:
    if not isinstance(column, str | Integral):
        raise InputError(
            f"Name a column of the workspace's input, instead of passing a {type(column).__name__}."
        )
    return str(column)


def _groups(pattern: str | None) -> list[str]:
    if pattern is None:
        return []
    try:
        groups = list(re.compile(pattern).groupindex)
    except re.error as error:
        raise InputError(
            f"--pattern is not a regular expression: {error}. A group is (?P<name>...)."
        ) from None
    if not groups:
        raise InputError(r"--pattern needs named groups, which become columns: (?P<level>\w+)")
    return groups


def _column(columns: list[str], wanted: str, hint: str) -> str:
    try:
        return find_column(columns, wanted)
    except InputError as error:
        raise InputError(f"{error} {hint}".strip()) from None


def _key(columns: list[str], wanted: str) -> GroupBy:
    name, _, unit = wanted.rpartition(":")
    if not name or wanted in columns:
        hint = f"To group dates, write COLUMN:{wanted}." if wanted in FORMATS else ""
        return GroupBy(column := _column(columns, wanted, hint), column, None)
    column, unit = find_column(columns, name), unit.strip().lower()
    if unit not in FORMATS:
        raise InputError(f"--by {wanted}: after the colon comes one of {', '.join(FORMATS)}.")
    return GroupBy(f"{column}:{unit}", column, cast(Unit, unit))


def _check_dates(input: Input, keys: list[GroupBy], dayfirst: DayFirst) -> None:
    """File by file, since one file's dates say nothing of the order of day and month in another."""
    for start, stop in input.spans:
        for _, column, unit in keys:
            if unit:
                periods(input.rows[column][start:stop].unique().to_pandas().rename(column), unit, dayfirst)
