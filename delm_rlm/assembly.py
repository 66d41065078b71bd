"""Where a run is put together: which toolkits it gets, and what an evaluation's switches change."""

from collections.abc import Sequence
from functools import partial

from delm_rlm import prompts
from delm_rlm.core import in_kernel
from delm_rlm.core.board import Board
from delm_rlm.core.board.habits import StoredHabits
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.tasks import Task
from delm_rlm.core.board.view import PrivateView, View
from delm_rlm.core.delegation import may_delegate
from delm_rlm.core.gate.gate import Gate, OpenGate
from delm_rlm.core.kernels import Kernels
from delm_rlm.core.replies import StoredReplies
from delm_rlm.core.run import Check, Run, Tool
from delm_rlm.core.toolkit import Toolkit
from delm_rlm.llm import Budget, Client
from delm_rlm.toolkits.documents import no_code
from delm_rlm.toolkits.installed import DocumentsToolkit, SemanticToolkit, TablesToolkit, UserTools


def toolkits_for(run: StoredRun) -> list[type[Toolkit]]:
    """Those that the input calls for, in the order of their paragraphs in the prompt."""
    request = run.request
    wanted: dict[type[Toolkit], object] = {
        TablesToolkit: request.rows,
        DocumentsToolkit: request.is_text,
        UserTools: request.tools,
        SemanticToolkit: True,
    }
    return [toolkit for toolkit, is_wanted in wanted.items() if is_wanted]


def reserved_names() -> set[str]:
    """Those that a user's tool may not have."""
    toolkits = (TablesToolkit, DocumentsToolkit)
    return {
        *set(in_kernel.INPUT) - {"tables"},  # which a tool of that name replaces
        *in_kernel.NAMES,
        *SemanticToolkit.names(),
        *(name for each in toolkits for name in each.kernel_names().names),
    }


def system_prompt(run: StoredRun, task: Task) -> str:
    delegates = may_delegate(run.settings, task)
    return prompts.render(
        "peer" if run.settings.code else "peer_no_code",
        size=run.request.rows,
        has_tables=bool(run.request.tables),
        may_delegate=delegates,
        toolkits=[toolkit.prompt(run, delegates) for toolkit in toolkits_for(run)],
    )


def assemble(
    board: Board,
    kernels: Kernels,
    client: Client,
    budget: Budget,
    tools: Sequence[Tool],
    checks: Sequence[Check],
) -> Gate:
    """The gate, which holds the run."""
    settings = board.run.settings
    habits = StoredHabits(board.store, settings.fresh)
    models = client.metered(budget, lambda call: board.record.spend(calls=1, **vars(call)), habits)
    run = Run(
        board,
        View(board) if settings.sharing else PrivateView(board),
        kernels,
        models,
        StoredReplies(models, board),
        system_prompt=partial(system_prompt, board.run),
        check_cell=(lambda _: None) if settings.code else no_code.check,
        tools=tools,
        checks=checks,
    )
    gate = Gate(run) if settings.gate else OpenGate(run)
    run.toolkits.extend(toolkit(run, gate) for toolkit in toolkits_for(board.run))  # type: ignore[call-arg]
    return gate
