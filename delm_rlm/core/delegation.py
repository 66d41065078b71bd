"""Checking the tasks that a cell adds."""

from collections.abc import Sequence
from dataclasses import replace

from delm_rlm.core.board.runs import RunSettings
from delm_rlm.core.board.tasks import Payload, Task
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.run import Run
from delm_rlm.core.syntax import UNREADABLE, statements
from delm_rlm.core.trace import Step

MAX_TASKS = 50


def may_delegate(settings: RunSettings, task: Task) -> bool:
    return task.depth < settings.max_depth and task.rows is None and len(task.questions) == 1


def subtask(
    parent: Task, name: str, brief: str | None, cell: str | None, after: list[str], payload: Payload
) -> Task:
    if not name or bool(brief) == bool(cell):
        raise Rejection("task", f"task {name!r} needs a name, and either a brief or a cell.")
    try:
        if cell and not statements(cell):
            raise SyntaxError("it is empty")
    except UNREADABLE as error:
        raise Rejection("task", f"the cell of task {name!r} is not valid Python: {error}") from None
    return parent.child(name, payload, depth=parent.depth + 1, after=after)


def added_tasks(run: Run, parent: Task, steps: Sequence[Step]) -> list[Task]:
    if any(step.error for step in steps):
        raise Rejection("task", "the cell failed, so its plan may be incomplete. Add the tasks again.")
    tasks = [make() for step in steps for make in step.new_tasks]
    if not may_delegate(run.settings, parent):
        raise Rejection("task", "this task cannot add tasks. Do the work here.")
    if len(tasks) > MAX_TASKS:
        raise Rejection("task", f"add at most {MAX_TASKS} tasks. To work on slices, add one with over=rows.")
    return [_with_dependencies(run, task, {each.name for each in tasks}) for task in tasks]


def _with_dependencies(run: Run, task: Task, siblings: set[str]) -> Task:
    """An entry is there already, so only tasks are waited for."""
    after = [other for other in task.after if other in siblings or run.board.queue.get(other)]
    if unknown := [
        other for other in task.after if other not in after and not run.board.context.named(other)
    ]:
        raise Rejection("task", f"task {task.name!r} comes after {unknown[0]!r}, which is no task or entry.")
    return replace(task, after=after)


def queue_tasks(run: Run, parent: Task, tasks: Sequence[Task]) -> None:
    context = run.board.context
    for task in tasks:
        # `shared[name]` must be this task's result or nothing, never what an earlier one left.
        while earlier := context.named(task.name):
            if earlier.run == run.id:
                raise Rejection("task", f"the name {task.name!r} is taken. Choose another.")
            context.retire(earlier.id)
    if not run.board.queue.delegate(parent, tasks):
        raise Rejection("task", "each task needs a name that no other task of this run has.")
