"""Checking a finished run again, from the input and the store alone."""

from dataclasses import replace

from delm_rlm import values
from delm_rlm.board import runs
from delm_rlm.board.entries import PASSED, Entry
from delm_rlm.engine import Engine
from delm_rlm.errors import StoreError
from delm_rlm.gate import quotes, replay
from delm_rlm.gate.verdict import Rejection
from delm_rlm.host import Host


async def verify(engine: Engine, name: str | None) -> list[str]:
    """What no longer holds. Empty if every answer was reproduced."""
    run = runs.find(engine.store, name)
    if engine.input.digest != run.input:
        sizes = f"{run.request['rows']:,} rows then, {len(engine.input.rows):,} now"
        return [f"The input has changed since the run ({sizes})."]
    host, problems = replace(engine.host(run), kernels=engine.local_kernels()), []
    checked: dict[int, str | None] = {}
    for number in range(len(run.questions)):
        outcome = host.board.record.outcomes(number).get(0)
        if not outcome or (answer := host.board.context.get(outcome)).status not in PASSED:
            problems.append(f"Question {number + 1} has no answer that passed the gate.")
            continue
        for entry in [*host.board.context.beneath(answer), answer]:
            if entry.id not in checked:
                checked[entry.id] = await _problem(host, entry)
            if problem := checked[entry.id]:
                problems.append(f"Question {number + 1}: {problem}")
                break
    return problems


async def _problem(host: Host, entry: Entry) -> str | None:
    title = "the answer" if entry.kind == "ANSWER" else f"the entry {entry.name!r}"
    try:
        stored = host.board.context.value(entry.id)
        quotes.check([quote.text for quote in entry.quotes if quote.row is not None], host.input, [])
        if entry.cells or entry.joins:
            value, steps = await replay.reproduce(host, entry, replay.readings_of(entry))
            if not values.same(stored, value):
                was, now = (values.preview(values.decode(each), 200) for each in (stored, value))
                cause = (
                    "stored judgements have changed"
                    if any(step.scopes for step in steps)
                    else "its code differs in effect"
                )
                return f"{title} was {was}, and is now {now}: {cause}."
    except StoreError as error:
        return str(error)
    except Rejection as rejection:
        return f"{title}: {rejection.reason}"
    return None
