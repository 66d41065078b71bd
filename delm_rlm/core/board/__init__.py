"""The board: what the peers of a run share. It stores, and decides nothing."""

from delm_rlm.core.board.context import SharedContext
from delm_rlm.core.board.queue import Queue
from delm_rlm.core.board.record import Record
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.store import Store


class Board:
    def __init__(self, store: Store, run: StoredRun) -> None:
        self.store, self.run = store, run
        self.queue = Queue(store, run)
        self.context = SharedContext(store, run)
        self.record = Record(store, run)
