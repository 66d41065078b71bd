"""A tally's result: a DataFrame of counts that also knows its status and its rows' labels."""

from typing import Any, ClassVar

import pandas as pd

from delm_rlm import values
from delm_rlm.core.board.entries import Basis, Status
from delm_rlm.errors import InputError
from delm_rlm.results import Answer
from delm_rlm.tally.counting import LABEL, ONCE, ROWS, STATE
from delm_rlm.tally.plan import Plan
from delm_rlm.toolkits.tables.evidence import Parsed

NO_VALUE = "(none)"
STATES = ("blank", "unsure", "refused")


def _summary(rows: list[tuple[Any, ...]], labels: list[str]) -> dict[str, Any]:
    """Of (label, state, rows) tuples, which a sample follows with (low, high)."""
    summary: dict[str, Any] = {"rows": 0, "counts": dict.fromkeys(labels, 0), **dict.fromkeys(STATES, 0)}
    for label, state, size, *bounds in rows:
        summary["rows"] += size
        if state in STATES:
            summary[state] += size
        elif labels:
            summary["counts"][label] += size
            if bounds:
                low, high = summary.setdefault("ranges", {}).get(label, (0, 0))
                summary["ranges"][label] = (low + bounds[0], high + bounds[1])
    return summary


class Tally(pd.DataFrame):
    """A row for each label or, with `by`, for each group. What is made from it is a plain DataFrame."""

    _metadata: ClassVar[list[str]] = [
        *("answer", "plan", "status", "run", "usage", "rows", "counts", "blank", "unsure", "refused"),
        *("unmatched", "groups", "row_labels", "ranges", "accuracy", "text", "repeats"),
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
        counted = answer.best_effort
        for row in counted.drop(columns=ONCE, errors="ignore").itertuples(index=False, name=None):
            by_group.setdefault(tuple(values.plain(row[:width])), []).append(row[width:])
        groups = [
            {"by": dict(zip(titles, key, strict=True))} | _summary(rows, plan.order)
            for key, rows in by_group.items()
        ]
        each_once = [row for rows in by_group.values() for row in rows]
        if ONCE in counted:
            each_once = list(counted[[LABEL, STATE, ONCE]].itertuples(index=False, name=None))
        whole = _summary(each_once, plan.order)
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
        about |= {"text": plan.texts, "repeats": repeats}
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
            "usage",
        )
        about = {name: getattr(self.answer, name) for name in ("reason", "scope", "audits")}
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
