"""Everything that a peer reaches. Only its kernels may be on another machine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from delm_rlm.board import Board
from delm_rlm.board.entries import Listing
from delm_rlm.board.habits import StoredHabits
from delm_rlm.board.runs import Run
from delm_rlm.board.store import Store
from delm_rlm.host.kernels import Kernels
from delm_rlm.host.tools import Tool, Tools
from delm_rlm.inputs import Input
from delm_rlm.llm import Budget, Client, Models
from delm_rlm.semantic.borrowed import found_in
from delm_rlm.semantic.free import FreeCalls
from delm_rlm.semantic.judge import Judge
from delm_rlm.semantic.local import LocalLabeller

Check = Callable[[str, Any], Any]
"""The user's own rule. Given a question and its proposed answer, it returns a reason to reject, or None."""


@dataclass(frozen=True)
class Host:
    run: Run
    kernels: Kernels
    board: Board
    models: Models
    judge: Judge
    free: FreeCalls
    tools: Tools
    checks: Sequence[Check] = ()

    @staticmethod
    def assemble(
        store: Store,
        run: Run,
        kernels: Kernels,
        client: Client,
        budget: Budget,
        tools: Sequence[Tool],
        checks: Sequence[Check],
        local: LocalLabeller | None,
    ) -> "Host":
        board = Board(store, run)
        habits = StoredHabits(store, run.settings["fresh"])
        models = client.metered(budget, lambda call: board.record.spend(calls=1, **vars(call)), habits)
        judge = Judge(store, run, models, 2 * client.settings.concurrency, local)
        free = FreeCalls(models, board.record, {"root": run.settings["root"], "sub": run.settings["sub"]})
        return Host(run, kernels, board, models, judge, free, Tools(tools, board.record, run.id), checks)

    @property
    def input(self) -> Input:
        return self.kernels.input

    def offered_definitions(self) -> list[Listing]:
        """Those that a model may be shown: none quotes a row that has since been deleted."""
        listed = self.board.context.definitions()
        return [each for each in listed if found_in(self.input.rows, each.borrowed) == each.borrowed]

    @property
    def tool_docs(self) -> dict[str, str]:
        return dict(self.run.request["tools"])
