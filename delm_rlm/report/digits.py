"""Numbers and long texts, shortened for a reader."""

import math
import re
from collections.abc import Iterable

_LAST_NUMBER = re.compile(r"[-+]?\d[\d,.]{0,40}$")


def places(numbers: Iterable[float]) -> int:
    """The decimals for a column: two, or three digits of the smallest, and no zeros that all end in."""
    broken = [abs(number) for number in numbers if number != round(number)]
    most = min(6, max(2, 2 - math.floor(math.log10(min(broken))))) if broken else 0
    return next(n for n in range(most + 1) if all(round(each, n) == round(each, most) for each in broken))


def written(number: float, decimals: int | None = None) -> str:
    decimals = places([number]) if decimals is None else decimals
    if isinstance(number, int) and not decimals:
        return f"{number:,}"
    is_extreme = number and not 10**-4 <= abs(number) < 10**15
    return f"{number:.3g}" if is_extreme else f"{number:,.{decimals}f}"


def cut(text: str, limit: int) -> str:
    """Never inside a number, which would then read as another."""
    if len(text) <= limit:
        return text
    is_in_number = re.match(r"[,.]?\d", text[limit : limit + 2])
    last = _LAST_NUMBER.search(text, max(0, limit - 42), limit) if is_in_number else None
    return text[: last.start() if last else limit] + "…"
