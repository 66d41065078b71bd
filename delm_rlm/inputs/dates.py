"""Dates in their usual spellings. This also runs in the kernel, so its imports are few."""

import re
from datetime import date, datetime
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from dateutil import parser

from delm_rlm.dtypes import to_text
from delm_rlm.errors import InputError

Unit = Literal["day", "week", "month", "year"]

FORMATS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
OFFSET = r"(?:z|(?:utc|gmt)?[+-]\d\d(?::?\d\d)?|utc|gmt)"
CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]m)?"
BEFORE_CLOCK = r"(?:t|,? at |[\s,:_-]+)"
ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?"
# What can only be a whole date, and so is converted on reading. `parse_dates` takes more.
FULL_DATE = (
    r"(?i:(?:\d{4}[-/]\d\d?[-/]\d\d?|\d{4}\.\d\d\.\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d\.\d\d\.\d\d|(?:[a-z]+, )?(?:\d\d?[ /-]{MONTH}|{MONTH}\.? \d\d?),?[ /-]\d{{4}}"
    rf"|\d\d?-{MONTH}-\d\d)"
    rf"(?:{BEFORE_CLOCK}{CLOCK} ?{OFFSET}?)?)"
)
STAMP = re.compile(
    rf"(?P<day>.+?)(?:{BEFORE_CLOCK}(?P<clock>{CLOCK}) ?"
    rf"(?:(?P<offset>{OFFSET})|[a-z]{{2,4}}t)?(?P<year> \d{{4}})?)?",
    re.I | re.S,
)
YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.年] ?(\d\d?)(?:月|[-/.月] ?(\d\d?)日?)?)?|(\d{4})(\d\d)(\d\d)")
YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)")


class Ambiguous(InputError):
    """A value can be read in two ways."""


class Unreadable(InputError):
    def __init__(self, value: str, reason: str = "is not a date") -> None:
        super().__init__(value, reason)

    def __str__(self) -> str:
        return f"{self.args[0][:60]!r} {self.args[1]}."


def periods(values: pd.Series, unit: Unit, dayfirst: bool | None = None) -> pd.Series:
    """The period of each value as text that sorts by time, such as 2024-03 or the ISO week 2024-W09."""
    if unit not in FORMATS:
        raise InputError(f"Unknown period {unit!r}. Choose from: {', '.join(FORMATS)}.")
    codes, stamps = _distinct_stamps(values, dayfirst, unit)
    day_codes, days = pd.factorize(stamps.dt.tz_localize(None).dt.normalize())
    names = to_text(pd.Series(pd.DatetimeIndex(days).strftime(FORMATS[unit]))).array
    result = names.take(day_codes, allow_fill=True).take(codes, allow_fill=True)
    return pd.Series(result, index=values.index, name=values.name)


def timestamps(values: pd.Series, dayfirst: bool | None, unit: Unit = "day") -> pd.Series:
    codes, stamps = _distinct_stamps(values, dayfirst, unit)
    return pd.Series(stamps.array.take(codes, allow_fill=True), index=values.index, name=values.name)


def _distinct_stamps(values: pd.Series, dayfirst: bool | None, unit: Unit) -> tuple[np.ndarray, pd.Series]:
    codes, distinct = pd.factorize(values)
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.astype(distinct.categories.dtype)
    stamps = pd.Series(distinct)
    if pd.api.types.is_datetime64_any_dtype(stamps):
        return codes, stamps
    texts = to_text(stamps).str.strip()
    if pd.api.types.is_float_dtype(stamps):  # as pandas makes of whole numbers with gaps
        texts = texts.str.removesuffix(".0")
    try:
        return codes, parse_dates(texts[texts != ""], dayfirst, unit).reindex(texts.index)
    except InputError as error:
        where = "" if values.name is None else f"Column {values.name!r}: "
        raise InputError(f"{where}{error}") from None


def parse_dates(texts: pd.Series, dayfirst: bool | None, unit: Unit = "day") -> pd.Series:
    """Timestamps for distinct texts, in UTC if any has an offset. A text must be as precise as `unit`."""
    texts = texts.str.replace(r"^(\d{4}-\d\d-\d\d)-(\d\d)\.(\d\d)\.(\d\d)", r"\1 \2:\3:\4", regex=True)
    is_epoch = texts.str.fullmatch(r"(\d{9,10}|\d{12,13})(\.\d+)?").to_numpy(bool)
    is_other = ~is_epoch & ~texts.str.fullmatch(ISO).to_numpy(bool)
    given = texts.to_numpy(object)
    iso = given.copy()
    iso[is_other] = _respell(given[is_other].tolist(), dayfirst, unit)
    # Not pd.to_datetime: in pandas 2 it ends at the year 2262, and lends one text's offset to the next.
    moments = list(map(_moment, iso[~is_epoch], given[~is_epoch]))
    micros = np.empty(len(texts), "datetime64[us]")
    micros[~is_epoch] = pa.array(moments, pa.timestamp("us")).to_numpy()
    numbers = given[is_epoch].astype(float)
    micros[is_epoch] = (numbers * np.where(numbers >= 1e11, 1e3, 1e6)).astype(np.int64)
    stamps: pd.Series = pd.Series(micros, texts.index, name=texts.name)
    return stamps.dt.tz_localize("UTC") if any(moment.tzinfo for moment in moments) else stamps


