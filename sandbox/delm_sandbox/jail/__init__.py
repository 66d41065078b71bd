"""The boundary: what the operating system lets a kernel do."""

import os
import site
import socket
import sys
import sysconfig
import zoneinfo
from collections.abc import Sequence
from pathlib import Path

from delm_sandbox.errors import SandboxUnavailable
from delm_sandbox.limits import GIB

_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/dev/urandom")
MAX_OPEN_FILES = 256


def readable_paths() -> list[str]:
    """Python's libraries, time zones, and the own folder of each package that is imported by now."""
    roots = [sysconfig.get_path("stdlib"), f"{sys.base_prefix}/lib", *site.getsitepackages()]
    roots += [*_SYSTEM, *zoneinfo.TZPATH]
    inside = tuple(f"{root}/" for root in roots)
    for name, module in list(sys.modules.items()):
        if "." not in name and (spec := getattr(module, "__spec__", None)) and spec.has_location:
            places = spec.submodule_search_locations or [spec.origin]
            roots += [place for place in places if not place.startswith(inside)]
    return sorted({str(Path(root).resolve()) for root in roots if Path(root).exists()})


def limit_resources(memory_bytes: int, scratch_bytes: int) -> None:
    import resource  # Windows has none, and must still be able to import the package

    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: scratch_bytes}
    limits[resource.RLIMIT_NOFILE] = MAX_OPEN_FILES
    if sys.platform == "linux":
        pages = [
            int(count) * resource.getpagesize() for count in Path("/proc/self/statm").read_text().split()
        ]
        # The first gives a clean MemoryError. The second catches mappings that the first does not count.
        limits[resource.RLIMIT_DATA] = pages[5] + memory_bytes
        limits[resource.RLIMIT_AS] = pages[0] + memory_bytes + GIB
    for kind, limit in limits.items():
        hard = resource.getrlimit(kind)[1]
        limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        resource.setrlimit(kind, (limit, limit))


def enter(readable: Sequence[str], scratch: Path) -> None:
    """Jail this process for good, and prove it. On macOS it was started inside its jail."""
    if sys.platform == "linux":
        from delm_sandbox.jail import linux

        linux.confine(readable, scratch)
    for what, attempt in (("list files", lambda: os.listdir(scratch.parent)), ("use the network", _bind)):  # noqa: PTH208
        try:
            attempt()
        except PermissionError:
            continue
        raise SandboxUnavailable(f"a jailed process could still {what}")


def _bind() -> None:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
