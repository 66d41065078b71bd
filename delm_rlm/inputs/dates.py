"""Dates in their usual spellings. This also runs in the kernel, so its imports are few."""

import re
from datetime import UTC, date, datetime
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from dateutil import parser

from delm_rlm.dtypes import to_text
from delm_rlm.errors import InputError

Unit = Literal["hour", "day", "week", "month", "quarter", "year"]
DayFirst = bool | Literal["year"] | None
"""What comes first in 01/02/03, where its column leaves that open."""

# With a year, and without one.
FORMATS = {
    "hour": ("%Y-%m-%d %H:00", "%m-%d %H:00"),
    "day": ("%Y-%m-%d", "%m-%d"),
    "week": ("%G-W%V", None),
    "month": ("%Y-%m", "%m"),
    "quarter": ("%Y-Q", "Q"),
    "year": ("%Y", None),
}
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
NO_YEAR = 4  # a leap year that no date has
WORD = r"[^\x00-@\[-`{-\x7f]{3,12}"  # of letters, to Arrow's patterns as to Python's
OFFSET = r"(?:z|(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?|utc|gmt)"
CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:[\s\xa0]?[ap]\.?[\s\xa0]?m\.?)?".replace(r"\xa0", "\xa0\u202f")
BEFORE_CLOCK = r"(?:t|,? at |[\s,:_-]+)"
ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?"
# What can only be a whole date, and so is converted on reading. `parse_dates` takes more.
FULL_DATE = (
    r"(?i:(?:\d{4}[-/]\d\d?[-/]\d\d?|\d{4}\. ?\d\d\. ?\d\d\.?|\d\d?[-/.]\d\d?[-/.]\d{4}\.?"
    rf"|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d|\d\d?[/-]{WORD}[/-]\d\d"
    rf"|(?:{WORD}, )?(?:\d\d?\.?[ /-](?:de )?{WORD}\.?(?: de)?|{WORD}\.? \d\d?),?[ /-]\d{{4}})"
    rf"(?:{BEFORE_CLOCK}{CLOCK} ?{OFFSET}?)?)"
)
STAMP = re.compile(
    rf"(?P<day>.+?)\.?(?:{BEFORE_CLOCK}(?P<clock>{CLOCK}) ?"
    rf"(?:(?P<offset>{OFFSET})|[a-z]{{2,4}}t)?(?P<year> \d{{4}})?)?",
    re.I | re.S,
)
YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.年] ?(\d\d?)(?:月|[-/.月] ?(\d\d?)日?)?)?|(\d{4})(\d\d)(\d\d)")
YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)|\d\d[-/]\d\d")
HAS_OFFSET = r"(?i):\d\d(?:\.\d+)? ?(?:[ap]\.? ?m\.? )?(?:utc|gmt)?[+-]\d"
EPOCH = r"(\d{9,10}|\d{12,13}|\d{15,16}|\d{18,19})(\.\d+)?"


class Ambiguous(InputError):
    """A value can be read in two ways."""


class Unreadable(InputError):
    def __init__(self, value: str, reason: str = "is not a date") -> None:
        super().__init__(value, reason)

    def __str__(self) -> str:
        return f"{self.args[0][:60]!r} {self.args[1]}."


def periods(values: pd.Series, unit: Unit, dayfirst: DayFirst = None) -> pd.Series:
    """The period of each value as text that sorts by time, such as 2024-03 or the ISO week 2024-W09."""
    if unit not in FORMATS:
        raise InputError(f"Unknown period {unit!r}. Choose from: {', '.join(FORMATS)}.")
    codes, stamps = _distinct_stamps(values, dayfirst, unit)
    start_codes, distinct = pd.factorize(stamps.dt.tz_localize(None).dt.floor("h" if unit == "hour" else "D"))
    starts = pd.DatetimeIndex(distinct)
    form = FORMATS[unit][0] if (starts.year != NO_YEAR).all() else FORMATS[unit][1]
    if not form or len(set(starts.year == NO_YEAR)) > 1:
        raise _no_year(values, codes, stamps)
    names = to_text(pd.Series(starts.strftime(form)))
    names = to_text(names + starts.quarter.astype(str)) if unit == "quarter" and len(names) else names
    result = names.array.take(start_codes, allow_fill=True).take(codes, allow_fill=True)
    return pd.Series(result, index=values.index, name=values.name)


