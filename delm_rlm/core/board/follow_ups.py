"""Questions whose meaning depends on what was asked before them."""

import re
from collections.abc import Sequence

# To take a question for a follow-up in error costs a model turn, and only after other questions.
_FOLLOWS = re.compile(
    r"""^\W*(and|but|or|so|then|now|also|only|just|same|again|ok|okay|no|exclud\w+|without)\b
    | ^\W*((what|how)\ about|what\ if|y|pero|et|mais|und|aber|nur|e|ma|а|и)\b | ^\W*(那|では)
    | ^\W*(why|(for|in|by|per)(\ \w+){1,3})\W*$
    | ^\W*(how\ many\ (were|was|are)\ (in|for|from|left)\b)
    | ^(\d{4}|q\d|(jan|febr)uary|march|april|may|june|july|august|(sept|nov|dec)ember|october)\?$
    | ^\W*(\w+\ ){0,3}(it|they|them|their|those)\b
    | \b(instead|as\ well|too\W*$|the\ (rest|others|former|latter|same)\W*$|same\ (for|but|question|thing)\b)
    | \b(previous|last|earlier|above|that|your)\ (answer|question|result|figure|number|count|total|list|one)\b
    | \b(of|among|in|for|about|from|is|was|are|were|break|split|do|does|did)\ (that|this|these|those|them)
      (\W*$|\ (by|per|in|for|from|as|to|down|up|are|were|is|was|have|had|has|so|compare|mention)\b)""",
    re.IGNORECASE | re.VERBOSE,
)


def asked_before(question: str, earlier: Sequence[str]) -> list[str]:
    """What it may refer to: nothing, or the `earlier` questions from the last one that stands alone."""
    chain: list[str] = []
    for text in reversed(earlier) if _FOLLOWS.search(question) else ():
        if text != question and text not in chain:
            chain.append(text)
            if not _FOLLOWS.search(text):
                break
    return chain[::-1]
