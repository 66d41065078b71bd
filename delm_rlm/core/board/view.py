"""The shared context as a peer reads it."""

from dataclasses import dataclass

from delm_rlm.core.board import Board
from delm_rlm.core.board.entries import Entry
from delm_rlm.core.board.tasks import Task
from delm_rlm.llm import count_tokens
from delm_rlm.values import shorten

VIEW_TOKENS = 4000


class View:
    def __init__(self, board: Board) -> None:
        self._board = board

    def entries(self, task: Task) -> list[Entry]:
        return self._board.context.listed(self._board.run.asked(task.questions))

    def shows_work_of_others(self) -> bool:
        return True


class PrivateView(View):
    """For evaluations: a peer has only what its own task, and the tasks that it added, have found."""

    def entries(self, task: Task) -> list[Entry]:
        own = self._board.run.id, task.root_task
        return [entry for entry in super().entries(task) if (entry.run, entry.root_task) == own]

    def shows_work_of_others(self) -> bool:
        return False


@dataclass(frozen=True)
class Line:
    text: str
    time: float
    never_folds: bool = False

    @staticmethod
    def of(entry: Entry) -> "Line":
        if entry.is_pinned:
            return Line(entry.gist, entry.time, never_folds=True)
        title = (
            f'shared["{entry.name}"] ({entry.shape})'
            if entry.kind == "VALUE"
            else f'{entry.kind} "{entry.name}"'
        )
        caveat = "" if entry.status in ("verified", "supported") else f" [{entry.status}]"
        caveat += "".join(f" [{shorten(each, 200)}]" for each in entry.all_findings[:2])
        return Line(f"- {title}: {entry.gist}{caveat}", entry.time, entry.kind == "CONSTRAINT")


def render(lines: list[Line], room: int = VIEW_TOKENS) -> str:
    """Oldest first, so that prompts share a prefix. Past the cap the oldest fold away."""
    shown, folded = [], 0
    room -= sum(count_tokens(line.text) for line in lines if line.never_folds)
    for line in sorted(lines, key=lambda line: line.time, reverse=True):
        if line.never_folds or (room := room - count_tokens(line.text)) >= 0:
            shown.append(line.text)
        else:
            folded += 1
    if folded:
        shown.append(
            f"- ({folded} older entries are folded away: list(shared) names them, and unfold reads one)"
        )
    return "\n".join(reversed(shown))
