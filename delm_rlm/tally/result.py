"""A tally's result: a DataFrame of counts that also knows its status and its rows' labels."""

from typing import Any, ClassVar

import pandas as pd

from delm_rlm import values
from delm_rlm.core.board.entries import Basis, Status
from delm_rlm.errors import InputError
from delm_rlm.results import Answer
from delm_rlm.tally.counting import LABEL, ONCE, ROWS, STATE
from delm_rlm.tally.plan import Plan
from delm_rlm.toolkits.semantic.codebook import Codebook
from delm_rlm.toolkits.semantic.edits import by_move
from delm_rlm.toolkits.semantic.sway import contenders
from delm_rlm.toolkits.tables.evidence import Parsed

NO_VALUE = "(none)"
STATES = ("blank", "unsure", "refused")


def _summary(rows: list[tuple[Any, ...]], labels: list[str], tells_doubts: bool) -> dict[str, Any]:
    """Of (label, state, rows) tuples, which a sample follows with (low, high)."""
    summary: dict[str, Any] = {"rows": 0, "counts": dict.fromkeys(labels, 0), **dict.fromkeys(STATES, 0)}
    doubtful = dict.fromkeys(labels, 0)
    for label, state, size, *bounds in rows:
        summary["rows"] += size
        if state in STATES:
            summary[state] += size
        elif labels:
            summary["counts"][label] += size
            doubtful[label] += size * (state == "doubtful")
            if bounds:
                low, high = summary.setdefault("ranges", {}).get(label, (0, 0))
                summary["ranges"][label] = (low + bounds[0], high + bounds[1])
    if not labels or not tells_doubts:
        return summary | {"range": None, "close_call": None}
    movable, counts = sum(doubtful.values()) + summary["unsure"], summary["counts"]
    spans = {label: (sure := counts[label] - doubtful[label], sure + movable) for label in labels}
    return summary | {"range": spans, "close_call": len(contenders(counts, spans)) > 1}


