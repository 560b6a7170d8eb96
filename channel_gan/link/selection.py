"""The one rule: a proposal is accepted if held-out rows gain more than its part costs, beyond chance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from channel_gan.dataset.pairs import thin
from channel_gan.link.draft import Draft
from channel_gan.link.evidence import BEYOND_DOUBT, NEGLIGIBLE, mean_and_error
from channel_gan.link.part import Part

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

# An estimator returns a draft that has its part, or None if it sees no sign of one. It changes nothing it is given.
type Estimator = Callable[[Draft, Trainer], Draft | None]

# In standard errors. Estimators screen out most of what chance could give, so the bar is low.
CERTAIN = 1.5
# In nats for each real output: a part that removes a tenth of the noise has been blurring those found before it.
BLURRING = 0.05
JUDGED_VALUES = 1 << 19
ALWAYS = -np.inf


@dataclass(frozen=True)
class Step:
    """One chance for a part to join the chain.

    Attributes:
        cost: The least gain that is worth having, in nats a row for each real output; or ALWAYS.
        then: The steps that estimate again whatever this part displaces or was blurring.
        needs_memory: It is skipped if rows are independent.
        is_refit: It only renews a part that is there, after a change to what that part acts on.
        when: Whether the step applies to a draft.
        rival: What the proposal must beat, if that is not the draft as it stands.
    """

    part: type[Part]
    estimate: Estimator
    cost: float = NEGLIGIBLE
    then: Sequence[Step] = ()
    needs_memory: bool = True
    is_refit: bool = False
    when: Callable[[Draft], bool] = lambda _: True
    rival: Callable[[Draft, Trainer], Draft] | None = None

    @property
    def kind(self) -> str:
        return self.part.kind


class Selection:
    """Takes the steps of one fit, and writes each outcome in the trainer's record."""

    def __init__(self, trainer: Trainer, forbidden: frozenset[str] = frozenset()) -> None:
        self.trainer, self.forbidden = trainer, forbidden
        self._last_outcome: dict[tuple, set[Part]] = {}

    def run(self, steps: Sequence[Step], draft: Draft) -> Draft:
        for step in steps:
            draft = self.take(step, draft)
        return draft

    def take(self, step: Step, draft: Draft) -> Draft:
        """The draft after this step. A step is not repeated until some other part has changed."""
        is_ruled_out = step.kind in self.forbidden or (step.needs_memory and draft.memory == 0)
        is_idle = not step.when(draft) or (step.is_refit and step.kind not in draft)
        if is_ruled_out or is_idle or self._last_outcome.get((step.estimate, step.rival)) == _parts_of(draft):
            return draft
        draft = self._decide(step, draft.without(step.kind) if step.is_refit else draft)
        self._last_outcome[step.estimate, step.rival] = _parts_of(draft)
        return draft

    def _decide(self, step: Step, draft: Draft) -> Draft:
        rival = step.rival(draft, self.trainer) if step.rival else draft
        if (proposal := step.estimate(draft, self.trainer)) is None:
            self._note(step.kind, None, False, "no sign of it")
            return rival
        if step.cost == ALWAYS:
            self._note(step.kind, None, True, "always there")
            return proposal
        # A proposal that has displaced other parts gets them back before it is compared.
        if has_displaced := bool(rival.findings.keys() - proposal.findings.keys()):
            proposal = self.run(step.then, proposal)
        gain, error = held_out_gain(rival, proposal)
        outputs = rival.pairs.y.shape[1]
        if step.kind in rival.forced and step.kind not in rival:
            is_accepted, reason = True, "forced"
        elif not gain > step.cost * outputs:
            is_accepted, reason = False, "gains less than it costs"
        elif not gain > min(CERTAIN * error, BEYOND_DOUBT):
            is_accepted, reason = False, "gains no more than chance could"
        else:
            is_accepted, reason = True, "gains"
        self._note(step.kind, gain if np.isfinite(gain) else None, is_accepted, reason)
        if not is_accepted:
            return rival
        return self.run(step.then, proposal) if gain > BLURRING * outputs and not has_displaced else proposal

    def _note(self, kind: str, gain: float | None, is_accepted: bool, reason: str) -> None:
        self.trainer.record.proposals.append({"name": kind, "gain": gain, "accepted": is_accepted, "reason": reason})


def _parts_of(draft: Draft) -> set[Part]:
    return {finding.part for finding in draft.findings.values()}


def held_out_gain(rival: Draft, proposal: Draft) -> tuple[float, float]:
    """The mean gain in nats a row, and its standard error, on the held-out rows for which both drafts hold."""
    pairs = rival.pairs
    rows = np.flatnonzero(pairs.is_held_out & rival.left.usable & proposal.left.usable)
    if len(rows) < 2:
        return np.nan, np.nan
    rows = thin(rows, JUDGED_VALUES // pairs.y.shape[1])
    return mean_and_error(rival.losses(rows) - proposal.losses(rows))
