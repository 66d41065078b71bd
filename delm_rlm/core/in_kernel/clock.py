"""Inside the kernel: notices when code reads the clock, by whatever route."""

import ctypes
import datetime
import gc
import re
import sys
import time
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

# Each reads the clock when it is given no more than this many arguments.
_OF_TIME = {"time": 0, "time_ns": 0, "clock_gettime": 1, "clock_gettime_ns": 1, "strftime": 1}
_OF_TIME |= dict.fromkeys(["localtime", "gmtime", "ctime", "asctime"], 0)
_WORDS_OF_NUMPY = re.compile(r"""["'](now|today)["']""", re.IGNORECASE)  # it asks the C library itself
_readings = 0


def _noticing(read: Callable[..., Any], most_arguments: int) -> Callable[..., Any]:
    @wraps(read)
    def noticed(*args: Any, **kwargs: Any) -> Any:
        global _readings
        # To guess a column's format, pandas looks at the date, and makes no use of it.
        is_idle = sys._getframe(1).f_code.co_name == "_guess_datetime_format_for_array"
        _readings += sum(each is not None for each in args) <= most_arguments and not is_idle
        return read(*args, **kwargs)

    return noticed


@cache
def _watch() -> None:
    for name, most_arguments in _OF_TIME.items():
        setattr(time, name, _noticing(getattr(time, name), most_arguments))
    # pandas' compiled code calls the built-in class, so a subclass would not do.
    (methods,) = gc.get_referents(vars(datetime.datetime))
    for name in ("now", "utcnow"):
        methods[name] = classmethod(_noticing(methods[name], 2))
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime.datetime))


def readings() -> int:
    """How many there have been. The count starts with the first call."""
    _watch()
    return _readings


def is_named_in(code: str) -> bool:
    return bool(_WORDS_OF_NUMPY.search(code))
