"""The user's check of a run's labels. It needs only the store: no input, and no endpoint."""

from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from delm_rlm.core.board import Board, runs
from delm_rlm.core.board.entries import Basis
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.store import Store
from delm_rlm.errors import InputError
from delm_rlm.inputs import output
from delm_rlm.results import read_answers
from delm_rlm.tally.plan import Plan
from delm_rlm.tally.reading import groups_of, with_groups
from delm_rlm.tally.result import Tally
from delm_rlm.toolkits.semantic.checked import Checks, Drawn, run_that_drew
from delm_rlm.toolkits.semantic.evidence import scopes
from delm_rlm.toolkits.semantic.judgements import USER
from delm_rlm.toolkits.semantic.label_files import LabelFile, row_id
from delm_rlm.toolkits.semantic.labellers import corrections
from delm_rlm.toolkits.semantic.operators import picks_a_term
from delm_rlm.toolkits.semantic.stored_definitions import with_id
from delm_rlm.toolkits.semantic.texts import Row

MOST_ROWS = 100_000


@dataclass
class Checking:
    """One definition of one run."""

    checks: Checks
    tally: Tally | None

    @staticmethod
    def of(store: Store, run: str | None, definition: str = "", input: str | None = None) -> "Checking":
        """`definition` is the start of its id or name. Without `run`, the latest that has such labels."""
        recent = (each for each in runs.latest_first(store) if input in (None, each.input))
        whole = (each for each in recent if (each.request.plan or {}).get("only") is None)  # no trial
        for each in [runs.find(store, run)] if run else whole:
            found = _labelled_in(store, each, definition)
            if len(found) > 1:
                named = "; ".join(f"{c.checks.definition.name} ({', '.join(c.labels[:5])})" for c in found)
                raise InputError(
                    f"Run {each.id} has several sets of labels. Pick one with --definition: {named}."
                )
            if found:
                return found[0]
        where = f"run {run}" if run else f"the store at {store.folder}"
        raise InputError(f"There are no {'such ' * bool(definition)}labels to check in {where}.")

    @staticmethod
    def for_file(
        store: Store, run: str | None, definition: str, file: LabelFile, input: str | None = None
    ) -> "Checking":
        """The run that drew it, and the labels that it was written under, unless the user names others."""
        run = run or run_that_drew(store, file.definition, [row.key for row in file.rows() if row.is_blind])
        try:
            return Checking.of(store, run, definition or file.definition, input)
        except InputError:
            return Checking.of(store, run, definition, input)

    @property
    def run(self) -> StoredRun:
        return self.checks.board.run

    @property
    def labels(self) -> list[str]:
        return list(self.checks.definition.terms) if self.tally is None else self.tally.plan.order

    def draw(self, size: int) -> list[Drawn]:
        if not isinstance(size, int) or not 0 < size <= MOST_ROWS:
            raise InputError(f"--rows is a whole number from 1 to {MOST_ROWS:,}.")
        plan = self.tally.plan if self.tally is not None else None
        if plan and plan.neighbours and (plan.where or plan.sampled):
            raise InputError(
                "You need the same neighbours as the model had, and the store lacks those of this run. "
                "Check a tally with no --where or --tolerance."
            )
        return self.checks.draw(size)

    def sample(self, size: int, out: str | PathLike[str] | None) -> pd.DataFrame:
        """Blind: nothing in it tells of the model's labels."""
        if out is not None:
            output.check_target(out, self.run.request.paths)
            if Path(out).exists() and not _is_a_sample(out):
                raise InputError(
                    f"{out} is no sample, and is not written over. To test its labels, use --labelled."
                )
            corrections.protect_edits(Path(out), self.checks.board, "--labelled")
        rows = [
            (row_id(at, self.checks.definition, key, ""), before, text, after, "")
            for at, (key, text), before, after in self.draw(size)
        ]
        table = pd.DataFrame(rows, columns=["row_id", "before", "text", "after", "label"])
        table = table if any(table["before"] + table["after"]) else table.drop(columns=["before", "after"])
        if out is not None:
            output.write(table, out)
        return table

    def label(self, labelled: list[tuple[Row, str]], is_blind: bool = True) -> None:
        stored = self.checks.judgements.caught_up()
        new = [(row, (label, False)) for row, label in labelled if stored.by(USER, row[0]) != label]
        stored.add(USER, new)
        self.checks.note_labelled([key for (key, _), _ in labelled], is_blind)

    def take(self, file: LabelFile) -> dict[str, Any]:
        """The labels of a sample, or of any other rows of this run."""
        texts = dict(self._texts())
        rows = file.rows(self.checks.definition, texts.items(), self._columns)
        file.check_texts(rows, texts)
        if any(not (row.is_changed or row.is_corrected) for row in rows):
            raise InputError(
                "That file shows the model's labels, so it cannot test them. Pass it to --corrections, "
                "or draw rows to label with --sample."
            )
        labels = corrections.changes(rows, self.checks.definition, self.checks.judgements)
        if not (labelled := [((key, texts[key]), label) for key, label in labels.items() if key in texts]):
            raise InputError(
                f"That file has no label for any row of run {self.run.id}. Fill in its `label` column."
            )
        self.label(labelled, is_blind=all(row.is_blind for row in rows))
        if not (found := self.summary([key for (key, _), _ in labelled])):
            raise InputError(
                "Your labels are kept, but this model has labelled none of those rows, so they test nothing."
            )
        return found | {"ignored": file.size(self.checks.definition) - sum(row.key in texts for row in rows)}

    def correct(self, file: LabelFile) -> str:
        return corrections.apply(self.checks.board, self.checks.definition, file, self._texts, self._columns)

    @property
    def _columns(self) -> list[str]:
        return [] if self.tally is None else self.tally.text

    def _texts(self) -> list[Row]:
        return [row for _, row in self.checks.rows()]

    def summary(self, latest: list[bytes] | None = None) -> dict[str, Any] | None:
        groups = None if self.tally is None else groups_of(self.checks.board, self.tally)
        found = self.checks.summary(groups, latest or (), fewest=1)
        said = (
            self.tally.counts if self.tally is not None and self.tally.plan.sampled else self.checks.counts()
        )
        said = {label: said[label] for label in self.labels}
        return found and {"run": self.run.id, "model_counts": said} | with_groups(found, self.tally)


def _is_a_sample(path: str | PathLike[str]) -> bool:
    with suppress(InputError):
        file = LabelFile.read(Path(path))
        return file.prefix is not None and all(row.is_blind for row in file.rows())
    return False


def _labelled_in(store: Store, run: StoredRun, wanted: str) -> list[Checking]:
    board = Board(store, run)
    answers = [answer for answer in read_answers(board)[0] if answer.entry]
    bases = [board.context.basis(answer.entry) for answer in answers if answer.entry]
    whole, found = Basis([], [each for basis in bases for each in basis.evidence], 0), {}
    for scope in sorted(scopes(whole), key=lambda scope: scope.judged):
        is_wanted = scope.judged and scope.definition.startswith(wanted.removeprefix("labels_"))
        if is_wanted and (definition := with_id(store, scope.definition)) and picks_a_term(definition):
            plan = run.request.plan and Plan.from_spec(run.request.plan)
            tally = Tally.of(answers[0], plan, bases[0]) if plan else None
            found[definition.id] = Checking(Checks(board, definition, scope), tally)
    return list(found.values())
