"""Inside the kernel: asking for an outline, and unfolding one."""

from typing import Any

from delm_sandbox import Message, guest

from delm_rlm.core.in_kernel import names


def summarise() -> None:
    guest.call("summarise", Message({}))


def unfold(id: str, part: int = 1) -> Any:
    return names.unfold(id) if id in names.shared else _from_outline(id, part, raw=False)


def deep_unfold(id: str, part: int = 1) -> str:
    return names.deep_unfold(id) if id in names.shared else _from_outline(id, part, raw=True)


def _from_outline(name: str, part: int, raw: bool) -> str:
    return str(guest.call("unfold", Message({"name": name, "part": part, "raw": raw})).data)
