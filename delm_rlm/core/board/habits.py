"""What was learned of each model, kept so that no later run pays to learn it again."""

import json
from dataclasses import asdict

from delm_rlm.core.board.store import Store
from delm_rlm.llm import Habits


class StoredHabits:
    def __init__(self, store: Store, fresh: bool) -> None:
        self._store, self._fresh = store, fresh

    def recall(self, model: str) -> Habits | None:
        spec = not self._fresh and self._store.scalar("SELECT spec FROM habits WHERE model = ?", [model])
        return Habits(**json.loads(spec)) if spec else None

    def remember(self, model: str, habits: Habits) -> None:
        self._store.insert("habits", model=model, spec=json.dumps(asdict(habits)))
