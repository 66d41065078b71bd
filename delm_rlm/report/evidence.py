"""All that stands behind one answer on the page: its rows, its figures, and the link from each number."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from delm_rlm.report import sheets, traits
from delm_rlm.report.charts import group_name
from delm_rlm.report.figures import Figure, lines_of_the_input
from delm_rlm.report.labelled import Labelled
from delm_rlm.report.reading import Report
from delm_rlm.report.row_lists import Facet, RowList, RowLists
from delm_rlm.report.sheets import Item, Sheet
from delm_rlm.report.tracing import Trace, Tracer
from delm_rlm.results import Answer
from delm_rlm.tally.reading import places_of
from delm_rlm.tally.recording import rows_of
from delm_rlm.tally.result import Tally
from delm_rlm.toolkits.semantic.evidence import scopes
from delm_rlm.toolkits.semantic.stored_definitions import with_id

MOST_FIGURES, MOST_ROWS_IN_SUBSETS = 12, 1_500_000


@dataclass(eq=False)
class Browser:
    """One answer's list of rows, with the subsets that its numbers open."""

    number: int
    rows: RowList
    subsets: dict[tuple[str, str, bytes], dict[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Link:
    browser: int
    subset: int
    trace: Trace
    checked: tuple[int, ...] | None = None
    """If it is the count of a label: as the user's check corrects it, with its 95% interval."""


@dataclass
class Behind:
    sheet: Sheet | None = None
    browsers: list[Browser] = field(default_factory=list)
    links: dict[Item, Link] = field(default_factory=dict)
    untraced: list[Item] = field(default_factory=list)
    figures: list[tuple[Figure, Sheet]] = field(default_factory=list)
    more_figures: int = 0
    reasons: list[str] = field(default_factory=list)
    """Why it was these rows that were labelled."""


class Evidence:
    def __init__(self, report: Report, lists: RowLists) -> None:
        self._report, self.lists, self._room = report, lists, MOST_ROWS_IN_SUBSETS
        self._browsers: list[Browser] = []
        self.behind = [self._behind(answer) for answer in report.answers]
        browsers = [
            {"list": each.rows.number, "subsets": [*each.subsets.values()]} for each in self._browsers
        ]
        self.data = lists.data() | {"run": report.run.id, "browsers": browsers}

    def _behind(self, answer: Answer[Any]) -> Behind:
        if not answer.entry:
            return Behind()
        report, tally = self._report, self._report.tally
        judged = scopes(report.board.context.basis(answer.entry))
        frame = None if tally is None or tally.plan.sampled else rows_of(report.board, answer.entry)
        if frame is not None:
            judged = [replace(scope, rows=frame.index.to_numpy()) for scope in judged[:1]]
        labellings = [
            Labelled.read(report, scope, definition)
            for scope in judged
            if (definition := with_id(report.store, scope.definition))
        ]
        behind = Behind(reasons=list(dict.fromkeys(filter(None, map(self._reason, labellings)))))
        if tally is None:
            self._trace(answer, labellings, behind)
        elif frame is None:
            behind.browsers = list(self._browsers_of(labellings, []).values())
        else:
            rows = self.lists.of("", frame.index.to_numpy(), labellings, _facets(tally, frame))
            behind.browsers = [self._browser(rows)]
        return behind

    def _browser(self, rows: RowList) -> Browser:
        self._browsers.append(Browser(len(self._browsers), rows))
        return self._browsers[-1]

    def _browsers_of(self, labellings: list[Labelled], figures: list[Figure]) -> dict[Any, Browser]:
        """One for each table, and one for each labelling whose rows are not known."""
        parts, found = defaultdict[str, list[np.ndarray]](list), dict[Any, Browser]()
        located = [each for each in labellings if each.is_located]
        for name, rows in [(e.scope.table_name, e.scope.rows) for e in located] + [
            (each.table_name, each.rows) for each in figures
        ]:
            parts[name].append(rows)
        for name, some in parts.items():
            own = [each for each in located if each.scope.table_name == name]
            subsets = [cell.rows for each in figures if each.table_name == name for cell in each.cells]
            listed = self.lists.of(name, np.unique(np.concatenate(some)), own, subsets=subsets)
            found[name] = self._browser(listed)
        for each in labellings:
            if not each.is_located:
                found[each] = self._browser(self.lists.of("", np.arange(-len(each.codes), 0), [each]))
        return found

    def _trace(self, answer: Answer[Any], labellings: list[Labelled], behind: Behind) -> None:
        assert answer.entry
        figures = self._figures(answer, labellings)
        lines = lines_of_the_input(answer.best_effort, self.lists.columns)
        browsers = self._browsers_of(labellings, figures + lines)
        behind.browsers, behind.sheet = list(browsers.values()), sheets.of(answer.best_effort)
        counts, homes = [], {each: browsers[each.table_name] for each in figures + lines}
        for each in labellings:
            if each.is_labels and not each.scope.sampled:
                browser = browsers[each.scope.table_name if each.is_located else each]
                counts.append(each.figure(browser.rows.rows[browser.rows.places_of(each)]))
                homes[counts[-1]] = browser

        def link(item: Item, trace: Trace) -> None:
            browser = homes[trace.figure]
            if len(trace.rows) and (subset := self._subset(browser, trace)) is not None:
                behind.links[item] = Link(
                    browser.number, subset, trace, _checked(answer, labellings, item, trace)
                )

        request = self._report.run.request
        tracer = Tracer([*counts, *figures], answer.entry.cells, [*request.tables.values()] or [request.rows])
        for item, trace in tracer.traces(behind.sheet.items).items():
            link(item, trace)
        for item in behind.sheet.items if lines else []:
            if item.is_number and item not in behind.links and isinstance(item.path[0], int):
                link(item, Trace.to(lines[0].cells[item.path[0]]))
        if (answer.entry.cells or answer.entry.joins) and not answer.quotes and not request.plan:
            behind.untraced = [
                i for i in behind.sheet.items if i.is_number and i.value and i not in behind.links
            ]
        listed = [each for each in figures if not any(map(self.lists.columns.is_withheld, each.names))]
        for figure in reversed(listed[-MOST_FIGURES:]):
            sheet, cells = figure.sheet()
            behind.figures.insert(0, (figure, sheet))
            for item, cell in cells.items():
                link(item, Trace.to(cell))
        behind.more_figures = len(figures) - len(behind.figures)

    def _figures(self, answer: Answer[Any], labellings: list[Labelled]) -> list[Figure]:
        """One that was computed twice stands once."""
        found = {}
        for each in answer.figures:
            parts = each.keys, each.values, each.rows, each.cells
            figure = Figure.of(each.code, each.names, each.table_name, *parts)
            own = [labelled for labelled in labellings if labelled.scope.table_name == each.table_name]
            labels = list(filter(None, (labelled.label_of(figure.rows) for labelled in own)))
            trait, is_exact = traits.described(self.lists.columns.table(each.table_name), figure.rows)
            figure.subject += (
                f" of {each.table_name}" * bool(each.table_name)
                + f" labelled {' and '.join(labels)}" * bool(labels)
                + f" with {trait}" * bool(trait and (is_exact or labels))
            )
            found[each.code, str(each.values), each.rows.tobytes()] = figure
        return [figure for figure in found.values() if figure.cells]

    def _subset(self, browser: Browser, trace: Trace) -> int | None:
        key = trace.title, trace.how, trace.rows.tobytes()
        if key not in browser.subsets:
            held = browser.rows.held
            rows = np.unique(trace.rows)
            places = np.searchsorted(held, rows[rows <= held[-1]]) if len(held) else held
            places = places[held[places] == rows[: len(places)]]
            if len(places) > self._room:
                return None
            self._room -= len(places)
            browser.subsets[key] = {
                "number": len(browser.subsets),
                "title": trace.title,
                "how": trace.how,
                "size": len(rows),
                "places": places.tolist(),
            }
        return int(browser.subsets[key]["number"])

    def _reason(self, labelled: Labelled) -> str:
        scope, request = labelled.scope, self._report.run.request
        size, chosen = request.tables.get(scope.table_name, request.rows), len(scope.rows)
        if not labelled.is_located or not 0 < chosen < size or (request.plan or {}).get("pattern"):
            return ""
        why = "they were drawn at random"
        if not scope.sampled:
            trait, is_exact = traits.described(self.lists.columns.table(scope.table_name), scope.rows)
            picked = "the filter" if request.plan else "the answer's code"
            why = f"{picked} picked them" + f", and all have {trait}" * bool(trait)
            if is_exact:
                why = f"they are the {chosen:,} with {trait}"
            elif scope.rows.max() == chosen - 1:
                why = f"they are the first {chosen:,} of the input"
        return f"Why those rows: {why}. The other {size - chosen:,} were not labelled for this answer."


def _checked(
    answer: Answer[Any], labellings: list[Labelled], item: Item, trace: Trace
) -> tuple[int, ...] | None:
    for each, check in product(
        labellings, answer.checks if item.value == len(trace.rows) and not trace.how else ()
    ):
        label = (
            each.label_of(trace.rows)
            if check["counts"] and check["definition"] == each.definition.name
            else ""
        )
        if label and each.bars[each.names.index(label)].size == item.value and label in check["counts"]:
            return tuple(check["counts"][label].values())
    return None


def _facets(tally: Tally, frame: pd.DataFrame) -> list[Facet]:
    facets = []
    if tally.groups:
        names = [group_name(group["by"].values()) for group in tally.groups]
        title = " / ".join(unit or title for title, _, unit in tally.plan.by)
        columns = [column for _, column, _ in tally.plan.by]
        places = places_of(tally, frame)
        places = places.groupby(level=0, sort=False).agg(tuple) if tally.repeats else places
        facets.append(Facet("group", title, names, places.to_numpy(), columns))
    if tally.moved is not None and len(tally.moved):
        codes, labels = pd.factorize(tally.moved["was"].astype(object).reindex(frame.index))
        facets.append(Facet("was", "earlier label", [f"was {label}" for label in labels], codes))
    return facets
