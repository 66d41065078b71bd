"""Deleting what is kept about an input."""

import json
from pathlib import Path

from delm_rlm.core.board import runs
from delm_rlm.core.board.context import SharedContext
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.store import Store
from delm_rlm.errors import StoreError
from delm_rlm.inputs.paths import split_name
from delm_rlm.toolkits import installed  # noqa: F401
from delm_rlm.toolkits.semantic.evidence import Judged
from delm_rlm.toolkits.semantic.judgements import delete_those_of_deleted_runs


def _judgements_read(store: Store, chosen: list[StoredRun]) -> set[int]:
    contexts = [SharedContext(store, run) for run in chosen]
    evidence = (each for context in contexts for each in context.evidence(context.of_run()))
    return {number for each in evidence if isinstance(each, Judged) for number in each.judgements.tolist()}


def runs_on(store: Store, path: Path) -> list[StoredRun]:
    """The runs that read this file, folder or glob, alone or with others."""

    def overlaps(read: str) -> bool:
        was, named = Path(split_name(read)[0]).resolve(), path.expanduser().resolve()
        if read.startswith(f"{path.expanduser().absolute()}#") and path.suffix:  # a file that is gone
            return True
        is_among = named.exists() and (named.is_relative_to(was) or named.match(str(was)))
        return is_among or was.is_relative_to(named) or was.match(str(named))

    return [run for run in runs.latest_first(store) if any(map(overlaps, run.request.paths))]


def forget(store: Store, doomed: list[StoredRun]) -> int:
    """Delete every run on the same inputs as these, and their judgements. Returns how many runs went.

    A judgement that another input's results rest on is that input's too, and stays.
    """
    inputs, everything = {run.input for run in doomed}, runs.latest_first(store)
    doomed = [run for run in everything if run.input in inputs]
    for run in doomed:
        if runs.is_live(store, run):
            raise StoreError(f"Run {run.id} is still at work on that input. Stop it, or let it end, first.")
    kept = _judgements_read(store, [run for run in everything if run.input not in inputs])
    with store.transaction():
        store.run(
            "DELETE FROM runs WHERE id IN (SELECT value FROM json_each(?))",
            [json.dumps([r.id for r in doomed])],
        )
        delete_those_of_deleted_runs(store, kept)
    store.run("VACUUM")  # deleted text stays in the file until it is rewritten
    if store.scalar("PRAGMA wal_checkpoint(TRUNCATE)"):
        raise StoreError(
            f"The runs are deleted, but their text stays in {store.path} until every process has closed it."
        )
    return len(doomed)