class Tally(pd.DataFrame):
    """A row for each label or, with `by`, for each group. What is made from it is a plain DataFrame."""

    _metadata: ClassVar[list[str]] = [
        *("answer", "plan", "status", "run", "usage", "rows", "counts", "blank", "unsure", "refused"),
        *("unmatched", "groups", "row_labels", "ranges", "accuracy", "text", "repeats"),
        *("range", "close_call", "codebook", "moved", "examples", "suggested"),
    ]
    answer: Answer[Any]
    plan: Plan
    status: Status
    run: str
    usage: dict[str, Any]
    rows: int
    counts: dict[str, int]
    """By label or, without labels, by group. With `blank`, `unsure` and `refused`, they add up to `rows`."""
    blank: int
    unsure: int
    refused: int
    unmatched: int
    """Lines that the pattern did not match."""
    groups: list[dict[str, Any]]
    row_labels: "pd.Series[Any] | InputError | None"
    ranges: dict[str, tuple[int, int]] | None
    accuracy: float | None
    text: list[str]
    """The columns that were labelled."""
    repeats: int
    """How many more the groups add up to than `rows`, where a cell has several values to group by."""
    range: dict[str, tuple[int, int]] | None
    """How far doubtful rows could move each count."""
    close_call: bool | None
    """They could change which label has the most."""
    codebook: Codebook | None
    moved: pd.DataFrame | None
    """After an edit of the labels: the rows whose label has changed, with `text`, `was` and `now`."""
    examples: dict[str, list[str]] | None
    """From `themes`: some rows of each."""
    suggested: dict[str, str]
    """From `themes`, if `other` has grown: those that the codebook lacks."""

    @property
    def check(self) -> dict[str, Any] | None:
        """What the user's check of these rows shows."""
        return next(iter(self.answer.checks), None)

    @property
    def labels(self) -> "pd.Series[Any] | None":
        """Each selected row's label, on the input's index."""
        if isinstance(self.row_labels, InputError):
            raise self.row_labels
        return self.row_labels

    @staticmethod
    def of(answer: Answer[Any], plan: Plan, basis: Basis) -> "Tally":
        unmatched = sum(parsed.left_out for parsed in Parsed.totals(basis))
        width, titles = len(plan.by), [title for title, _, _ in plan.by]
        by_group: dict[tuple[Any, ...], list[tuple[Any, ...]]] = {}
        counted, tells_doubts = answer.best_effort, not basis.entries[-1].is_of_format_1
        for row in counted.drop(columns=ONCE, errors="ignore").itertuples(index=False, name=None):
            by_group.setdefault(tuple(values.plain(row[:width])), []).append(row[width:])
        groups = [
            {"by": dict(zip(titles, key, strict=True))} | _summary(rows, plan.order, tells_doubts)
            for key, rows in by_group.items()
        ]
        each_once = [row for rows in by_group.values() for row in rows]
        if ONCE in counted:
            each_once = list(counted[[LABEL, STATE, ONCE]].itertuples(index=False, name=None))
        whole = _summary(each_once, plan.order, tells_doubts)
        repeats = int(counted[ROWS].sum()) - whole["rows"]
        if not plan.order:
            named = [group for group in groups if None not in group["by"].values()]
            for group in named:
                name = " / ".join(map(str, group["by"].values())) or "all"
                whole["counts"][name] = whole["counts"].get(name, 0) + group["rows"]
            whole["blank"] = whole["rows"] + repeats - sum(whole["counts"].values())
        tally = Tally(_table(groups, whole, plan))
        about = {
            "answer": answer,
            "plan": plan,
            "status": answer.status,
            "run": answer.run,
            "usage": answer.usage,
        }
        about |= {
            "groups": groups if width else [],
            "unmatched": unmatched,
            "row_labels": None,
            "accuracy": None,
        }
        about |= {"text": plan.texts, "repeats": repeats, "moved": None, "examples": None, "suggested": {}}
        about |= {"codebook": plan.definition and Codebook.of(plan.definition, plan.order)}
        for name, value in (about | {"ranges": None} | whole).items():
            object.__setattr__(tally, name, value)  # a label may have the name of an attribute
        return tally

    def summary(self) -> dict[str, Any]:
        """What `tally --json` prints."""
        names = (
            "run",
            "status",
            "rows",
            "counts",
            *STATES,
            "unmatched",
            "groups",
            "ranges",
            "accuracy",
            "text",
            "repeats",
            "range",
            "close_call",
            "check",
            "usage",
        )
        about = {name: getattr(self.answer, name) for name in ("reason", "scope", "findings", "audits")}
        about |= {"moved": None if self.moved is None else by_move(self.moved)}
        if self.examples is not None and self.codebook:
            about |= {
                "labels": self.codebook.definition.terms,
                "examples": self.examples,
                "suggested": self.suggested,
            }
        return {name: getattr(self, name) for name in names} | about


def _table(groups: list[dict[str, Any]], whole: dict[str, Any], plan: Plan) -> pd.DataFrame:
    def cells(group: dict[str, Any]) -> dict[str, int]:
        others = {f"({state})": group[state] for state in STATES if whole[state]}
        return group["counts"] | others if plan.order else {"count": group["rows"]}

    if plan.by:
        keys = [[NO_VALUE if value is None else value for value in group["by"].values()] for group in groups]
        index = pd.DataFrame(keys, columns=[title for title, _, _ in plan.by], dtype=object)
        counts = pd.DataFrame(map(cells, groups), columns=list(cells(whole)))
        return counts.set_axis(index.set_index(list(index.columns)).index)
    if not plan.order:
        return pd.DataFrame({"count": [whole["rows"]]}, index=["all"])
    table = pd.Series(cells(whole), name="count").rename_axis("label").to_frame()
    if ranges := whole.get("ranges"):
        table = table.join(pd.DataFrame(ranges, index=["low", "high"], dtype="Int64").T)
    return table
