"""The versions of a codebook: the definitions that one file has held, and others much like them."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from delm_rlm.core.board import Board
from delm_rlm.core.board.premises import UNLESS_FRESH
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.values import digest

MOST_VERSIONS, MOST_RUNS = 10, 200
Home = Path | str | None
"""A codebook's file, or words that stand for one."""


@dataclass(frozen=True)
class Version:
    definition: Definition
    is_same_file: bool


def _key(home: Home) -> str | None:
    return digest(str(home.resolve() if isinstance(home, Path) else home)) if home else None


def note_use(board: Board, home: Home, *definitions: Definition, is_trial: bool = False) -> None:
    """They are what the file holds now. A version that was only tried does not become the current one."""
    used = 0 if is_trial else time.time()
    for definition in definitions if home else ():
        board.store.run(
            "INSERT INTO codebooks VALUES (?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE SET used = max(used, excluded.used)",
            [_key(home), definition.id, board.run.id, used],
        )


def is_kept(board: Board, definition: Definition) -> bool:
    return bool(board.store.scalar("SELECT 1 FROM codebooks WHERE definition = ?", [definition.id]))


def current(board: Board, home: Home) -> Definition | None:
    query = "SELECT spec FROM codebooks JOIN definitions d ON d.id = definition WHERE file = :file"
    spec = board.store.scalar(
        f"{query} AND {UNLESS_FRESH} ORDER BY used DESC", board.run.scope | {"file": _key(home)}
    )
    return spec and Definition.from_json(spec)


def superseded(board: Board) -> set[str]:
    """The ids of those that no file holds any more."""
    latest = "SELECT max(used) FROM codebooks WHERE file = c.file"
    query = f"SELECT definition FROM codebooks c GROUP BY definition HAVING NOT max(used = ({latest}))"
    return {id for (id,) in board.store.run(query)}


def others(board: Board, definition: Definition, home: Home = None) -> list[Version]:
    """What else its file has held, then those used on this input that share half of its labels."""
    query = f"""
        SELECT spec, id IN (
            SELECT definition FROM codebooks
            WHERE file = :file OR file IN (SELECT file FROM codebooks WHERE definition = :id)
        ) AS is_same_file
        FROM definitions WHERE id != :id AND {UNLESS_FRESH} GROUP BY id
        HAVING is_same_file OR max(location = :location) ORDER BY is_same_file DESC, max(time) DESC"""
    rows = board.store.run(query, board.run.scope | {"id": definition.id, "file": _key(home)})
    found = (Version(Definition.from_json(spec), bool(is_same_file)) for spec, is_same_file in rows)
    return [
        each
        for each in found
        if each.definition.kind == definition.kind == "labels"
        if each.is_same_file
        or 2 * len(each.definition.terms.keys() & definition.terms) >= len(definition.terms)
    ][:MOST_VERSIONS]


def replaced(board: Board, definition: Definition, home: Home = None) -> Version | None:
    """The version that was in use before this one. None once the input has changed since that edit."""
    if not (versions := {each.definition.id: each for each in others(board, definition, home)}):
        return None
    query = """
        SELECT input, json_extract(request, '$.plan.definition'), json_extract(request, '$.codebooks')
        FROM runs WHERE started < ? AND json_extract(request, '$.plan.only') IS NULL
        ORDER BY started DESC LIMIT ?"""
    for input, spec, codebooks in board.store.run(query, [board.run.started, MOST_RUNS]):
        used = [Definition.from_json(spec).id] if spec else json.loads(codebooks or "[]")
        if definition.id in used and input != board.run.input:
            return None
        if earlier := versions.keys() & used:
            return versions[min(earlier)]
    return None
