"""A run as one self-contained HTML page, and a result as a fragment for a notebook."""

import base64
import hashlib
import sys
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from delm_rlm.core.cells import spoken
from delm_rlm.report import charts, digits, sheets, trust, wording
from delm_rlm.report.evidence import Evidence
from delm_rlm.report.own_columns import OwnColumns
from delm_rlm.report.reading import Report
from delm_rlm.report.row_lists import RowLists
from delm_rlm.report.timeline import Timeline
from delm_rlm.tally.result import Tally

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("corrections.js", "rows.js", "page.js")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("delm_rlm.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "charts": charts,
        "digits": digits,
        "sheets": sheets,
        "trust": trust,
        "wording": wording,
    }
    environment.filters |= {"number": wording.number, "counted": wording.counted, "spoken": spoken}
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment


def fragment(name: str, *arguments: Any) -> str:
    """One of the macros in notebook.html."""
    return str(getattr(_environment().get_template("notebook.html").module, name)(*arguments))


def _heading(tally: Tally) -> str:
    """A tally's question is made of its options, which a reader has not seen."""
    plan = tally.plan
    keys = [f"the label of {' and '.join(plan.texts)}"] * bool(plan.order)
    keys += [f"the {unit} of {name}" if unit else name for _, name, unit in plan.by]
    return "Rows" + f" by {' and '.join(keys)}" * bool(keys) + f", where {plan.where}" * bool(plan.where)


def page(report: Report, lists: RowLists | None = None) -> str:
    """`lists` then tells which columns the page holds."""
    lists = lists or RowLists(report.store, OwnColumns(report.store, report.run))
    folders = [report.store.folder.absolute(), Path(sys.prefix), Path(__file__).parents[2], Path.home()]
    hidden = {path: Path(path).name for path in report.run.request.paths}
    hidden |= {f"{folder}/": "…/" for folder in folders if folder != folder.parent}

    def private(text: str) -> str:
        """The page is for sending on, and errors and tracebacks name this machine's folders."""
        for path in sorted(hidden, key=len, reverse=True):
            text = text.replace(path, hidden[path])
        return text

    script = "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    return (
        _environment()
        .get_template("page.html")
        .render(
            report=report,
            headings=[each.question for each in report.answers]
            if report.tally is None
            else [_heading(report.tally)],
            evidence=Evidence(report, lists),
            timeline=Timeline(report.events),
            private=private,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
