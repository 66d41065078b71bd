"""A run as one self-contained HTML page, and a result as a fragment for a notebook."""

import base64
import hashlib
import sys
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from delm_rlm.core.cells import spoken
from delm_rlm.report import charts, wording
from delm_rlm.report.evidence import RowLists
from delm_rlm.report.reading import Report
from delm_rlm.report.timeline import Timeline

_TEMPLATES = Path(__file__).with_name("templates")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("delm_rlm.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"charts": charts, "wording": wording}
    environment.filters |= {"number": wording.number, "counted": wording.counted, "spoken": spoken}
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment


def fragment(name: str, *arguments: Any) -> str:
    """One of the macros in notebook.html."""
    return str(getattr(_environment().get_template("notebook.html").module, name)(*arguments))


def page(report: Report) -> str:
    folders = [report.store.folder.absolute(), Path(sys.prefix), Path(__file__).parents[2], Path.home()]
    hidden = {path: Path(path).name for path in report.run.request.paths}
    hidden |= {f"{folder}/": "…/" for folder in folders if folder != folder.parent}

    def private(text: str) -> str:
        """The page is for sending on, and errors and tracebacks name this machine's folders."""
        for path in sorted(hidden, key=len, reverse=True):
            text = text.replace(path, hidden[path])
        return text

    script = (_TEMPLATES / "page.js").read_text(encoding="utf-8")
    return (
        _environment()
        .get_template("page.html")
        .render(
            report=report,
            evidence=RowLists(report),
            timeline=Timeline(report.events),
            private=private,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
