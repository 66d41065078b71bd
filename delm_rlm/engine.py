"""One input with its store and kernels, and the life of a run on it."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import fields, replace
from functools import partial
from typing import Any

from delm_sandbox import Sandbox

from delm_rlm import values
from delm_rlm.assembly import assemble, reserved_names
from delm_rlm.core.board import Board, inputs, model_names, runs
from delm_rlm.core.board.premises import broken
from delm_rlm.core.board.record import Event
from delm_rlm.core.board.runs import Question, Request, RunSettings, StoredRun
from delm_rlm.core.board.store import Store
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.kernels import Kernels, LocalKernels
from delm_rlm.core.run import Check, Run, Tool
from delm_rlm.errors import InputError, Stopped, StoreError
from delm_rlm.inputs import Input
from delm_rlm.llm import Budget, Client
from delm_rlm.llm.config import Target
from delm_rlm.results import Answer, read_answers
from delm_rlm.settings import Settings
from delm_rlm.toolkits.semantic.judgements import newest_judgement
from delm_rlm.toolkits.user_tools.toolkit import describe

_SECONDS_BETWEEN_WAITS = 2


class Engine:
    """Use it from one event loop. An evaluation shares a client and a budget among many, and sets `switches`.

    `sandbox` is for a caller that has started one early, to save time. It is the caller's to close.
    """

    def __init__(
        self,
        input: Input,
        settings: Settings,
        client: Client,
        *,
        sandbox: Sandbox | None = None,
        tools: Sequence[Tool] = (),
        on_event: Callable[[Event], None] | None = None,
        budget: Budget | None = None,
        switches: Mapping[str, bool] | None = None,
    ) -> None:
        self.settings, self.client, self._budget, self._switches = settings, client, budget, switches or {}
        self._tools, self._tool_docs, self._on_event = tools, describe(tools, reserved_names()), on_event
        self._workspace = secrets.token_hex(8)
        self._untried: list[Target] = []
        self._notices: list[str] = []
        """For the next run to give."""
        self.local_kernels = LocalKernels(lambda: sandbox or settings.sandbox(), input)
        self.kernels: Kernels = self.local_kernels
        if settings.cluster:
            from delm_rlm.cluster.kernels import RayKernels

            self.kernels = RayKernels(settings.cluster, settings, input)
        self.store = Store(settings.store)

    @property
    def input(self) -> Input:
        return self.kernels.input

    @property
    def location(self) -> str:
        return values.digest(self.input.paths) if self.input.paths else self.input.digest

    def model_names(self) -> tuple[str, str]:
        """Those of the root and the sub-model, in the store."""
        same = [name.strip() for name in (self.settings.same_model or "").split(",") if name.strip()]
        sub, root = (self.settings.target(role) for role in ("sub", "root" if self.settings.model else "sub"))
        if strange := [name for name in same if model_names.plain_name(name) not in (sub.name, root.name)]:
            raise InputError(f"--same-model {strange[0]}: this run has no model of that name.")
        self._untried += [target for target in (sub, root) if not model_names.is_known(self.store, target)]
        if sub in self._untried and model_names.inherits_from_format_1(self.store, sub):
            self._notices.append(
                f"Release 0.1 did not record where it reached {sub.name}. Its stored work is taken to be "
                f"that of the model at {sub.origin}. If that is another, use it with another --store."
            )
        sub_name, root_name = (model_names.stored_name(self.store, target, same) for target in (sub, root))
        return root_name, sub_name

    async def close(self) -> None:
        for kernels in {self.kernels, self.local_kernels}:
            await kernels.close()
        self.store.close()

    def new_run(
        self,
        questions: Sequence[Question],
        models: tuple[str, str],
        plan: dict[str, Any] | None = None,
        local: bool = False,
    ) -> StoredRun:
        """`models` are the root's name and the sub-model's. A tally has a `plan`."""
        input, command = self.input, "tally" if plan else "ask"
        about = list(input.paths), input.size, input.is_text and input.size > 0, list(input.notices)
        tables = {name: len(table.rows) for name, table in input.tables.items()}
        given: dict[str, Any] = {
            f.name: getattr(self.settings, f.name)
            for f in fields(RunSettings)
            if hasattr(self.settings, f.name)
        }
        given |= {"root": models[0], "sub": models[1], "local": local, **self._switches}
        given |= self.settings.reading
        return StoredRun(
            input.digest,
            self.location,
            self._workspace,
            Request(command, list(questions), plan, self._tool_docs, *about, tables),
            RunSettings(**given),
        )

    def open(self, stored: StoredRun, checks: Sequence[Check] = (), kernels: Kernels | None = None) -> Gate:
        budget = self._budget or Budget(self.settings)
        return assemble(
            Board(self.store, stored), kernels or self.kernels, self.client, budget, self._tools, checks
        )

    async def run(
        self, new: StoredRun, work: Callable[[Gate], Awaitable[None]], checks: Sequence[Check] = ()
    ) -> tuple[list[Answer[Any]], Board]:
        """Start the run, or resume an unfinished one like it, and read its answers when `work` has ended."""
        started, error = time.monotonic(), None
        notices, untried, self._notices, self._untried = self._notices, self._untried, [], []
        async with runs.begin(self.store, new, partial(self._still_holds, notices)) as stored:
            inputs.keep(self.store, stored, self.input)
            gate, paid_before = self.open(stored, checks), newest_judgement(self.store)
            board = gate.run.board
            async with self._reporting(gate.run):
                for notice in notices:
                    board.record.notify(notice)
                try:
                    await _keeping_what_is_paid_for(gate.run, work(gate))
                except (Stopped, InputError) as raised:
                    error = raised
                answers, usage = read_answers(board, str(error or ""), paid_before)
                usage["seconds"] = round(time.monotonic() - started, 2)
                summary = [
                    {"status": a.status, "text": a.entry.gist if a.entry else a.reason} for a in answers
                ]
                can_go_on = isinstance(error, Stopped) or any(
                    task.state not in ("done", "failed") for task in board.queue.tasks()
                )
                result = {"answers": summary, "usage": usage, "reason": str(error or "")}
                runs.end(self.store, stored, result, finished=not can_go_on)
                is_idle = not usage["calls"] and not usage["rows_reused"]
                for target in untried if can_go_on or is_idle else ():
                    if not usage["models"].get(target.name, {}).get("tokens_in"):
                        model_names.give_back(self.store, target, replace(new, id=stored.id))
        if isinstance(error, InputError):
            raise error
        return answers, board

    async def _still_holds(self, notices: list[str], stopped: StoredRun) -> bool:
        """Whether its turns and entries are as good as new ones. If not, says why in `notices`."""
        run = self.open(stopped).run
        premises, facts = run.board.record.premises(), stopped.facts
        for toolkit in run.toolkits:
            facts |= await toolkit.facts(premises)
        for name in (changed := broken(premises, facts))[:1]:
            cause = "it was shown the time" if name == "clock" else f"{name.splitlines()[0]} is not as it was"
            notices.append(f"Run {stopped.id} is not resumed, since {cause}. Its judged rows are kept.")
        return not changed

    @asynccontextmanager
    async def _reporting(self, run: Run) -> AsyncIterator[None]:
        """The callback follows the store's own record."""
        record = run.board.record
        last = max((event.id for event in record.events()), default=0)

        def deliver() -> None:
            nonlocal last
            if self._on_event:
                for event in record.events(last):
                    last = event.id
                    self._on_event(event)

        async def follow() -> None:
            told = 0.0
            while self._on_event:
                if time.monotonic() > told + _SECONDS_BETWEEN_WAITS and (delay := run.models.delay()):
                    told = time.monotonic()
                    record.event("waiting", **vars(delay))
                deliver()
                await asyncio.sleep(0.1)

        record.event("started")
        following = asyncio.create_task(follow())
        try:
            yield
        finally:
            following.cancel()
        record.event("finished")
        deliver()


async def _keeping_what_is_paid_for(run: Run, work: Awaitable[None]) -> None:
    """When the store fails, or this is cancelled, no call goes out, and those in flight are waited for."""
    working, models, store = asyncio.ensure_future(work), run.models, run.board.store
    store.on_failure.add(models.halt)
    try:
        await asyncio.wait([working])
        working.result()
    except (asyncio.CancelledError, StoreError) as error:
        models.halt(Stopped("the run was interrupted"))
        if models.in_flight and not isinstance(error, StoreError):
            calls = f"{models.in_flight:,} call{'s' * (models.in_flight > 1)}"
            run.board.record.notify(
                f"Stopping: waiting to store {calls} in flight. Ctrl-C again leaves at once."
            )
        while models.in_flight:  # a reply is stored as it arrives
            await asyncio.sleep(0.01)
        raise
    finally:
        store.on_failure.discard(models.halt)
        working.cancel()
        await asyncio.gather(working, return_exceptions=True)
