"""The labels that one definition gave to an answer's rows, read from the store."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from delm_rlm.report.charts import Bar
from delm_rlm.report.figures import Figure
from delm_rlm.report.reading import Report
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.evidence import BLANK, REFUSED, Scope
from delm_rlm.toolkits.semantic.judgements import USER, by_id
from delm_rlm.toolkits.semantic.operators import picks_a_term


@dataclass(frozen=True, eq=False)
class Labelled:
    scope: Scope
    definition: Definition
    names: list[str]
    """The labels in the user's order, then such states as (blank)."""
    codes: np.ndarray
    """For each of the scope's rows, its place in `names`."""
    marks: np.ndarray
    """1 if the model was in doubt, and 2 if the label is the user's."""

    @staticmethod
    def read(report: Report, scope: Scope, definition: Definition) -> "Labelled":
        is_labels = picks_a_term(definition)
        distinct, position = np.unique(scope.judgements.astype(np.int64), return_inverse=True)
        read = {BLANK: ("(blank)", 0), REFUSED: ("(refused)", 0)}
        for row in by_id(report.store, distinct):
            unsure = row["doubt"] and report.run.settings.local
            label = "(unsure)" if unsure else row["value"] if is_labels else "extracted"
            read[row["id"]] = label, 2 if row["model"] == USER else int(bool(row["doubt"]))
        described = [read.get(number, ("(missing from the store)", 0)) for number in distinct.tolist()]
        terms = (
            (report.tally.plan.order if report.tally is not None else definition.terms) if is_labels else []
        )
        names = list(dict.fromkeys([*terms, *(label for label, _ in described)]))
        places = {name: place for place, name in enumerate(names)}
        codes = np.array([places[label] for label, _ in described], int)
        marks = np.array([mark for _, mark in described], int)
        return Labelled(scope, definition, names, codes[position], marks[position])

    @property
    def is_labels(self) -> bool:
        return picks_a_term(self.definition)

    @property
    def is_located(self) -> bool:
        return bool((self.scope.rows >= 0).all())

    @cached_property
    def bars(self) -> list[Bar]:
        sizes = np.bincount(self.codes, minlength=len(self.names)).tolist()
        return [Bar(name, size) for name, size in zip(self.names, sizes, strict=True)]

    def figure(self, rows: np.ndarray) -> Figure:
        """Its counts, with its rows under these numbers."""
        keys, sizes = [[name] for name in self.names], [bar.size for bar in self.bars]
        return Figure.of("", ["label"], self.scope.table_name, keys, sizes, rows, self.codes)

    def label_of(self, rows: np.ndarray) -> str:
        """The one label that all these rows have, if there is one."""
        codes = self.codes[np.isin(self.scope.rows, rows)]
        is_one = self.is_labels and len(codes) == len(rows) > 0 and (codes == codes[0]).all()
        return self.names[codes[0]] if is_one else ""
