"""One input with its kernels and store, and the life of a run on it."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from typing import Any

from delm_sandbox import Sandbox

from delm_rlm import values
from delm_rlm.board import Board, runs
from delm_rlm.board.entries import PASSED
from delm_rlm.board.queue import Task
from delm_rlm.board.record import Event
from delm_rlm.board.runs import Question, Run
from delm_rlm.board.store import Store
from delm_rlm.gate.checks import check_by_user
from delm_rlm.gate.gate import answer_name
from delm_rlm.gate.stale import Refresher
from delm_rlm.gate.verdict import Rejection
from delm_rlm.host import Check, Host
from delm_rlm.host.kernels import Kernels, LocalKernels
from delm_rlm.host.tools import Tool, describe
from delm_rlm.inputs import Input
from delm_rlm.llm import Budget, Client, Models
from delm_rlm.peer import Peer
from delm_rlm.results import Answer, read_answers
from delm_rlm.semantic.local import LocalLabeller
from delm_rlm.settings import Settings
from delm_rlm.tasks.work import weaken
from delm_rlm.together import side_by_side

_SECONDS_BETWEEN_WAITS = 2
_DECISIVE = ("fresh", "tolerance", "attempts", "max_turns", "max_depth", "dayfirst", "decimal")


@dataclass(frozen=True)
class Request:
    command: str
    questions: Sequence[Question]
    tasks: Callable[[list[int]], list[Task]]
    """The first tasks, given the questions that have no stored answer."""
    models: tuple[str, str] = ("", "")
    """The root's name and the sub-model's."""
    plan: dict[str, Any] | None = None
    checks: Sequence[Check] = ()
    local: LocalLabeller | None = None
    prepare: Callable[[Run], None] | None = None


class Engine:
    """Use it from one event loop. An evaluation shares a client and a budget among many.

    `sandbox` is for a caller that has started one early, to save time.
    """

    def __init__(
        self,
        input: Input,
        settings: Settings,
        sandbox: Sandbox | None,
        client: Client,
        *,
        tools: Sequence[Tool] = (),
        on_event: Callable[[Event], None] | None = None,
        budget: Budget | None = None,
        gate: bool = True,
        sharing: bool = True,
        code: bool = True,
    ) -> None:
        self.settings, self.client, self._budget = settings, client, budget
        self._tools, self._tool_docs, self._on_event = tools, describe(tools), on_event
        self.gate, self.sharing, self.code = gate, sharing, code
        self._workspace = secrets.token_hex(8)
        self._sandbox, self.input = sandbox, input
        self._local_kernels: LocalKernels | None = None
        self.kernels = self._choose_kernels()
        self.input = self.kernels.input
        self.store = Store(settings.store)

    def _choose_kernels(self) -> Kernels:
        if not self.settings.cluster:
            return self.local_kernels()
        from delm_rlm.cluster.kernels import RayKernels

        return RayKernels(self.settings.cluster, self.settings, self.input)

    def local_kernels(self) -> Kernels:
        """Kernels on this machine, even if runs use a cluster."""
        if not self._local_kernels:
            self._local_kernels = LocalKernels(self._sandbox or self.settings.sandbox(), self.input)
        return self._local_kernels

    async def close(self) -> None:
        for kernels in {self.kernels, self._local_kernels or self.kernels}:
            await kernels.close()
        self.store.close()

    def host(self, run: Run, checks: Sequence[Check] = (), local: LocalLabeller | None = None) -> Host:
        budget = self._budget or Budget(self.settings)
        return Host.assemble(self.store, run, self.kernels, self.client, budget, self._tools, checks, local)

    async def run(self, request: Request) -> tuple[list[Answer[Any]], Board]:
        started = time.monotonic()
        with runs.begin(self.store, self._new_run(request)) as run:
            host = self.host(run, request.checks, request.local)
            watermark = self.store.scalar("SELECT max(id) FROM judgements") or 0
            if request.prepare:
                request.prepare(run)
            async with self._reporting(host.board, host.models):
                if unanswered := await self._reuse_answers(host):
                    if any(request.models) and not request.local:
                        self.client.warm()
                    # No jail, no paid call.
                    await self.kernels.load()
                    host.board.queue.start(request.tasks(unanswered))
                    await self._run_peers(host)
                    await self._refresh_answers(host)
                answers, usage = read_answers(host.board, run, watermark)
                usage["seconds"] = round(time.monotonic() - started, 2)
                finished = all(task.state != "stopped" for task in host.board.queue.tasks())
                summary = [
                    {"status": a.status, "text": a.entry.gist if a.entry else a.reason} for a in answers
                ]
                runs.end(self.store, run, {"answers": summary, "usage": usage}, finished)
        return answers, host.board

    def _new_run(self, request: Request) -> Run:
        input, (root, sub) = self.input, request.models
        asked = {
            "command": request.command,
            "questions": [asdict(question) for question in request.questions],
            "plan": request.plan,
            "tools": self._tool_docs,
            "paths": list(input.paths),
            "rows": len(input.rows),
            "is_text": input.is_text and len(input.rows) > 0,
            "notices": list(input.notices),
        }
        settings = {name: getattr(self.settings, name) for name in _DECISIVE} | {
            "gate": self.gate,
            "sharing": self.sharing,
            "code": self.code,
        }
        settings |= {"root": root, "sub": sub, "local": request.local is not None}
        return Run(
            input.digest,
            values.digest(input.paths) if input.paths else input.digest,
            self._workspace,
            asked,
            settings,
        )

    async def _reuse_answers(self, host: Host) -> list[int]:
        """Bring stale entries up to date, and answer what has been answered before. Returns the rest."""
        run, board, refresher = host.run, host.board, Refresher(host)
        if run.settings["sharing"] and not run.request["plan"]:
            for entry in board.context.listed():
                if not entry.planned:
                    await refresher.current(entry)
        for number in range(len(run.questions)):
            stored = (
                board.context.named(answer_name(run, number))
                if run.settings["sharing"] and not self._tools
                else None
            )
            if stored and stored.status in PASSED and (current := await refresher.current(stored)):
                try:
                    await check_by_user(host, number, values.decode(board.context.value(current.id)))
                except Rejection:
                    continue
                board.record.conclude(number, 0, current.id)
        return [number for number in range(len(run.questions)) if 0 not in board.record.outcomes(number)]

    async def _run_peers(self, host: Host) -> None:
        await side_by_side(Peer(host, f"peer {n + 1}").work() for n in range(self.settings.peers))

    async def _refresh_answers(self, host: Host) -> None:
        """A second look for one question may have changed a label that another had already read."""
        board, refresher = host.board, Refresher(host)
        for number in range(len(host.run.questions)):
            if (outcome := board.record.outcomes(number).get(0)) and (
                entry := board.context.get(outcome)
            ).status in PASSED:
                current = await refresher.current(entry) or weaken(
                    host, entry, "labels that it rests on have changed"
                )
                board.record.conclude(number, 0, current.id)

    @asynccontextmanager
    async def _reporting(self, board: Board, models: Models) -> AsyncIterator[None]:
        """The callback follows the store's own record."""
        last = max((event.id for event in board.record.events()), default=0)

        def deliver() -> None:
            nonlocal last
            if self._on_event:
                for event in board.record.events(last):
                    last = event.id
                    self._on_event(event)

        async def follow() -> None:
            told = 0.0
            while self._on_event:
                if time.monotonic() > told + _SECONDS_BETWEEN_WAITS and (delay := models.delay()):
                    told = time.monotonic()
                    board.record.event("waiting", **vars(delay))
                deliver()
                await asyncio.sleep(0.1)

        board.record.event("started")
        following = asyncio.create_task(follow())
        try:
            yield
        finally:
            following.cancel()
        board.record.event("finished")
        deliver()
