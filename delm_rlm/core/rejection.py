"""How a check says no."""


class Rejection(Exception):
    """`reason` says what to fix. Only the proposer reads it, since it may repeat the rejected value."""

    def __init__(self, check: str, reason: str) -> None:
        super().__init__(check, reason)
        self.check, self.reason = check, reason


class Warnings:
    """Doubts that are raised once. A peer that proposes the same again has had its second look."""

    def __init__(self) -> None:
        self._given: set[str] = set()
        self._giving: set[str] = set()

    def once(self, check: str, reason: str) -> None:
        if reason not in self._given:
            self._giving.add(reason)
            raise Rejection(check, reason)

    def next_turn(self) -> None:
        self._given |= self._giving
