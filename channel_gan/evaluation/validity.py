"""The inputs for which a model can be trusted, and how many of the test rows lie beyond them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from channel_gan.model.channel_model import ChannelModel

MAX_NAMED_COLUMNS = 4


@dataclass(frozen=True)
class ValidRange:
    """`low` and `high` are for each real column (I then Q), and `peak` is the largest amplitude of each column.

    `share_covered` is how much of the range the test rows span, in the column where that is most.
    """

    low: list[float]
    high: list[float]
    peak: list[float]
    share_outside: float
    share_covered: float

    @classmethod
    def of(cls, model: ChannelModel, x: np.ndarray) -> ValidRange:
        seen = model.input_range
        low, high, peak = (np.asarray(limits, float).tolist() for limits in (seen.low, seen.high, seen.peak))
        table = model.x_layout.to_real(x)
        covered = np.ptp(table, axis=0) / np.where(np.equal(high, low), np.inf, np.subtract(high, low))
        return cls(low, high, peak, float(np.mean(seen.outside(table))), min(float(covered.max()), 1.0))

    def __str__(self) -> str:
        if len(self.peak) > MAX_NAMED_COLUMNS:
            spans = f"from {max(self.low):.3g} to {min(self.high):.3g} in every real column (some reach further)"
        elif len(self.peak) == 1:
            spans = self._span(0)
        else:
            spans = "; ".join(f"in column {column} {self._span(column)}" for column in range(len(self.peak)))
        beyond = f" {self.share_outside:.2%} of the test samples lie outside it." if self.share_outside >= 1e-4 else ""
        return f"The model is valid for inputs {spans}, the range that it was fitted on.{beyond}"

    def _span(self, column: int) -> str:
        if len(self.low) == len(self.peak):
            return f"from {self.low[column]:.3g} to {self.high[column]:.3g}"
        i, q = (f"{self.low[part]:.3g} to {self.high[part]:.3g}" for part in (2 * column, 2 * column + 1))
        return f"up to an amplitude of {self.peak[column]:.3g} (I from {i}, Q from {q})"
