"""Imported once by the kernels' template, so that no kernel has to import its toolkits' names."""

from importlib import import_module
from pathlib import Path

import_module("delm_rlm.toolkits.semantic.turning")  # and with it probes and lineage
for _kernel in sorted(Path(__file__).parent.glob("*/kernel.py")):
    import_module(f"{__package__}.{_kernel.parent.name}.kernel")
