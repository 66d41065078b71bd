import asyncio
import inspect
import json
import keyword
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from delm_sandbox import CallError, Message
from pydantic import PydanticUserError, validate_call
from pydantic_core import to_jsonable_python

from delm_rlm.core.board.premises import Premises
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.calls import Tables
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.run import Run, Tool
from delm_rlm.core.toolkit import Handler, KernelNames, Toolkit
from delm_rlm.core.trace import Trace
from delm_rlm.errors import InputError
from delm_rlm.values import digest, plain, shorten

_CALL = "the result of "


def describe(tools: Sequence[Tool], taken: Collection[str]) -> dict[str, str]:
    """Each tool's signature and docstring, by name."""
    described: dict[str, str] = {}
    for tool in tools:
        name = getattr(tool, "__name__", "")
        if not name.isidentifier() or keyword.iskeyword(name) or name in {*taken, *described}:
            raise InputError(
                f"A tool needs a name of its own that a kernel does not use already: {name or tool!r}."
            )
        try:
            validate_call(tool)
        except PydanticUserError as error:
            raise InputError(
                f"The arguments of the tool {name} cannot be validated: {error.message}"
            ) from None
        described[name] = f"{name}{inspect.signature(tool)}: {' '.join((inspect.getdoc(tool) or '').split())}"
    return described


class UserTools(Toolkit):
    def __init__(self, run: Run, gate: Gate) -> None:
        self._tools, self._record, self._run = (
            {tool.__name__: tool for tool in run.tools},
            run.board.record,
            run.id,
        )
        self._names = list(run.stored.request.tools)  # `verify` replays a run's tools without having them
        self._calling: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @staticmethod
    def prompt(run: StoredRun, may_delegate: bool) -> str:
        lines = [f"- {described}" for described in run.request.tools.values()]
        return "\n".join([*lines, "  Quotes may also come from what a tool returned to you."])

    def kernel_names(self) -> KernelNames:
        return KernelNames(f"{__package__}.kernel", self._names, sources=self._names)

    def handlers(self) -> dict[str, Handler]:
        return {"tool": self.tool}

    async def tool(
        self, trace: Trace, _: Tables, name: str, args: list[Any], kwargs: dict[str, Any]
    ) -> Message:
        if name not in self._names:
            raise CallError(f"there is no tool {name!r}")
        result = await self._call(name, args, kwargs, trace.mode == "replay")
        trace.step.passages.append((_shown(name, args, kwargs), _readable(result)))
        return Message(result)

    async def _call(self, name: str, args: list[Any], kwargs: dict[str, Any], replay: bool) -> Any:
        """Within a run, the same arguments give the recorded result. Only a failed call is made again."""
        key = digest(self._run, name, args, kwargs)
        async with self._calling[key]:
            outcome = json.loads(
                self._record.reply(key) or '{"error": "this call was not made the first time"}'
            )
            if "error" in outcome and not replay:
                outcome = await self._run_tool(name, args, kwargs)
                self._record.add_reply(key, json.dumps(outcome))
                self._record.rest_on(
                    {
                        f"{_CALL}{_shown(name, args, kwargs)}\n{json.dumps([name, args, kwargs])}": digest(
                            outcome
                        )
                    }
                )
        if "error" in outcome:
            raise CallError(f"{name}: {outcome['error']}")
        return outcome["result"]

    async def facts(self, premises: Premises) -> Premises:
        """Each call is made again, up to the first that gives another result."""
        facts = {}
        for call in (name for name in premises if name.startswith(_CALL)):
            facts[call] = digest(await self._run_tool(*json.loads(call.rpartition("\n")[2])))
            if facts[call] != premises[call]:
                break
        return facts

    async def _run_tool(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        try:
            result = await asyncio.to_thread(validate_call(self._tools[name]), *args, **kwargs)
            if inspect.isawaitable(result):
                result = await result
            return {"result": to_jsonable_python(result, fallback=plain)}
        except Exception as error:
            return {"error": shorten(f"{type(error).__name__}: {error}", 1000)}


def _shown(name: str, args: list[Any], kwargs: dict[str, Any]) -> str:
    given = ", ".join([*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())])
    return shorten(f"{name}({given})", 200)


def _readable(result: Any) -> str:
    """A tool's result with its strings as they are, so that they can be quoted."""
    if isinstance(result, dict):
        return "\n".join(f"{key}: {_readable(value)}" for key, value in result.items())
    return "\n".join(map(_readable, result)) if isinstance(result, list) else str(result)
