"""Finding the one label in what a model said of a row. Whatever could mean two labels means none."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from delm_rlm.toolkits.semantic.definition import Reading

_LONGEST = 2000
_WRAPPING = " \t*_`'\".,“”‘’[]{}"
_WRAP = r"[\s*_`'\"“”‘’\[\]{}]{0,8}"
_DECORATION = re.compile(r"</?\w+>|[\u2600-\u27bf\U0001f300-\U0001faff\ufe0f]")
_KEY = (
    r"(?:(?:the|best|correct|final|most \w+) ){0,3}"
    r"(?:label|category|class|classification|prediction|answer|topic|code|sentiment)"
)
_LEAD_IN = (
    rf"{_KEY}(?:{_WRAP}[:=]|[\w ']{{0,40}}? (?:is|would be):?)|is "
    r"|(?:this|the|it)(?: \w+)? (?:is|belongs to|falls under)"
    r"(?: (?:best )?(?:about|labell?ed(?: as)?|classified as|an?)|(?: the)?(?: label| category)):?"
)
_STRONG = r"->|=>|→|[:=|–—\n]|\s-+\s"
_AFTER = rf"$|{_STRONG}|[(#]|[.,;!](?:[\s\"]|$)|\s(?:because|since|as|stars?)\b"
_DENIAL = re.compile(
    r"(?:\b(?:not|no|neither|nor|any|than|out of|confidence)|n't)(?:\s+(?:an?|about|really))*[\s*`'\":]+$"
)
# In a reason with none of these, a label's name before a noun is only a word: "the billing page crashes".
_WEIGHS_LABELS = re.compile(
    r"\b(?:but|though|however|or|rather|instead|maybe|perhaps|possibly|also|actually|really|label\w*|category"
    r"|fits?|better|best|right|should|could|might|would|final|changed?|only|applies|applicable"
    r"|wait|correct\w*)\b|->|→|\?"
)
_DOUBT_KEYS = ("doubt", "doubtful", "uncertain", "unsure", "ambiguous", "?")
_REASON_KEYS = ("reason", "reasoning", "explanation", "why", "rationale", "confidence")


class LabelReader:
    def __init__(self, labels: Iterable[str], codes: Mapping[str, str]) -> None:
        self._names = {name.casefold(): name for name in labels}
        forms = ("{0}", "{0} {1}", "{0} ({1})", "{0} = {1}", "{0}: {1}")
        self._spellings = {
            form.format(code, name).casefold(): name for name, code in codes.items() for form in forms
        } | self._names

    def read(self, said: Any, row: str) -> Reading | None:
        """`row` is the text in question, which a model may repeat before or in place of its label."""
        if isinstance(said, dict):
            return self._read_object({key.casefold(): value for key, value in said.items()}, row)
        if isinstance(said, list):
            return self._read_cells(
                [str(cell).casefold() for cell in said if cell is not None], row.casefold()
            )
        text = str(said).casefold()
        return None if said is None else self._exact(text) or self._amid_words(text, row.casefold())

    def _exact(self, text: str) -> Reading | None:
        marked = text.rstrip(_WRAPPING).removesuffix("?").rstrip()
        for spelling, doubtful in ((text, False), (marked, True)):
            if label := self._spellings.get(spelling) or self._spellings.get(spelling.strip(_WRAPPING)):
                return label, doubtful
        return None

    def _read_object(self, said: dict[str, Any], row: str) -> Reading | None:
        named = [value for key, value in said.items() if re.fullmatch(f"{_KEY}s?", key)]
        cells = named or [value for key, value in said.items() if key not in (*_DOUBT_KEYS, *_REASON_KEYS)]
        found = self.read(cells, row)
        doubts = (str(said.get(key)).casefold() for key in _DOUBT_KEYS)
        return found and (found[0], found[1] or any(doubt in ("true", "yes", "?") for doubt in doubts))

    def _read_cells(self, cells: list[str], row: str) -> Reading | None:
        cells = [cell for cell in cells if len(cells) == 1 or self._exact(cell) or not _repeats(cell, row)]
        readings = [self.read(cell, row) for cell in cells]
        found = [reading for reading in readings if reading]
        named = {
            label
            for cell, read in zip(cells, readings, strict=True)
            if not read
            for label in self._named(cell)
        }
        if not found or len(named | {label for label, _ in found}) > 1:
            return None
        return found[0][0], "?" in cells or any(doubtful for _, doubtful in found)

    def _amid_words(self, text: str, row: str) -> Reading | None:
        text, (first, last, _) = _DECORATION.sub("", text).strip(), self._patterns
        if len(text) > _LONGEST + len(row) or _repeats(text, row):
            return None
        echo = text.lstrip(_WRAPPING)
        if is_echoed := echo.startswith(row) and not echo[len(row) :][:1].isalnum() and not self._exact(row):
            text = re.sub(rf"^[\s.,*\"”']*?(?:{_STRONG}|\()", "", echo[len(row) :]).removesuffix(")")
        if len(text) > _LONGEST or not (match := first.match(text) or last.search(text)):
            return None
        before, after, label = text[: match.start(1)], text[match.end(1) :], self._spellings[match[1]]
        is_plain_reason = match.re is first and not _WEIGHS_LABELS.search(after)
        is_denied = _DENIAL.search(before) or re.fullmatch(r"\W*(?:no|not|false)\W*", after)
        if is_denied or self._named(f"{before} , {after}", is_plain_reason) - {label}:
            return None
        # A row that names a label, and is repeated loosely, would seem to have got that label.
        words = re.findall(r"\w+", f"{before} {after}")
        is_loose_echo = len(words) > 1 and 2 * len(set(words) & set(re.findall(r"\w+", row))) >= len(
            set(words)
        )
        return (
            None if is_loose_echo and not is_echoed and label in self._named(row) else (label, bool(match[2]))
        )

    def _named(self, text: str, is_plain_reason: bool = False) -> set[str]:
        """The labels that a text names, and does not deny."""
        mentions = list(self._patterns[2].finditer(text[:_LONGEST]))
        if is_plain_reason:
            mentions = [m for m in mentions if not re.match(r" (?!is\b|was\b)\w", text[m.end() :])]
        affirmed = (m for m in mentions if not _DENIAL.search(text[max(0, m.start() - 30) : m.start()]))
        return {self._spellings[mention[1] or mention[2]] for mention in affirmed}

    @cached_property
    def _patterns(self) -> tuple[re.Pattern[str], ...]:
        """A label before its reason; one after it; and any mention (of a code, only if it stands alone)."""
        spelled, named = (
            "|".join(map(re.escape, sorted(each, key=len, reverse=True)))
            for each in (self._spellings, self._names)
        )
        chosen = rf"{_WRAP}({spelled})[*_`'\"”’\]]{{0,4}}( ?\?| ?\(\?\))?{_WRAP}?"
        return (
            re.compile(rf"{_WRAP}(?:-\s|->|→)?{_WRAP}(?:{_LEAD_IN})?{chosen}(?:{_AFTER})"),
            re.compile(rf"(?:{_STRONG}){chosen}\.?$"),
            re.compile(
                rf"(?<![\w+#-])({named})(?![\w+#])"
                rf"|(?:[(,;:>/]|\bor|\s-)\s*({spelled})(?=\s*(?:$|[),;?]))"
            ),
        )


def _repeats(text: str, row: str) -> bool:
    """Whether it is the row, or a part of it, and no more."""
    return text.strip(f"{_WRAPPING}…") in row
