"""The audit: the root model labels a random sample of the rows again, if it is not the sub-model."""

from collections.abc import Iterable, Sequence

import numpy as np

from delm_rlm import prompts
from delm_rlm.core.run import Run
from delm_rlm.errors import InputError
from delm_rlm.toolkits.semantic.audits import LOW_AGREEMENT, MIN_ROWS_TO_AUDIT, Audit, Audits
from delm_rlm.toolkits.semantic.job import Job
from delm_rlm.toolkits.semantic.judgements import Judgements
from delm_rlm.toolkits.semantic.operators import Operator
from delm_rlm.toolkits.semantic.texts import Row, Texts, numbers_of
from delm_rlm.values import shorten

WEAK_ROWS_TO_AUDIT = 20


class LowAgreement(InputError):
    """Goes back to the peer, which can sharpen the definition before the rest is paid for."""


Opinions = dict[bytes, tuple[str, str, str]]
"""By key: the text, the root model's label and the sub-model's."""


def _tell_if_low(opinions: Opinions) -> None:
    disputed = [(shorten(text, 200), root, sub) for text, root, sub in opinions.values() if root != sub]
    if opinions and (audit := Audit(len(opinions), len(opinions) - len(disputed))).agreement < LOW_AGREEMENT:
        raise LowAgreement(prompts.render("low_agreement", audit=audit, disputed=disputed[:8]))


class Auditor:
    def __init__(self, run: Run, operator: Operator, judgements: Judgements) -> None:
        self._run, self._operator, self._judgements = run, operator, judgements
        self._audits = Audits(run.board, operator.definition.id)
        self.has_begun = False

    @property
    def _is_possible(self) -> bool:
        settings = self._run.settings
        are_two = settings.root != settings.sub and not self._run.models.root_stands_in
        return self._operator.picks_a_term and are_two

    def marks(self, texts: Texts) -> np.ndarray:
        return self._audits.marks(texts.numbers)

    def draw(self, job: Job, texts: Texts, left_to_others: Iterable[bytes] = ()) -> None:
        if self._is_possible and not self.has_begun:
            is_own = (texts.numbers > 0) & ~np.isin(texts.numbers, numbers_of(left_to_others))
            job.draw(texts, is_own & (self.marks(texts) == 0))

    def is_due(self, job: Job) -> bool:
        if not self._is_possible or self.has_begun:
            return False
        fewest = WEAK_ROWS_TO_AUDIT if self._run.models.model("sub").habits.is_weak else MIN_ROWS_TO_AUDIT
        is_done_by_another = self._audits.marks(numbers_of(key for key, _ in job.sample)).any()
        return sum(map(len, job.population)) >= fewest and not is_done_by_another

    def conclude(self, job: Job, tell_peer: bool) -> None:
        if opinions := self._opinions(job.sample):
            disputed = (key for key, (_, root, sub) in opinions.items() if root != sub)
            self._audits.add(np.concatenate(job.population), numbers_of(opinions), numbers_of(disputed))
            if tell_peer:
                _tell_if_low(opinions)

    def repeat(self, texts: Texts) -> None:
        """A resumed run must hear again what it was told, or it would go on with labels that it gave up."""
        if not self.has_begun and (sampled := self._audits.low_in_this_run(texts.numbers)) is not None:
            self.has_begun = True
            _tell_if_low(self._opinions(texts.sample(sampled)))

    def _opinions(self, sample: Sequence[Row]) -> Opinions:
        settings, by = self._run.settings, self._judgements.caught_up().by
        both = ((key, text, by(settings.root, key), by(settings.sub, key)) for key, text in sample)
        return {key: (text, root, sub) for key, text, root, sub in both if root and sub and self._is_possible}
