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
    from delm_rlm.tally.order import Order
    from delm_rlm.tally.previewing import Preview
    from delm_rlm.tally.result import Tally
    from delm_rlm.toolkits.semantic.codebook import Given, Terms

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

    async def ask(self, question: str, output: Any = None, **guidance: Any) -> Answer[Any]:
        """`output` is a type that pydantic can validate; the answer's value is then an instance of it.

        It takes `codebook`, `examples` and `corrections`, as `ask_many` does.
        """
        return (await self.ask_many([question], output, **guidance))[0]

    async def ask_many(
        self,
        questions: Sequence[str],
        output: Any = None,
        *,
        codebook: Given | Sequence[Given] | None = None,
        examples: Source | None = None,
        corrections: Source | None = None,
    ) -> list[Answer[Any]]:
        """Several questions in one run, which share their labels."""
        from delm_rlm.asking import ask
        from delm_rlm.toolkits.semantic.guidance import Guidance

        async def guided(engine: Engine) -> list[Answer[Any]]:
            guidance = Guidance.of(engine.store, engine.location, codebook, examples, corrections)
            return await ask(engine, questions, output, self._checks, guidance)

        return await self._run(guided(self._engine))

    def _order(
        self,
        text: Columns,
        kind: str,
        terms: Terms | None,
        instruction: str,
        codebook: Given | None,
        examples: Source | None = None,
        **options: Any,
    ) -> Order:
        from delm_rlm.tally.order import Order
        from delm_rlm.tally.plan import Plan
        from delm_rlm.toolkits.semantic.codebook import chosen

        planned = partial(Plan.checked, self._engine.input, self._engine.settings, text, **options)
        return Order.checked(self._engine, chosen(kind, terms, instruction, codebook), examples, planned)

    async def tally(
        self,
        text: Columns = None,
        labels: Labels | None = None,
        *,
        instruction: str = "",
        codebook: Given | None = None,
        by: str | Sequence[str] = (),
        where: str | Sequence[str] | None = None,
        pattern: str | None = None,
        neighbours: int = 0,
        examples: Source | None = None,
        corrections: Source | None = None,
        out: str | PathLike[str] | None = None,
    ) -> Tally:
        """Label the `text` columns and count the labels, in groups with `by`. Without labels, only count."""
        from delm_rlm.tally.running import tally

        rows = {
            "by": by,
            "where": where,
            "pattern": pattern,
            "neighbours": neighbours,
            "every_row": out is not None,
        }
        order = self._order(text, "labels", labels, instruction, codebook, examples, **rows)
        return await self._run(tally(self._engine, order, self._index, corrections, out))

    async def preview(
        self,
        text: Columns = None,
        labels: Labels | None = None,
        *,
        instruction: str = "",
        codebook: Given | None = None,
        by: str | Sequence[str] = (),
        where: str | Sequence[str] | None = None,
        pattern: str | None = None,
        neighbours: int = 0,
        examples: Source | None = None,
        trial: bool = False,
    ) -> Preview:
        """What that tally would cost. A `trial` first judges the rows that you have labelled."""
        from delm_rlm.tally.previewing import preview

        rows = {"by": by, "where": where, "pattern": pattern, "neighbours": neighbours, "every_row": False}
        order = self._order(text, "labels", labels, instruction, codebook, examples, **rows)
        return await self._run(preview(self._engine, order, trial))

    async def themes(
        self,
        text: Columns = None,
        *,
        about: str = "",
        save: str | PathLike[str] | None = None,
        by: str | Sequence[str] = (),
        where: str | Sequence[str] | None = None,
        pattern: str | None = None,
        out: str | PathLike[str] | None = None,
    ) -> Tally:
        """Find the labels in the rows themselves, and count them. If `save` exists, its labels are used."""
        from delm_rlm.tally.plan import Plan
        from delm_rlm.tally.theming import UNKNOWN, themes

        plan = Plan.checked(self._engine.input, self._engine.settings, text, UNKNOWN, by, where, pattern)
        return await self._run(themes(self._engine, plan, about, save, self._index, out))

    async def label(
        self,
        text: Columns = None,
        labels: Labels | None = None,
        *,
        instruction: str = "",
        codebook: Given | None = None,
        neighbours: int = 0,
        examples: Source | None = None,
    ) -> pd.Series[str]:
        """Each row's label, on the input's index. NA for a blank row, and where the local model is unsure."""
        from delm_rlm.dtypes import to_text
        from delm_rlm.tally.running import by_row

        order = self._order(text, "labels", labels, instruction, codebook, examples, neighbours=neighbours)
        return to_text((await self._run(by_row(self._engine, order, self._index)))["label"])

    async def extract(
        self,
        text: Columns = None,
        fields: Sequence[str] | Mapping[str, str | type] | None = None,
        *,
        instruction: str = "",
        codebook: Given | None = None,
        neighbours: int = 0,
    ) -> pd.DataFrame:
        """Typed fields from each row, on the input's index. A field is a type, or "TYPE: description"."""
        from delm_rlm.tally.running import by_row

        order = self._order(text, "fields", fields, instruction, codebook, neighbours=neighbours)
        return await self._run(by_row(self._engine, order, self._index))

    async def sample(
        self,
        run: str | None = None,
        *,
        rows: int = 100,
        out: str | PathLike[str] | None = None,
        definition: str = "",
    ) -> pd.DataFrame:
        """A blind random sample of a run's rows. Fill in its `label`, and give it to `check`."""
        from delm_rlm.checking import Checking

        async def drawn(engine: Engine) -> pd.DataFrame:
            return Checking.of(engine.store, run, definition, engine.input.digest).sample(rows, out)

        return await self._run(drawn(self._engine))

    async def check(
        self, labelled: Source, run: str | None = None, *, definition: str = ""
    ) -> dict[str, Any]:
        """How often the model agrees with your labels and, if they are a `sample`, the corrected counts."""
        from delm_rlm.checking import Checking
        from delm_rlm.toolkits.semantic.label_files import LabelFile

        async def taken(engine: Engine, file: LabelFile) -> dict[str, Any]:
            return Checking.for_file(engine.store, run, definition, file, engine.input.digest).take(file)

        return await self._run(taken(self._engine, LabelFile.read(labelled)))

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
    preview = _blocking(AsyncWorkspace.preview)
    themes = _blocking(AsyncWorkspace.themes)
    sample = _blocking(AsyncWorkspace.sample)
    check = _blocking(AsyncWorkspace.check)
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
    """One question, in a workspace of its own. `options` are those of `Workspace`, and of its `ask`."""
    guidance = {name: options.pop(name, None) for name in ("codebook", "examples", "corrections")}
    with QuestionsWorkspace(input, **options) as workspace:
        return workspace.ask(question, output, **guidance)
