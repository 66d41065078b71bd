"""The user as a labeller: taking in a file of labels, and never writing over one."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from delm_rlm.core.board import Board
from delm_rlm.core.board.premises import UNLESS_FRESH
from delm_rlm.errors import InputError
from delm_rlm.toolkits.semantic import versions
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.judgements import USER, Judgements, by_id
from delm_rlm.toolkits.semantic.label_files import FileRow, LabelFile, refused, spelling
from delm_rlm.toolkits.semantic.texts import Row


def changes(rows: list[FileRow], definition: Definition, stored: Judgements) -> dict[bytes, str]:
    names, changes = {spelling(name): name for name in definition.terms}, dict[bytes, str]()
    for row in sorted(rows, key=lambda row: not row.is_changed):
        if not row.definition:
            raise refused(row, "has a label, but has lost its row_id.")
        if not (definition.id.startswith(row.definition) or row.is_blind):
            raise refused(row, "was written under other labels, or another instruction. Use the same again.")
        if not (label := names.get(spelling(row.label))):
            raise refused(row, f"has the label {row.label!r}. The labels are: {', '.join(definition.terms)}.")
        if row.is_changed and changes.setdefault(row.key, label) != label:
            raise refused(
                row, f"says {label!r}, and another row with the same text says {changes[row.key]!r}."
            )
        if row.key not in changes and (since := stored.by(USER, row.key)) not in (None, label):
            # It may be an undoing, or only an older copy.
            advice = "Write the file again with --out, and make your changes there."
            raise refused(
                row, f"says {label!r}, as exported, but has been corrected to {since!r} since. {advice}"
            )
        if row.is_corrected:
            changes.setdefault(row.key, label)
    return changes


def apply(
    board: Board,
    definition: Definition,
    file: LabelFile,
    known: Callable[[], Iterable[Row]],
    columns: Sequence[str] = (),
) -> str:
    """Store them, and say what was done. `known` gives the input's texts, for rows that the store lacks."""
    siblings = (each.definition for each in versions.others(board, definition) if each.is_same_file)
    # Labels from before an edit are stored as they were given, and carry over if they still hold.
    definition = next((each for each in siblings if each.id[:6] == file.definition), definition)
    is_plain, stored = file.prefix is None, Judgements(board, definition.id).caught_up()
    rows = file.rows(definition, known() if is_plain else (), columns)
    labels = {
        key: label
        for key, label in changes(rows, definition, stored).items()
        if stored.by(USER, key) != label
    }
    earlier = (stored.ids[stored.best(key, stored.newest) or 0] for key in labels if key in stored)
    texts = {row["text_hash"]: row["text"] for row in by_id(board.store, earlier)}
    if len(texts) < len(labels):
        texts |= {key: text for key, text in known() if key in labels}
    if lost := [row for row in rows if row.key in labels and row.key not in texts]:
        raise refused(lost[0], "is for a text that is in neither the store nor the input's text column.")
    unmatched = file.size(definition) - len({row.number for row in rows})
    if unmatched and not rows:
        raise InputError("No text in that file of labels is a text of the input, so nothing was corrected.")
    stored.add(USER, [((key, text), (labels[key], False)) for key, text in texts.items()])
    applied = len({row.number for row in rows if row.is_changed or row.is_corrected})
    return f"applied {applied:,} of your corrections" + f", and found no row for {unmatched:,}" * bool(
        unmatched
    )


def protect_edits(out: Path, board: Board, option: str = "--corrections") -> None:
    """Refuse to write over labels of the user's that this run does not have."""
    try:
        edited = [row for row in LabelFile.read(out).rows() if row.is_changed or row.is_corrected]
    except InputError:  # no file, or not one that was written here
        return
    query = "SELECT substr(definition, 1, 6), text_hash, value FROM judgements WHERE model = :user"
    stored = (
        board.store.run(f"{query} AND {UNLESS_FRESH}", board.run.scope | {"user": USER}) if edited else []
    )
    saved = {(name, key, spelling(label)) for name, key, label in stored}
    if unsaved := [row for row in edited if (row.definition, row.key, spelling(row.label)) not in saved]:
        raise InputError(
            f"{out} has labels that you changed, as in row {unsaved[0].number}. "
            f"Keep them with {option} {out}, or delete the file."
        )
