"""Second opinions from the root model: on a random sample, which is the audit, and on doubtful rows."""

from collections.abc import Awaitable, Callable, Iterable, Sequence

import numpy as np

from delm_rlm import prompts
from delm_rlm.core.run import Run
from delm_rlm.errors import InputError
from delm_rlm.toolkits.semantic.audits import LOW_AGREEMENT, MIN_ROWS_TO_AUDIT, Audit, Audits
from delm_rlm.toolkits.semantic.job import Job
from delm_rlm.toolkits.semantic.judgements import AWAITING_LOOK, Judgements
from delm_rlm.toolkits.semantic.operators import Operator
from delm_rlm.toolkits.semantic.texts import Row, Texts, numbers_of
from delm_rlm.values import shorten

WEAK_ROWS_TO_AUDIT = 20
SECOND_LOOK_SHARE, FEWEST_SECOND_LOOKS, MOST_SECOND_LOOKS = 0.02, 10, 200


class LowAgreement(InputError):
    """Goes back to the peer, which can sharpen the definition before the rest is paid for."""


Opinions = dict[bytes, tuple[str, str, str]]
"""By key: the text, the root model's label and the sub-model's."""


def _tell_if_low(opinions: Opinions) -> None:
    disputed = [(shorten(text, 200), root, sub) for text, root, sub in opinions.values() if root != sub]
    if opinions and (audit := Audit(len(opinions), len(opinions) - len(disputed))).agreement < LOW_AGREEMENT:
        raise LowAgreement(prompts.render("low_agreement", audit=audit, disputed=disputed[:8]))


class SecondOpinions:
    def __init__(
        self,
        run: Run,
        operator: Operator,
        judgements: Judgements,
        ask_root: Callable[[Sequence[Row]], Awaitable[None]],
    ) -> None:
        self._run, self._operator, self._judgements, self._ask_root = run, operator, judgements, ask_root
        self._audits = Audits(run.board, operator.definition.id)
        self.is_audited = False
        self._looked_at: set[bytes] = set()

    @property
    def _are_possible(self) -> bool:
        settings = self._run.settings
        are_two = settings.root != settings.sub and not self._run.models.root_stands_in
        return self._operator.picks_a_term and are_two

    def marks(self, texts: Texts) -> np.ndarray:
        return self._audits.marks(texts.numbers)

    def draw(self, job: Job, texts: Texts, left_to_others: Iterable[bytes] = ()) -> None:
        if self._are_possible and not self.is_audited:
            is_own = (texts.numbers > 0) & ~np.isin(texts.numbers, numbers_of(left_to_others))
            job.draw(texts, is_own & (self.marks(texts) == 0))

    def is_audit_due(self, job: Job) -> bool:
        if not self._are_possible or self.is_audited:
            return False
        fewest = WEAK_ROWS_TO_AUDIT if self._run.models.model("sub").habits.is_weak else MIN_ROWS_TO_AUDIT
        is_done_by_another = self._audits.marks(numbers_of(key for key, _ in job.sample)).any()
        return sum(map(len, job.population)) >= fewest and not is_done_by_another

    def conclude_audit(self, job: Job, tell_peer: bool) -> None:
        if opinions := self._opinions(job.sample):
            disputed = (key for key, (_, root, sub) in opinions.items() if root != sub)
            self._audits.add(np.concatenate(job.population), numbers_of(opinions), numbers_of(disputed))
            if tell_peer:
                _tell_if_low(opinions)

    def repeat_audit(self, texts: Texts) -> None:
        """A resumed run must hear again what it was told, or it would go on with labels that it gave up."""
        if not self.is_audited and (sampled := self._audits.low_in_this_run(texts.numbers)) is not None:
            self.is_audited = True
            _tell_if_low(self._opinions(texts.sample(sampled)))

    def _opinions(self, sample: Sequence[Row]) -> Opinions:
        settings, by = self._run.settings, self._judgements.caught_up().by
        both = ((key, text, by(settings.root, key), by(settings.sub, key)) for key, text in sample)
        return {
            key: (text, root, sub) for key, text, root, sub in both if root and sub and self._are_possible
        }

    @property
    def may_look_again(self) -> bool:
        return self._are_possible and AWAITING_LOOK in self._judgements.caught_up().doubts

    async def look_again(self, texts: Texts) -> None:
        stored, looked_at = self._judgements.caught_up(), self._looked_at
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
