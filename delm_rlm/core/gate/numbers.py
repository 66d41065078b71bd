"""Numbers as they stand in text."""

import re
from collections.abc import Iterator

_ANY = re.compile(r"\d+(?:\.\d+)?(?:e[+-]?\d{1,3})?")
_GROUPED = r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?"
# Not part of a word, a date or a version, unless in a script without spaces.
_ALONE = re.compile(
    rf"(?<![A-Za-z_\d.])(?<!\d[-/:])(?<![A-Za-z]-)(?>{_GROUPED}|\d+(?:\.\d+)?)(?![A-Za-z_]|[-/:.]\d)"
)


def stated(text: str) -> Iterator[str]:
    """The figures that a text states."""
    return (match[0].replace(",", "") for match in _ALONE.finditer(text))


def present(text: str) -> set[float]:
    """Every number that a text could be said to contain."""
    return {float(number.replace(",", "")) for number in [*_ANY.findall(text), *re.findall(_GROUPED, text)]}
