"""What the user says of labels along with a question: codebooks, examples and corrections."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from delm_rlm.core.board import Board
from delm_rlm.core.board.entries import Entry
from delm_rlm.core.board.store import Store
from delm_rlm.core.run import Run
from delm_rlm.errors import InputError
from delm_rlm.inputs import Source
from delm_rlm.inputs.model import TEXT
from delm_rlm.toolkits.semantic import edits, versions
from delm_rlm.toolkits.semantic.codebook import Codebook, Given, opened
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.evidence import Judged
from delm_rlm.toolkits.semantic.judgements import Judgements
from delm_rlm.toolkits.semantic.label_files import LabelFile
from delm_rlm.toolkits.semantic.labellers import corrections as correcting
from delm_rlm.toolkits.semantic.stored_definitions import store_definition, stored_definitions, with_id
from delm_rlm.toolkits.semantic.texts import Asked, Row, Texts
from delm_rlm.toolkits.semantic.themes import OTHER
from delm_rlm.values import shorten


@dataclass(frozen=True)
class Guidance:
    codebooks: list[Codebook]
    corrections: LabelFile | None = None
    """They are for the first of the codebooks."""

    @staticmethod
    def of(
        store: Store,
        location: str,
        codebook: Given | Sequence[Given] | None,
        examples: Source | None,
        corrections: Source | None,
    ) -> "Guidance":
        """Examples or corrections alone say which labels are meant."""
        given = [] if codebook is None else codebook if isinstance(codebook, list | tuple) else [codebook]
        books = list(map(opened, given))  # type: ignore[arg-type]
        if examples is not None:
            file = LabelFile.read(examples)
            book = _fitting(books, file) if books else Codebook(file.labels())
            books = [
                book.with_examples(file.pairs((), book.order)),
                *(each for each in books if each is not book),
            ]
        if corrections is None:
            return Guidance(books)
        file = LabelFile.read(corrections)
        if books:
            book = next(
                (each for each in books if each.definition.id[:6] == file.definition), None
            ) or _fitting(books, file)
        elif written_under := file.definition and with_id(store, file.definition):
            book = Codebook.of(written_under)
        else:
            specs = store.run(
                "SELECT spec FROM definitions WHERE location = ? ORDER BY time DESC", [location]
            )
            book = _fitting([Codebook.of(Definition.from_json(spec)) for (spec,) in specs], file)
        return Guidance([book, *(each for each in books if each is not book)], file)

    @property
    def ids(self) -> list[str]:
        return sorted({book.for_a_language_model().id for book in self.codebooks})

    def give(self, run: Run) -> list[str]:
        """Store it all. Returns what became of the corrections."""
        for book in self.codebooks:
            store_definition(run.board, book.definition, Asked(pa.chunked_array([], TEXT)), borrowed=[])
            versions.note_use(run.board, book.path, book.definition)
        applied = [self._correct(run, self.corrections)] if self.corrections else []
        for book in self.codebooks:  # before a stored answer is reused
            edits.carry_over(run.board, book.definition, Judgements(run.board, book.definition.id))
        return applied

    def _correct(self, run: Run, file: LabelFile) -> str:
        definition = self.codebooks[0].definition

        def known() -> Iterator[Row]:
            query = "SELECT DISTINCT text_hash, text FROM judgements WHERE definition = ?"
            yield from map(tuple, run.board.store.run(query, [definition.id]))
            for column in (column for table in run.input.each_table for column in table.rows.columns):
                yield from Texts(column) if column.type == TEXT else ()

        return correcting.apply(run.board, definition, file, known)


def _fitting(books: list[Codebook], file: LabelFile) -> Codebook:
    """The first that has all of the file's labels. If there is only one, its own error says what it lacks."""
    books = [each for each in books if each.kind == "labels"]
    if len(books) == 1:
        return books[0]
    used = set(map(str.casefold, file.labels()))
    if not (book := next((each for each in books if used <= set(map(str.casefold, each.order))), None)):
        raise InputError("It is not clear which labels that file is about. Name them with --codebook.")
    return book


class Preferred:
    """Which labels the user wants in this run: the codebooks given with it, and no version since edited."""

    def __init__(self, board: Board) -> None:
        self._board, stored = board, stored_definitions(board)
        self.codebooks = [stored[id].definition for id in board.run.request.codebooks]
        self._superseded = versions.superseded(board) - set(board.run.request.codebooks)

    def rival_of(self, definition: Definition) -> Definition | None:
        """A codebook that has some of the same names, and is not this definition."""
        names = {name.casefold() for name in definition.terms} - {OTHER}
        alike = (each for each in self.codebooks if names & set(map(str.casefold, each.terms)))
        return None if definition in self.codebooks else next(alike, None)

    def is_unwanted(self, definition: Definition) -> bool:
        return definition.id in self._superseded or bool(self.rival_of(definition))

    def findings(self, used: Sequence[Definition]) -> list[str]:
        is_ignored = self.codebooks and not any(each in self.codebooks for each in used)
        wanted = " or ".join(each.name for each in self.codebooks)
        fault = (
            f"are not those of the codebook ({wanted})"
            if wanted
            else "are from a codebook that has been edited since"
        )
        return [
            f"its {each.kind} ({shorten(', '.join(each.terms), 100)}) {fault}"
            for each in used
            if is_ignored or self.is_unwanted(each)
        ]

    def allows(self, answer: Entry) -> bool:
        """A stored answer that rests on other labels is reused only if it says so already."""
        stored, calls = stored_definitions(self._board), self._board.context.basis(answer).of(Judged)
        used = [stored[id].definition for id in {call.definition for call in calls} if id in stored]
        return set(self.findings(used)) <= set(answer.code_findings)