def _moment(iso: str, given: str) -> datetime:
    try:
        return datetime.fromisoformat(iso)
    except ValueError:
        raise Unreadable(given) from None


def _respell(texts: list[str], dayfirst: bool | None, unit: Unit) -> list[str]:
    """The texts in ISO form. A million stamps hold few days, and only those need the slow parser."""
    days, times = [], []
    for text in texts:
        match = STAMP.fullmatch(text.strip("[]") or text)
        assert match
        days.append(match["day"] + (match["year"] or ""))
        times.append(_time(match["clock"], match["offset"]) if match["clock"] else "")
    distinct = list(dict.fromkeys(days))
    known = _order_days([day for day in distinct if YEAR_LAST.fullmatch(day)], dayfirst)
    iso = {day: (known.get(day) or _day(day, unit)).isoformat() for day in distinct}
    return [iso[day] + time for day, time in zip(days, times, strict=True)]


def _time(clock: str, offset: str | None) -> str:
    hours, rest = clock.lower().replace(",", ".").split(":", 1)
    hour = int(hours)
    if rest.endswith("m"):
        hour, rest = hour % 12 + 12 * rest.endswith("pm"), rest[:-2].strip()
    zone = "" if offset is None else offset.lower().lstrip("zutcgm") or "Z"
    return f"T{hour:02}:{rest}{zone}"


def _order_days(texts: list[str], dayfirst: bool | None) -> dict[str, date]:
    """Reads dates such as 01/02/2024 in the one order that fits them all."""
    readings = {order: [_in_order(text, order) for text in texts] for order in ("dmy", "mdy", "ymd")}
    for text, *options in zip(texts, *readings.values(), strict=True):
        if not any(options):
            raise Unreadable(text)
    fitting = {order: days for order, days in readings.items() if all(days)}
    if not fitting:
        one, other = (texts[readings[order].index(None)] for order in ("mdy", "dmy"))
        raise Ambiguous(f"{one!r} has the day first and {other!r} the month. Write the dates in one order.")
    chosen = None if dayfirst is None else fitting.get("dmy" if dayfirst else "mdy")
    for text, *options in zip(texts, *fitting.values(), strict=True):
        if chosen is None and len(set(options)) > 1:
            meanings = " or ".join(dict.fromkeys(f"{day.day} {day:%B %Y}" for day in options))
            raise Ambiguous(
                f"{text!r} may be {meanings}. Pass --dayfirst or --monthfirst, or write dates as 2024-01-31."
            )
    return {text: day for text, day in zip(texts, chosen or next(iter(fitting.values())), strict=True) if day}


def _in_order(text: str, order: str) -> date | None:
    fields = dict(zip(order, re.findall(r"\d+", text), strict=True))
    if len(fields["y"]) == 1 or len(fields["d"]) == 4:
        return None
    year = int(fields["y"])
    if len(fields["y"]) == 2:
        year += 2000 if year < 69 else 1900
    try:
        return date(year, int(fields["m"]), int(fields["d"]))
    except ValueError:
        return None


def _day(text: str, unit: Unit) -> date:
    year: int | None
    try:
        if match := YEAR_FIRST.fullmatch(text):
            year, month, day = [*(int(field) for field in match.groups() if field), None, None][:3]
        elif re.search(MONTH, text, re.I):
            # dateutil fills gaps from a default, so two defaults show what the text itself says.
            one, other = (
                parser.parse(text, default=datetime(n, n % 3 * 2 + 1, n % 7 + 1)) for n in (2000, 2004)
            )
            pairs = zip(one.timetuple()[:3], other.timetuple()[:3], strict=True)
            year, month, day = (a if a == b else None for a, b in pairs)
        else:
            raise ValueError
        result = date(
            2000 if year is None else year, 1 if month is None else month, 1 if day is None else day
        )
    except (ValueError, OverflowError):
        raise Unreadable(text) from None
    needed = {"year": year, "month": month, "day": day}
    for part, value in list(needed.items())[: {"year": 1, "month": 2}.get(unit, 3)]:
        if value is None:
            raise Unreadable(text, f"has no {part}")
    return result