def timestamps(values: pd.Series, dayfirst: DayFirst) -> pd.Series:
    codes, stamps = _distinct_stamps(values, dayfirst, "day")
    if (stamps.dt.year == NO_YEAR).any():
        raise _no_year(values, codes, stamps)
    return pd.Series(stamps.array.take(codes, allow_fill=True), index=values.index, name=values.name)


def zone_of(values: pd.Series) -> str | None:
    """In words, for dates that have offsets."""
    sample = values.dropna()
    sample = sample.iloc[:: len(sample) // 200 + 1]
    if zone := _distinct_stamps(sample, True, "year")[1].dt.tz:  # day first, no date is ambiguous
        return str(zone)
    return "its own offset" if to_text(sample).str.contains(HAS_OFFSET).any() else None


def _no_year(values: pd.Series, codes: np.ndarray, stamps: pd.Series) -> InputError:
    first = values.iloc[int((codes == (stamps.dt.year == NO_YEAR).argmax()).argmax())]
    return InputError(f"Column {values.name!r}: {Unreadable(str(first), 'has no year')}")


def _distinct_stamps(values: pd.Series, dayfirst: DayFirst, unit: Unit) -> tuple[np.ndarray, pd.Series]:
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


def parse_dates(texts: pd.Series, dayfirst: DayFirst, unit: Unit = "day", in_utc: bool = False) -> pd.Series:
    """Timestamps for distinct texts, each with the time that it says. A text must be as precise as `unit`.

    They have a zone only if all have the same offset.
    """
    texts = texts.str.replace(r"^(\d{4}-\d\d-\d\d)-(\d\d)\.(\d\d)\.(\d\d)", r"\1 \2:\3:\4", regex=True)
    is_epoch = texts.str.fullmatch(EPOCH).to_numpy(bool)
    is_other = ~is_epoch & ~texts.str.fullmatch(ISO).to_numpy(bool)
    given = texts.to_numpy(object)
    iso = given.copy()
    iso[is_other] = _respell(given[is_other].tolist(), dayfirst, unit)
    # Not pd.to_datetime: in pandas 2 it ends at the year 2262, and lends one text's offset to the next.
    moments = list(map(_moment, iso[~is_epoch], given[~is_epoch]))
    zones = {moment.tzinfo for moment in moments} | ({None} if is_epoch.any() else set())
    if len(zones) > 1 and not in_utc:
        moments = [moment.replace(tzinfo=None) for moment in moments]
    micros = np.empty(len(texts), "datetime64[us]")
    micros[~is_epoch] = pa.array(moments, pa.timestamp("us")).to_numpy()
    numbers = given[is_epoch].astype(float)
    to_micros = 1000.0 ** (2 - np.searchsorted([1e11, 1e14, 1e17], numbers, side="right"))
    micros[is_epoch] = (numbers * to_micros).astype(np.int64)
    stamps: pd.Series = pd.Series(micros, texts.index, name=texts.name)
    zone = UTC if in_utc else zones.pop() if len(zones) == 1 else None
    return stamps.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else stamps


def _moment(iso: str, given: str) -> datetime:
    try:
        return datetime.fromisoformat(iso)
    except ValueError:
        raise Unreadable(given) from None


def _respell(texts: list[str], dayfirst: DayFirst, unit: Unit) -> list[str]:
    """The texts in ISO form. A million stamps hold few days, and only those need the slow parser."""
    days, times = [], []
    for text in texts:
        match = STAMP.fullmatch((text.partition(" (")[0] if text.endswith(")") else text.strip("[]")) or text)
        assert match
        days.append(match["day"] + (match["year"] or ""))
        times.append(_time(match["clock"], match["offset"]) if match["clock"] else "")
    distinct = list(dict.fromkeys(days))
    known = _order_days([day for day in distinct if YEAR_LAST.fullmatch(day)], dayfirst)
    others = [day for day in distinct if day not in known]
    try:
        known |= {day: _day(day, unit) for day in others}
    except Unreadable:
        english = _in_english(others)
        known |= {day: _day(english.get(day, day), unit) for day in others}
    # With no time of day, Jan-24 may as well be a month.
    yearless = [day for day, each in known.items() if each.year == NO_YEAR]
    if (
        yearless
        and not any(times)
        and not any(re.search(r"(?<!\d)\d(?!\d)|\d(st|nd|rd|th)", day) for day in yearless)
    ):
        raise Unreadable(yearless[0], "has no year, or no day")
    iso = {day: each.isoformat() for day, each in known.items()}
    return [iso[day] + time for day, time in zip(days, times, strict=True)]


def _in_english(days: list[str]) -> dict[str, str]:
    """In the first language that knows all their words. The library is slow, so it sees each month once."""
    worded = {
        day: words
        for day in days
        if (words := " ".join(re.findall(r"[^\W\d_]+", day))) and re.search(r"\d", day)
    }
    if not 0 < len(phrases := set(worded.values())) <= 100:
        return {}
    from dateparser.date import DateDataParser

    def read(phrase: str, locale: str | None = None) -> Any:
        settings: Any = {"PARSERS": ["absolute-time"], "REQUIRE_PARTS": ["day", "month", "year"]}
        return DateDataParser(locales=locale and [locale], settings=settings).get_date_data(
            f"13 {phrase} 2001"
        )

    for phrase in sorted(phrases):
        if not (locale := read(phrase).locale):
            break
        months = {each: read(each, locale).date_obj for each in phrases}
        if all(months.values()):
            figures = {day: re.findall(r"\d+", day) for day in worded}
            return {
                day: " ".join([*figures[day][:1], _MONTHS[months[words].month - 1], *figures[day][1:]])
                for day, words in worded.items()
            }
    return {}


def _time(clock: str, offset: str | None) -> str:
    hours, rest = clock.lower().replace(",", ".").split(":", 1)
    hour = int(hours)
    if "m" in rest:
        hour, rest = hour % 12 + 12 * ("p" in rest), re.split(r"\s?[ap]", rest)[0]
    zone = "" if offset is None else offset.lower().lstrip("zutcgm") or "Z"
    if zone and len(zone.replace(":", "")) in (2, 4):  # as in GMT+4
        zone = f"{zone[0]}0{zone[1:]}"
    return f"T{hour:02}:{rest}{zone}"


def _order_days(texts: list[str], dayfirst: DayFirst) -> dict[str, date]:
    """Reads dates such as 01/02/2024 in the one order that fits them all."""
    readings = {order: [_in_order(text, order) for text in texts] for order in ("dmy", "mdy", "ymd")}
    for text, *options in zip(texts, *readings.values(), strict=True):
        if not any(options):
            raise Unreadable(text)
    fitting = {order: days for order, days in readings.items() if all(days)}
    if not fitting:
        one, other = (texts[readings[order].index(None)] for order in ("mdy", "dmy"))
        raise Ambiguous(f"{one!r} has the day first and {other!r} the month. Write the dates in one order.")
    chosen = None if dayfirst is None else fitting.get({True: "dmy", False: "mdy", "year": "ymd"}[dayfirst])
    for text, *options in zip(texts, *fitting.values(), strict=True):
        if chosen is None and len(set(options)) > 1:
            meanings = " or ".join(dict.fromkeys(_in_words(day) for day in options))
            flags = [
                {"dmy": "--dayfirst", "mdy": "--monthfirst", "ymd": "--yearfirst"}[each] for each in fitting
            ]
            raise Ambiguous(
                f"{text!r} may be {meanings}. Pass {' or '.join(flags)}, or write dates as 2024-01-31."
            )
    return {text: day for text, day in zip(texts, chosen or next(iter(fitting.values())), strict=True) if day}


def _in_words(day: date) -> str:
    return f"{day.day} {day:%B}" + f" {day.year}" * (day.year != NO_YEAR)


def _in_order(text: str, order: str) -> date | None:
    fields = dict(zip(order, [*re.findall(r"\d+", text), f"{NO_YEAR:04}"], strict=False))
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
        elif re.search("|".join(_MONTHS), text, re.I):
            # dateutil fills gaps from a default, so two defaults show what the text itself says.
            one, other = (
                parser.parse(text, default=datetime(n, n % 3 * 2 + 1, n % 7 + 1)) for n in (2000, 2004)
            )
            pairs = zip(one.timetuple()[:3], other.timetuple()[:3], strict=True)
            year, month, day = (a if a == b else None for a, b in pairs)
        else:
            raise ValueError
        result = date(
            NO_YEAR if year is None else year, 1 if month is None else month, 1 if day is None else day
        )
    except (ValueError, OverflowError):
        raise Unreadable(text) from None
    for part, value in [("month", month), ("day", day)][: {"year": 0, "quarter": 1, "month": 1}.get(unit, 2)]:
        if value is None:
            raise Unreadable(text, f"has no {part}")
    return result
