"""The Python API: one input, and the questions and tallies put to it."""

from __future__ import annotations

import asyncio
import threading
import weakref
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import ExitStack
from functools import partial, wraps
from os import PathLike
from typing import TYPE_CHECKING, Any, Concatenate, NoReturn, ParamSpec, Self, TypeVar

from delm_rlm.background import OTHER_PROCESS, Background
from delm_rlm.errors import InputError
from delm_rlm.llm import Client
from delm_rlm.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

    from delm_rlm.core.board.record import Event
    from delm_rlm.core.run import Check, Tool
    from delm_rlm.engine import Engine
    from delm_rlm.inputs import Source
    from delm_rlm.inputs.user_index import UserIndex
    from delm_rlm.report.watching import Watcher
    from delm_rlm.results import Answer
    from delm_rlm.tally.result import Tally

P = ParamSpec("P")
T = TypeVar("T")
Columns = str | Sequence[str] | None
Labels = Sequence[str] | Mapping[str, str]


class AsyncWorkspace:
    """`Workspace.aio`: the same calls, to be awaited."""

    def __init__(
        self,
        engine: Engine,
        loop: Background,
        watcher: Watcher,
        checks: Sequence[Check],
        index: UserIndex | None,
    ) -> None:
        self._engine, self._loop, self._checks, self._index = engine, loop, checks, index
        self._watcher = watcher

    async def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return await self._loop.run(self._watcher.watch(work))

    async def ask(self, question: str, output: Any = None) -> Answer[Any]:
        """`output` is a type that pydantic can validate; the answer's value is then an instance of it."""
        return (await self.ask_many([question], output))[0]

    async def ask_many(self, questions: Sequence[str], output: Any = None) -> list[Answer[Any]]:
        """Several questions in one run, which share their labels."""
        from delm_rlm.asking import ask

        return await self._run(ask(self._engine, questions, output, self._checks))

    async def tally(
        self,
        text: Columns = None,
        labels: Labels | None = None,
        *,
        instruction: str = "",
        by: str | Sequence[str] = (),
        where: str | Sequence[str] | None = None,
        pattern: str | None = None,
        neighbours: int = 0,
        examples: Source | None = None,
        corrections: Source | None = None,
        out: str | PathLike[str] | None = None,
    ) -> Tally:
        """Label the `text` columns and count the labels, in groups with `by`. Without labels, only count."""
        from delm_rlm.tally.plan import Plan
        from delm_rlm.tally.running import tally

        plan = Plan.checked(
            self._engine.input,
            self._engine.settings,
            text,
            "labels",
            labels,
            instruction,
            by,
            where,
            pattern,
            out is not None,
            neighbours,
        )
        return await self._run(tally(self._engine, plan, self._index, examples, corrections, out))

    async def label(
        self,
        text: Columns,
        labels: Labels,
        *,
        instruction: str = "",
        neighbours: int = 0,
        examples: Source | None = None,
    ) -> pd.Series[str]:
        """Each row's label, on the input's index. NA for a blank row, and where the local model is unsure."""
        from delm_rlm.dtypes import to_text
        from delm_rlm.tally.running import by_row

        rows = by_row(self._engine, text, "labels", labels, instruction, neighbours, self._index, examples)
        return to_text((await self._run(rows))["label"])

    async def extract(
        self,
        text: Columns,
        fields: Sequence[str] | Mapping[str, str | type],
        *,
        instruction: str = "",
        neighbours: int = 0,
    ) -> pd.DataFrame:
        """Typed fields from each row, on the input's index. A field is a type, or "TYPE: description"."""
        from delm_rlm.tally.running import by_row

        return await self._run(
            by_row(self._engine, text, "fields", fields, instruction, neighbours, self._index)
        )

    async def verify(self, run: str | None = None) -> list[str]:
        """Compute a run's answers again, with no endpoint. Returns what no longer holds."""
        from delm_rlm.verifying import verify

        return await self._run(verify(self._engine, run))


def _blocking(
    method: Callable[Concatenate[AsyncWorkspace, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Workspace, P], T]:
    @wraps(method)
    def call(self: Workspace, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._loop.wait(method(self.aio, *args, **kwargs))

    return call


class Workspace:
    """A `str` input is a path; text comes as a file-like object. `settings` are those of `Settings`.

    `on_event` is called on the workspace's own thread. `progress` is shown by default only in a notebook.
    """

    _is_for_questions = False

    def __init__(
        self,
        input: Source | None = None,
        *,
        tools: Sequence[Tool] = (),
        checks: Sequence[Check] = (),
        on_event: Callable[[Event], None] | None = None,
        progress: bool | None = None,
        **settings: Any,
    ) -> None:
        if input is None and not tools:
            raise InputError("A workspace needs an input, or tools.")
        self.settings = Settings(**settings)
        self._client = Client(self.settings)
        sandbox = self.settings.sandbox() if self._is_for_questions and not self.settings.cluster else None
        closers = [sandbox.close] if sandbox else []
        self._loop = Background()
        with ExitStack() as on_failure:
            on_failure.callback(self._loop.close, *closers)
            # These imports are slow, and the kernels' template starts meanwhile.
            import pandas as pd

            from delm_rlm import inputs
            from delm_rlm.engine import Engine
            from delm_rlm.inputs.user_index import UserIndex
            from delm_rlm.report.watching import Watcher

            data = inputs.NOTHING if input is None else inputs.read(input, **self.settings.reading)
            watcher = Watcher(on_event, progress)
            deliver = watcher if watcher.is_wanted else None
            self._engine = Engine(
                data, self.settings, self._client, sandbox=sandbox, tools=tools, on_event=deliver
            )
            watcher.store = self._engine.store
            on_failure.pop_all()
        index = UserIndex(input) if isinstance(input, pd.DataFrame | pd.Series) else None
        self.aio = AsyncWorkspace(self._engine, self._loop, watcher, checks, index)
        self._close = partial(self._loop.close, self._engine.close, self._client.close, *closers)
        # A notebook often drops a workspace without closing it. Closing waits, so it gets a thread.
        weakref.finalize(self.aio, threading.Thread(target=self._close, daemon=True).start).atexit = False

    ask = _blocking(AsyncWorkspace.ask)
    ask_many = _blocking(AsyncWorkspace.ask_many)
    tally = _blocking(AsyncWorkspace.tally)
    label = _blocking(AsyncWorkspace.label)
    extract = _blocking(AsyncWorkspace.extract)
    verify = _blocking(AsyncWorkspace.verify)

    def close(self) -> None:
        self._close()

    def __reduce__(self) -> NoReturn:
        raise InputError(OTHER_PROCESS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await asyncio.to_thread(self.close)
        except asyncio.CancelledError:  # as by a second Ctrl-C
            self._loop.abandon()
            raise


class QuestionsWorkspace(Workspace):
    """Its kernels start while the libraries load, and not at the first question."""

    _is_for_questions = True


def ask(input: Source, question: str, output: Any = None, **options: Any) -> Answer[Any]:
    """One question, in a workspace of its own. `options` are those of `Workspace`."""
    with QuestionsWorkspace(input, **options) as workspace:
        return workspace.ask(question, output)
