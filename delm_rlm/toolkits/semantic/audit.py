"""Second opinions from the root model: on a random sample, which is the audit, and on doubtful rows."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

from delm_rlm import prompts
from delm_rlm.core.board import Board
from delm_rlm.core.board.runs import UNLESS_FRESH
from delm_rlm.core.run import Run
from delm_rlm.errors import InputError
from delm_rlm.toolkits.semantic.judgements import AWAITING_LOOK, Judgements
from delm_rlm.toolkits.semantic.operators import Operator
from delm_rlm.toolkits.semantic.texts import Row, Texts
from delm_rlm.values import shorten

LOW_AGREEMENT = 0.75
MIN_ROWS_TO_AUDIT, WEAK_ROWS_TO_AUDIT = 200, 20
SECOND_LOOK_SHARE, FEWEST_SECOND_LOOKS, MOST_SECOND_LOOKS = 0.02, 10, 200


class LowAgreement(InputError):
    """Goes back to the peer, which can sharpen the definition before the rest is paid for."""


@dataclass(frozen=True)
class Audit:
    sampled: int
    agreed: int

    @staticmethod
    def latest(board: Board, definition: str) -> "Audit | None":
        rows = board.store.run(
            "SELECT sampled, agreed FROM audits WHERE definition = :definition AND models = :models "
            f"AND location = :location AND {UNLESS_FRESH} ORDER BY rowid DESC LIMIT 1",
            board.run.scope | {"definition": definition, "models": board.run.models},
        )
        return Audit(*rows[0]) if rows else None

    @property
    def agreement(self) -> float:
        return self.agreed / self.sampled

    def margin(self, rows: int) -> int:
        """At 95%, the root model would label at most this many rows otherwise (Wilson's bound)."""
        z, n, rate = NormalDist().inv_cdf(0.95), self.sampled, 1 - self.agreement
        spread = z * (rate * (1 - rate) / n + z * z / (4 * n * n)) ** 0.5
        return round(rows * (rate + z * z / (2 * n) + spread) / (1 + z * z / n))


class SecondOpinions:
    def __init__(
        self,
        run: Run,
        operator: Operator,
        judgements: Judgements,
        ask_root: Callable[[Sequence[Row]], Awaitable[None]],
    ) -> None:
        self._run, self._operator, self._judgements, self._ask_root = run, operator, judgements, ask_root
        self._id = operator.definition.id
        self.is_audited = False
        self._looked_at: set[bytes] = set()

    @property
    def _are_possible(self) -> bool:
        settings = self._run.settings
        return self._operator.picks_a_term and settings.root != self._run.models.stand_in(settings.sub)

    def is_audit_due(self, new_rows: int) -> bool:
        if not self._are_possible or self.is_audited:
            return False
        fewest = WEAK_ROWS_TO_AUDIT if self._run.models.model("sub").habits.is_weak else MIN_ROWS_TO_AUDIT
        return new_rows >= fewest and not Audit.latest(self._run.board, self._id)

    def conclude_audit(self, sample: Sequence[Row], tell_peer: bool) -> None:
        stored, by = self._run.stored, self._judgements.caught_up().by
        opinions = [
            (text, by(stored.settings.root, key), by(stored.settings.sub, key)) for key, text in sample
        ]
        if not self._are_possible or not (compared := [each for each in opinions if None not in each]):
            return
        disputed = [(shorten(text, 200), root, sub) for text, root, sub in compared if root != sub]
        audit = Audit(len(compared), len(compared) - len(disputed))
        where = {name: stored.scope[name] for name in ("run", "workspace", "location")}
        self._run.board.store.insert(
            "audits", **where, models=stored.models, definition=self._id, **vars(audit)
        )
        if tell_peer and audit.agreement < LOW_AGREEMENT:
            raise LowAgreement(prompts.render("low_agreement", audit=audit, disputed=disputed[:8]))

    def repeat_audit(self, texts: Texts) -> None:
        """A resumed run must hear again what it was told, or it would go on with labels that it gave up."""
        own = "SELECT 1 FROM audits WHERE run = ? AND definition = ? AND agreed < sampled * ?"
        if not self.is_audited and self._run.board.store.scalar(own, [self._run.id, self._id, LOW_AGREEMENT]):
            self.is_audited = True
            self.conclude_audit(texts.sample(), tell_peer=True)

    async def look_again(self, texts: Texts) -> None:
        stored, looked_at = self._judgements.caught_up(), self._looked_at
        if not self._are_possible or AWAITING_LOOK not in stored.doubts:
            return
        doubtful = sorted(
            (key, at, best)
            for at, key in enumerate(texts.keys())
            if (best := stored.best(key, stored.newest)) is not None and stored.doubts[best] == AWAITING_LOOK
        )
        allowed = min(MOST_SECOND_LOOKS, max(FEWEST_SECOND_LOOKS, int(SECOND_LOOK_SHARE * len(texts))))
        looked_at.update(
            [key for key, _, _ in doubtful if key not in looked_at][: max(0, allowed - len(looked_at))]
        )
        # The others are settled first, so that a resumed run does not choose afresh among them.
        stored.settle([best for key, _, best in doubtful if key not in looked_at])
        chosen = [row for row in doubtful if row[0] in looked_at]
        await self._ask_root([texts.row(at) for _, at, _ in chosen])
        stored.settle([best for _, _, best in chosen])
