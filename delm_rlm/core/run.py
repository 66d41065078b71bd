"""A run at work: everything that its peers, gate and toolkits reach."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from delm_rlm.core import in_kernel
from delm_rlm.core.board import Board
from delm_rlm.core.board.runs import Question, RunSettings, StoredRun
from delm_rlm.core.board.tasks import Task
from delm_rlm.core.board.view import View
from delm_rlm.core.kernels import Kernels
from delm_rlm.core.replies import StoredReplies
from delm_rlm.core.toolkit import KernelNames, Toolkit
from delm_rlm.core.trace import Trace
from delm_rlm.inputs import Input
from delm_rlm.llm import Models

Tool = Callable[..., Any]
Check = Callable[[str, Any], Any]
"""The user's own rule. Given a question and its proposed answer, it returns a reason to reject, or None."""


@dataclass(frozen=True)
class Run:
    board: Board
    view: View
    kernels: Kernels
    models: Models
    replies: StoredReplies
    system_prompt: Callable[[Task], str]
    check_cell: Callable[[ast.Module], None]
    """Raises ValueError if a cell may not run."""
    tools: Sequence[Tool]
    checks: Sequence[Check]
    toolkits: list[Toolkit] = field(default_factory=list)

    @property
    def stored(self) -> StoredRun:
        return self.board.run

    @property
    def id(self) -> str:
        return self.stored.id

    @property
    def settings(self) -> RunSettings:
        return self.stored.settings

    @property
    def questions(self) -> Sequence[Question]:
        return self.stored.questions

    @property
    def input(self) -> Input:
        return self.kernels.input

    def kernel_names(self) -> list[KernelNames]:
        """The core's own first, so that a toolkit's name of the same spelling extends it."""
        own = KernelNames(f"{in_kernel.__name__}.names", in_kernel.NAMES, in_kernel.SOURCES)
        return [own, *(toolkit.kernel_names() for toolkit in self.toolkits)]

    def reserved_names(self) -> set[str]:
        return {*in_kernel.INPUT, *(name for each in self.kernel_names() for name in each.names)}

    def closed_sets(self, trace: Trace) -> list[Sequence[str]]:
        return [names for toolkit in self.toolkits for names in toolkit.closed_sets(trace)]

    def open_questions(self, task: Task) -> list[int]:
        return [n for n in task.questions if task.attempt not in self.board.record.outcomes(n)]
