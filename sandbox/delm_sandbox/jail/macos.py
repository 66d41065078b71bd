"""macOS: a kernel is started inside `sandbox-exec`. This has not been run on a Mac."""

import sys
from collections.abc import Sequence
from pathlib import Path

from delm_sandbox.errors import SandboxUnavailable

_PROGRAM = "/usr/bin/sandbox-exec"
# Pythons from Homebrew, MacPorts and pyenv link to OpenSSL, xz and so on in these folders, which also hold
# settings and databases. So the rule for them opens libraries alone.
_PROFILE = r"""
(version 1)
(deny default)
(allow file-read-metadata)
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
    (sysctl-name-prefix "kern.os") (sysctl-name "kern.hostname" "kern.version" "kern.usrstack64"))
(allow signal (target self))
(allow process-exec (subpath (param "PYTHON")) (literal (param "LAUNCHER")))
(allow file-read* file-map-executable (literal "/") (subpath "/System/Library") (subpath (param "PYTHON"))
    (subpath "/System/Volumes/Preboot/Cryptexes") (literal (param "VENV")) {readable})
(allow file-read* file-map-executable
    (regex #"^/(opt/homebrew|opt/local|usr/local)/(Cellar|opt|lib|libexec)/.+\.dylib$"))
(allow file-read* file-write-data (literal "/dev/null") (subpath (param "SCRATCH")))
(allow file-write-create (require-all (subpath (param "SCRATCH")) (vnode-type REGULAR-FILE)))
"""


def wrap(command: Sequence[str], readable: Sequence[str], scratch: Path) -> list[str]:
    """`command`, jailed. Paths go in as parameters, so none is read as part of the profile."""
    if not Path(_PROGRAM).exists():
        raise SandboxUnavailable(f"{_PROGRAM} is missing")
    folders = {f"READ{index}": path for index, path in enumerate(readable)}
    listed = {f"LIST{index}": path for index, path in enumerate(sys.path)}  # imports need the names in these
    rules = [f'(subpath (param "{name}"))' for name in folders]
    rules += [f'(literal (param "{name}"))' for name in listed]
    profile = _PROFILE.format(readable=" ".join(rules))
    places = {
        **folders,
        **listed,
        "PYTHON": sys.base_prefix,
        "LAUNCHER": sys.executable,
        "VENV": f"{sys.prefix}/pyvenv.cfg",
        "SCRATCH": str(scratch),
    }
    parameters = [f"-D{name}={Path(path).resolve()}" for name, path in places.items()]
    return [_PROGRAM, "-p", profile, *parameters, *command]
