"""When to stop: the one rule that every method shares. It sees only a distance on held-out pairs."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """In epochs. Training ends once `patience` of them, and a third of those so far, gain less than `tolerance`.

    With a `cooldown`, the learning rate then falls to zero over at least that many epochs, from the best weights.
    If the latter half of the epochs before it gained over `brisk`, the limit doubles first, up to `most_epochs`.
    """

    epochs: int
    patience: int
    tolerance: float = 0.0
    cooldown: int = 0
    check_every: int = 50
    brisk: float = math.inf
    most_epochs: int = 0


class StoppingRule:
    end: int
    cooling_from: int

    def __init__(self, schedule: Schedule, early_stop: bool) -> None:
        self.schedule, self.early_stop = schedule, early_stop
        self._limit_to(schedule.epochs)
        self.best, self._last_gain, self._at_last_gain = math.inf, 0, math.inf
        self._halfway_best = math.inf

    def rate(self, epoch: int) -> float:
        """The learning rate's factor."""
        return 1.0 if epoch <= self.cooling_from else (self.end - epoch) / (self.end - self.cooling_from)

    def keeps(self, epoch: int, distance: float) -> bool:
        """Take in a check, and say whether its weights are the ones to keep."""
        # Cooler weights are less noisy, and the least of many noisy checks flatters. So they win unless plainly worse.
        slack = 4 * self.schedule.tolerance if epoch > self.cooling_from else 0.0
        keep = distance < self.best + slack or not self.early_stop
        self.best = min(self.best, distance)
        if distance < self._at_last_gain - self.schedule.tolerance:
            self._last_gain, self._at_last_gain = epoch, distance
        if epoch <= self.cooling_from // 2:
            self._halfway_best = self.best
        about_to_cool = epoch <= self.cooling_from < epoch + self.schedule.check_every
        is_brisk = self.early_stop and self._halfway_best - self.best > self.schedule.brisk
        if about_to_cool and is_brisk and 2 * self.end <= self.schedule.most_epochs:
            self._halfway_best = self.best
            self._limit_to(2 * self.end)
        waited = epoch - self._last_gain
        if self.early_stop and epoch < self.cooling_from and waited >= max(self.schedule.patience, epoch // 3):
            self.reason = f"the held-out distance had not improved for {waited:,} epochs"
            self.reason += ", so the learning rate was annealed" if self.schedule.cooldown else ""
            self.cooling_from = epoch
            self.end = min(self.end, epoch + max(self.schedule.cooldown, epoch)) if self.schedule.cooldown else epoch
        return keep

    def _limit_to(self, epochs: int) -> None:
        self.end, self.cooling_from = epochs, epochs // 2 if self.schedule.cooldown else epochs
        self.reason = f"reached the limit of {epochs:,} epochs"
