"""Telling when a model goes back on what it has just written."""

import re

_TAKES_BACK = re.compile(
    r"\b(?:wait|oops|hmm+|hold on|sorry|my mistake|correction|corrected|revised|scratch that|retract\w*"
    r"|take (?:that|it) back|on (?:second thought|reflection)|(?:further|closer) (?:review|look|inspection)"
    r"|withdraw|wrong|incorrect|forgot|do not run)\b"
    r"|(?:^|[.!…])\W*(?:actually,|no[,.:]|(?:edit|update|fix|fixed|better):)",
    re.IGNORECASE | re.MULTILINE,
)
_DENIED = re.compile(
    r"\b(?:no|not|nothing|none|never|without)\b(?: +(?!wait)\w+){1,3}|n't(?: +\w+){1,2}", re.IGNORECASE
)


def affirmed(text: str) -> str:
    """The text without its denials, such as "nothing is wrong"."""
    return _DENIED.sub(lambda match: match[0] if match[0].lower().startswith("not run") else " ", text)


def takes_back(text: str) -> bool:
    return _TAKES_BACK.search(affirmed(text)) is not None
