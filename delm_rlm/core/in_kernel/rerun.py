"""Inside the kernel: an answer made again from the whole input, through every entry that it rests on.

The host's side is `core/gate/rerun.py`.
"""

from collections.abc import Callable
from types import CodeType
from typing import Any

import pandas as pd
from delm_sandbox import Message, guest

from delm_rlm import values
from delm_rlm.core.in_kernel import names
from delm_rlm.core.in_kernel.input import DATA
from delm_rlm.core.in_kernel.probes import digest_of

RERUN = "rerun"
Spec = dict[str, Any]
"""An entry's id, cells, proposal, rows, reads and joins."""


def report(found: Any, *tables: Any) -> None:
    guest.call("reported", Message({"found": found}, tables))


class Program:
    def __init__(self, entries: list[Spec], digest: str) -> None:
        """The answer is the last of the `entries`, and `digest` is that of its admitted value."""
        self._entries, self._digest = entries, digest
        self._made: dict[int, Message] = {}
        self.trail = ""
        """A hash of all that has run so far. On the same labels, the same trail has the same state."""

    def reproduces(self, value: Any) -> bool:
        return digest_of(value) == self._digest

    def value(
        self,
        index: Callable[[int, int], pd.Index] = lambda _, size: pd.RangeIndex(size),
        compiled: Callable[[str], CodeType | str] = str,
        helpers: dict[str, Any] | None = None,
    ) -> Any:
        """`index` gives each table's, from its number and size. Raises whatever the code raises."""
        self.trail = ""
        wholes = {name: table.whole for name, table in DATA.tables.items()}
        try:
            for number, table in enumerate(DATA.tables.values()):
                table.whole = table.whole.set_axis(index(number, len(table.whole)))
            for entry in self._entries:
                self._made[entry["id"]] = self._run(entry, compiled, helpers or {})
        finally:
            for name, whole in wholes.items():
                DATA.tables[name].whole = whole
        return values.decode(self._made[self._entries[-1]["id"]])

    def _run(
        self, entry: Spec, compiled: Callable[[str], CodeType | str], helpers: dict[str, Any]
    ) -> Message:
        reads = {name: self._made[number] for name, number in entry["reads"].items() if number in self._made}
        if entry["joins"]:
            return values.join(list(reads.values()))
        for table in DATA.tables.values():
            DATA.use(table, table.whole, None)
        DATA.select(entry["rows"])
        DATA.probe, names.shared.own = RERUN, reads
        namespace, proposed = {"__name__": "__main__"} | helpers, list[Message]()
        names.start_namespace(namespace)
        with names.diverted(proposed.append):
            for cell in entry["cells"]:
                names.begin_cell(namespace, any("context" in code for code in cell))
                for code in cell:
                    proposed.clear()
                    self.trail = values.digest(self.trail, entry["rows"], entry["reads"], code)
                    exec(compiled(code), namespace)  # it has been admitted, so the policy has passed it
        return proposed[entry["proposal"]]
