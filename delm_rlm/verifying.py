"""Checking a finished run again, from the input and the store alone."""

from delm_rlm import values
from delm_rlm.core.board import runs
from delm_rlm.core.board.entries import PASSED, Entry
from delm_rlm.core.gate import quotes, replay
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.run import Run
from delm_rlm.core.trace import Readings
from delm_rlm.engine import Engine
from delm_rlm.errors import InputError, StoreError
from delm_rlm.tally import recording
from delm_rlm.tally.plan import Plan
from delm_rlm.tally.selecting import Selector
from delm_rlm.toolkits.semantic.evidence import Judged


async def verify(engine: Engine, name: str | None) -> list[str]:
    """What no longer holds. Empty if every answer was reproduced."""
    stored = runs.find(engine.store, name)
    if engine.input.digest != stored.input:
        sizes = f"{stored.request.rows:,} rows then, {engine.input.size:,} now"
        older = ", or is read otherwise than by release 0.1" * ((stored.result or {}).get("format") == 1)
        return [f"The input has changed since the run{older} ({sizes})."]
    run, problems = engine.open(stored, kernels=engine.local_kernels).run, []
    checked: dict[int, str | None] = {}
    for number in range(len(run.questions)):
        outcome = run.board.record.outcomes(number).get(0)
        if not outcome or (answer := run.board.context.get(outcome)).status not in PASSED:
            problems.append(f"Question {number + 1} has no answer that passed the gate.")
            continue
        for entry in [*run.board.context.beneath(answer), answer]:
            if entry.id not in checked:
                checked[entry.id] = await _problem(
                    run, entry, Selector(run.input, engine.settings.cell_timeout, stored.settings.decimal)
                )
            if problem := checked[entry.id]:
                problems.append(f"Question {number + 1}: {problem}")
                break
    return problems


async def _problem(run: Run, entry: Entry, selector: Selector) -> str | None:
    title, context = (
        "the answer" if entry.kind == "ANSWER" else f"the entry {entry.name!r}",
        run.board.context,
    )
    try:
        stored = context.value(entry.id)
        if plan := run.stored.request.plan:
            return (
                await recording.problem(run, Plan.from_spec(plan), entry, selector)
                if entry.kind == "ANSWER"
                else None
            )
        quotes.check([quote.text for quote in entry.quotes if quote.row is not None], run.input, [])
        if entry.cells or entry.joins:
            evidence = context.evidence([entry])
            async with replay.reproduced(run, entry, Readings(dict(entry.reads), evidence)) as (value, _):
                is_same = values.same(stored, value)
            if not is_same:
                was, now = (values.preview(values.decode(each), 200) for each in (stored, value))
                has_labels = any(isinstance(each, Judged) for each in evidence)
                cause = "stored judgements have changed" if has_labels else "its code differs in effect"
                cause = (
                    "its code reads the clock"
                    if "clock" in entry.premises and not entry.is_of_format_1
                    else cause
                )
                return f"{title} was {was}, and is now {now}: {cause}."
    except (StoreError, InputError) as error:
        return str(error)
    except Rejection as rejection:
        return f"{title}: {rejection.reason}"
    return None
