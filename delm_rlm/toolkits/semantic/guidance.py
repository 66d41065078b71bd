"""What the user says of labels along with a question: codebooks, examples and corrections."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from delm_rlm.core.board import runs
from delm_rlm.core.board.entries import Entry
from delm_rlm.core.board.store import Store
from delm_rlm.core.run import Run
from delm_rlm.errors import InputError
from delm_rlm.inputs import Source
from delm_rlm.inputs.model import TEXT
from delm_rlm.toolkits.semantic import edits
from delm_rlm.toolkits.semantic.codebook import Codebook, Given, opened
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.evidence import Judged
from delm_rlm.toolkits.semantic.judgements import Judgements
from delm_rlm.toolkits.semantic.labellers import corrections as correcting
from delm_rlm.toolkits.semantic.labellers.corrections import LabelFile
from delm_rlm.toolkits.semantic.stored_definitions import store_definition, with_id
from delm_rlm.toolkits.semantic.texts import Asked, Row, Texts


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
            book = _fitting([Codebook.of(Definition(**json.loads(spec))) for (spec,) in specs], file)
        return Guidance([book, *(each for each in books if each is not book)], file)

    @property
    def ids(self) -> list[str]:
        return sorted({book.definition.id for book in self.codebooks})

    def give(self, run: Run) -> list[str]:
        """Store it all. Returns what became of the corrections."""
        for book in self.codebooks:
            store_definition(run.board, book.definition, Asked(pa.chunked_array([], TEXT)), borrowed=[])
            edits.note_file(run.board, book.path, book.definition)
        if not self.corrections:
            return []
        definition = self.codebooks[0].definition

        def known() -> Iterator[Row]:
            query = "SELECT DISTINCT text_hash, text FROM judgements WHERE definition = ?"
            yield from map(tuple, run.board.store.run(query, [definition.id]))
            for column in (column for table in run.input.each_table for column in table.rows.columns):
                yield from Texts(column) if column.type == TEXT else ()

        return [
            correcting.apply(
                run.board, definition, Judgements(run.board, definition.id), self.corrections, known
            )
        ]


def _fitting(books: list[Codebook], file: LabelFile) -> Codebook:
    """The first that has all of the file's labels. If there is only one, its own error says what it lacks."""
    books = [each for each in books if each.kind == "labels"]
    if len(books) == 1:
        return books[0]
    used = set(map(str.casefold, file.labels()))
    if not (book := next((each for each in books if used <= set(map(str.casefold, each.order))), None)):
        raise InputError("It is not clear which labels that file is about. Name them with --codebook.")
    return book


def follows_codebooks(run: Run, answer: Entry) -> bool:
    """Whether a stored answer was made with this run's codebooks, or needed no other labels."""
    if not (given := run.stored.request.codebooks):
        return True
    used = {call.definition for call in run.board.context.basis(answer).of(Judged)}
    return used <= set(given) or runs.find(run.board.store, answer.run).request.codebooks == given
