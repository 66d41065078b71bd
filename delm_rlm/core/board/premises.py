"""What a stored result rests on, and the one rule for using it again: every premise must still be a fact.

| Premise   | Added when                                        | Its value |
|-----------|---------------------------------------------------|-----------|
| models    | a model's judgement, summary or reply was read    | their names in the store |
| tolerance | rows were sampled                                 | the setting |
| question  | it was written with one question in view          | its words |
| clock     | code read the clock                               | which start of which run |
| selection | a tally's filter chose rows                       | a hash of their positions |
| run       | nothing can make it again                         | the run |
| a tool's call | the tool was called                           | a hash of its result |
"""

import json
from collections.abc import Mapping
from functools import lru_cache

Premises = dict[str, str]

# Joined to a query's other conditions: a fresh run reads only what its own workspace wrote.
UNLESS_FRESH = "(NOT :fresh OR workspace = :workspace)"
HOLDS = f"holds(premises, :facts) AND {UNLESS_FRESH}"


def broken(premises: Mapping[str, str], facts: Mapping[str, str]) -> list[str]:
    """Facts that take work to find out may be left out, by a caller that looks at them later."""
    return [name for name, value in premises.items() if facts.get(name, value) != value]


@lru_cache(maxsize=1024)
def holds(premises: str, facts: str) -> bool:
    """The same rule in SQL, on JSON."""
    return not broken(json.loads(premises), json.loads(facts))
