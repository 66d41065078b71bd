from functools import partial

from delm_sandbox import CallError, Message
from pydantic import PositiveInt

from delm_rlm import prompts
from delm_rlm.core.board.entries import Quote
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.tasks import Payload, Task
from delm_rlm.core.calls import Tables, read_entry
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.replies import FreeReplies
from delm_rlm.core.run import Run
from delm_rlm.core.toolkit import Handler, KernelNames, Toolkit, Worker
from delm_rlm.core.trace import Trace
from delm_rlm.toolkits.documents import outlining
from delm_rlm.toolkits.documents.outline import NAME_PREFIX, PLACE, Outline
from delm_rlm.toolkits.documents.units import unit_size


class DocumentsToolkit(Toolkit):
    def __init__(self, run: Run, gate: Gate) -> None:
        self._run, self._gate = run, gate

    @staticmethod
    def prompt(run: StoredRun, may_delegate: bool) -> str:
        return prompts.render("peer_documents", may_delegate=may_delegate)

    @staticmethod
    def kernel_names() -> KernelNames:
        return KernelNames(f"{__package__}.kernel", ["summarise", "unfold", "deep_unfold"])

    def handlers(self) -> dict[str, Handler]:
        return {"summarise": self.summarise, "unfold": self.unfold}

    def workers(self) -> dict[type[Payload], Worker]:
        return {
            outlining.MakeOutline: partial(outlining.make_outline, self._gate),
            outlining.Summarise: partial(outlining.summarise, self._gate),
        }

    async def summarise(self, trace: Trace, _: Tables) -> Message:
        trace.step.propose(partial(self._outlining_task, trace.task))
        return Message()

    def _outlining_task(self, parent: Task) -> Task:
        if len(parent.questions) > 1:
            raise Rejection("question", "an outline serves one question, so each now gets a task of its own.")
        if any(entry.kind == "OUTLINE" for entry in self._run.view.entries(parent)):
            raise Rejection("task", "the outline is in the shared context already. Unfold it.")
        payload = outlining.MakeOutline(unit_size(self._run.models.window("sub")))
        return parent.child(f"outline for {parent.name}", payload)

    async def unfold(self, trace: Trace, _: Tables, name: str, part: PositiveInt, raw: bool) -> Message:
        outline = self._outline(trace, name)
        if raw:
            return Message(outline.source(name, part))
        text = outline.unfold(name, part)
        trace.step.evidence.append(
            FreeReplies(1)
        )  # a model wrote it, so a value computed from it must say so
        return Message(text)

    def cite(self, trace: Trace, cite: str) -> Quote | None:
        """An answer rests on the documents' own words, never on a gist or a whole unit."""
        if any(
            entry.kind == "OUTLINE" and entry.name in cite for entry in self._run.view.entries(trace.task)
        ):
            raise CallError('an outline is no evidence: cite exact words, or single claims as in "u1.2"')
        if PLACE.fullmatch(cite) and any(name.startswith(NAME_PREFIX) for name in trace.readings.entries):
            return self._outline(trace, cite).quote(cite)
        return None

    def _outline(self, trace: Trace, wanted: str) -> Outline:
        run, context = self._run, self._run.board.context
        listed = [] if trace.mode == "replay" else [entry.name for entry in run.view.entries(trace.task)]
        for name in (*trace.readings.entries, *listed):
            number = read_entry(run, trace, name) if name.startswith(NAME_PREFIX) else None
            if number and context.get(number).kind == "OUTLINE":
                return Outline(context, number, run.input)
        raise CallError(f"there is no entry {wanted!r}, and no outline for this question")
