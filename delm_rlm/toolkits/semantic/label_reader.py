"""Finding the one label in what a model said of a row. Whatever could mean two labels means none."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from delm_rlm.toolkits.semantic.definition import Reading

_LONGEST = 2000
_WRAPPING = " \t*_`'\".,“”‘’[]"
_WRAP = r"[\s*_`'\"“”‘’\[\]]{0,8}"
_KEY = r"(?:(?:the|best|correct|final|most \w+) ){0,3}(?:label|category|class|answer|topic|code|sentiment)"
_LEAD_IN = (
    rf"{_KEY}(?:{_WRAP}[:=]|[\w ']{{0,40}}? (?:is|would be):?)"
    r"|(?:this|the|it)(?: \w+)? (?:is|belongs to|falls under)"
    r"(?: (?:best )?(?:about|labell?ed(?: as)?|classified as|an?)|(?: the)?(?: label| category)):?"
)
_STRONG = r"->|=>|→|[:=|–—]|\s-+\s"
_AFTER = rf"$|{_STRONG}|[(\n#]|[.,;!](?:\s|$)|\s(?:because|since|as)\s"
_HEDGE = (
    r"actually|maybe|perhaps|possibly|probably|rather|instead|also|should be|could be|might be|i mean|wait"
)
_DOUBT_KEYS = ("doubt", "doubtful", "uncertain", "unsure", "ambiguous")


class LabelReader:
    def __init__(self, labels: Iterable[str], codes: Mapping[str, str]) -> None:
        names = {name.casefold(): name for name in labels}
        forms = ("{0}", "{0} {1}", "{0} ({1})", "{0} = {1}", "{0}: {1}")
        self._spellings = {
            form.format(code, name).casefold(): name for name, code in codes.items() for form in forms
        } | names
        self._names = names
        self._patterns: tuple[re.Pattern[str], ...] = ()

    def read(self, said: Any, row: str) -> Reading | None:
        """`row` is the text in question, which a model may repeat before or in place of its label."""
        if isinstance(said, dict):
            return self._read_object(said, row)
        if isinstance(said, list):
            return self._read_cells(said, row)
        text = str(said).casefold()
        return None if said is None else self._exact(text) or self._amid_words(text, row.casefold())

    def _exact(self, text: str) -> Reading | None:
        marked = text.rstrip(_WRAPPING).removesuffix("?").rstrip()
        for spelling, doubtful in ((text, False), (marked, True)):
            if label := self._spellings.get(spelling) or self._spellings.get(spelling.strip(_WRAPPING)):
                return label, doubtful
        return None

    def _read_object(self, said: dict[str, Any], row: str) -> Reading | None:
        named = [value for key, value in said.items() if re.fullmatch(f"{_KEY}s?", key.casefold())]
        found = self._read_cells(named or list(said.values()), row)
        doubts = [
            str(value).casefold() for key, value in said.items() if key.casefold() in (*_DOUBT_KEYS, "?")
        ]
        return found and (found[0], found[1] or any(doubt in ("true", "yes", "?") for doubt in doubts))

    def _read_cells(self, cells: list[Any], row: str) -> Reading | None:
        """A cell that is a label and no more outweighs one that only starts like one."""
        cells = [cell for cell in cells if len(cells) == 1 or str(cell).casefold() != row.casefold()]
        found = [each for cell in cells if (each := self._exact(str(cell).casefold())) and cell is not None]
        found = found or [each for cell in cells if (each := self.read(cell, row))]
        if len({label for label, _ in found}) != 1:
            return None
        return found[0][0], "?" in cells or any(doubtful for _, doubtful in found)

    def _amid_words(self, text: str, row: str) -> Reading | None:
        if len(text) > _LONGEST + len(row) or text.strip(f"{_WRAPPING}…") in row:
            return None
        first, last, rival = self._patterns or self._compile()
        if (echo := text.lstrip(_WRAPPING)).startswith(row) and row and not self._exact(row):
            rest = echo[len(row) :]
            if not rest[:1].isalnum():
                text = re.sub(rf"^[\s.,*\"”']*?(?:{_STRONG}|\()", "", rest).removesuffix(")")
        text = text[:_LONGEST] if len(text) <= _LONGEST else ""
        if not (match := first.match(text) or last.search(text)):
            return None
        label = self._spellings[match[1]]
        others = text[: match.start(1)] + " , " + text[match.end(1) :]
        if any(self._spellings[each[1] or each[2]] != label for each in rival.finditer(others)):
            return None
        return label, bool(match[2])

    def _compile(self) -> tuple[re.Pattern[str], ...]:
        """A label before its reason; one after a reason or the row; one that stands as a second choice."""
        spelled, named = (
            "|".join(map(re.escape, sorted(each, key=len, reverse=True)))
            for each in (self._spellings, self._names)
        )
        chosen = rf"{_WRAP}({spelled})[*_`'\"”’\]]{{0,4}}( ?\?| ?\(\?\))?{_WRAP}?"
        apart = rf"(?:^|{_STRONG}|[(\n,;]|\.\s){_WRAP}(?:(?:or|and|/|no|{_LEAD_IN})[ ,]*)?{_WRAP}"
        self._patterns = (
            re.compile(rf"{_WRAP}(?:-\s)?{_WRAP}(?:{_LEAD_IN})?{chosen}(?:{_AFTER})"),
            re.compile(rf"(?:{_STRONG}){chosen}\.?$"),
            re.compile(
                rf"{apart}({spelled}){_WRAP}(?:$|[),;?|\n]|\.(?:\s|$)|{_STRONG})"
                rf"|\b(?:{_HEDGE})\W+(?:(?!not\b)\w+\W+){{0,3}}({named})(?!\w)"
            ),
        )
        return self._patterns
