"""The inputs that a capture covered, and so the inputs for which its model holds."""

from dataclasses import dataclass

import numpy as np

from channel_gan.dsp.signals import real_columns

# A fresh signal of the same kind passes the capture's extremes by a little. This share of the peak is let through.
MARGIN = 0.05


@dataclass(frozen=True)
class InputRange:
    """In the user's units: `low` and `high` for each real column, and the `peak` amplitude of each column of x."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    peak: tuple[float, ...]

    @classmethod
    def measure(cls, x: np.ndarray) -> InputRange:
        table = real_columns(x)
        low, high = table.min(axis=0).astype(float), table.max(axis=0).astype(float)
        peak = np.abs(x).reshape(len(x), -1).max(axis=0) if np.iscomplexobj(x) else np.maximum(-low, high)
        return cls(tuple(low.tolist()), tuple(high.tolist()), tuple(peak.tolist()))

    @property
    def rest(self) -> np.ndarray:
        """The row that pads a sequence's edges: zero, or the nearest value to it in a column that never gets there."""
        return np.clip(0.0, self.low, self.high)

    def outside(self, x_real: np.ndarray) -> np.ndarray:
        """For each row of (n, width), whether it leaves the range."""
        columns = np.asarray(x_real).T
        rows = np.zeros(columns.shape[1], bool)
        for column, low, high in zip(columns, self.low, self.high, strict=True):
            slack = MARGIN * (high - low) / 2 + 1e-6 * abs(high)
            rows |= (column < low - slack) | (column > high + slack)
        if len(self.peak) < len(self.low):
            for i, q, peak in zip(columns[::2], columns[1::2], self.peak, strict=True):
                rows |= np.square(i / (peak or 1)) + np.square(q / (peak or 1)) > (1 + MARGIN) ** 2
        return rows
