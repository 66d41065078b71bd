"""The definitions that have been used on an input, or on an earlier version of it."""

import json
import time
from dataclasses import dataclass

from delm_rlm.core.board import Board
from delm_rlm.core.board.premises import UNLESS_FRESH
from delm_rlm.core.board.store import Store
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.texts import Asked, example_of
from delm_rlm.values import shorten


@dataclass(frozen=True)
class StoredDefinition:
    definition: Definition
    example: str
    """A text that it was used on. Empty if that was in an earlier version, and may have been deleted."""
    time: float
    borrowed: list[str]
    """Its phrases that stood in an earlier version."""
    neighbours: int
    """As it was first used. Rows are free only with the same."""


def stored_definitions(board: Board) -> dict[str, StoredDefinition]:
    """By id, oldest first."""
    rows = board.store.run(
        "SELECT id, spec, iif(input = :input, example, ''), min(time) AS time, "
        "iif(input = :input, '[]', borrowed), neighbours "
        f"FROM definitions WHERE (input = :input OR location = :location) AND {UNLESS_FRESH} "
        "GROUP BY id ORDER BY time",
        board.run.scope,
    )
    return {
        name: StoredDefinition(Definition.from_json(spec), example, made, json.loads(borrowed), neighbours)
        for name, spec, example, made, borrowed, neighbours in rows
    }


def with_id(store: Store, start: str) -> Definition | None:
    """On any input."""
    spec = store.scalar("SELECT spec FROM definitions WHERE instr(id, ?) = 1", [start])
    return spec and Definition.from_json(spec)


def store_definition(board: Board, definition: Definition, asked: Asked, borrowed: list[str]) -> None:
    """Once for each input, since any of them may be forgotten."""
    query = f"SELECT 1 FROM definitions WHERE id = :id AND input = :input AND {UNLESS_FRESH}"
    with board.store.transaction():
        if not board.store.scalar(query, board.run.scope | {"id": definition.id}):
            board.store.insert(
                "definitions",
                **{column: board.run.scope[column] for column in ("run", "input", "location", "workspace")},
                id=definition.id,
                name=definition.name,
                spec=json.dumps(definition.spec),
                example=shorten(example_of(asked.column), 120),
                neighbours=asked.neighbours,
                borrowed=json.dumps(borrowed),
                time=time.time(),
            )


def definition_line(definition: Definition) -> str:
    terms, instruction = definition.terms, definition.instruction
    has_room = 0 < sum(map(len, terms.values())) < 3000  # the names matter most
    shown = shorten(json.dumps(terms if has_room else list(terms), ensure_ascii=False), 4000)
    return f'definition "{definition.name}": {shown}' + (
        f"; instruction: {instruction}" if instruction else ""
    )
