"""The core's code that runs inside a kernel. `core/calls.py` is the host's side."""

PROBED_ROWS = 2000
INPUT = ("rows", "tables", "context")
PROPOSERS = ("share", "answer", "note", "add_task")
NAMES = ("shared", "unfold", "deep_unfold", "give_up", *PROPOSERS)
SOURCES = (*INPUT, "deep_unfold")
ASIDES = ("print", "display", "note")
"""What is passed to these goes into no value."""
