"""What was sent and what was received, from alignment through fitting to evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from channel_gan.dataset.alignment import Alignment


@dataclass(frozen=True, eq=False)
class Capture:
    """Row i of `y` is the answer to row i of `x`. Each is (n,) or (n, d), real or complex, in any units.

    Attributes:
        sample_rate: Rows a second, where it is known.
        breaks: The rows at which the recording restarts. No filter or tracked gain is fitted across one.
        conditions: Values that hold throughout the recording, such as {"temperature": 25}.
        alignment: The corrections that `align` made, if the capture came from it.
    """

    x: np.ndarray
    y: np.ndarray
    sample_rate: float | None = None
    breaks: Sequence[int] = ()
    conditions: Mapping[str, float] = field(default_factory=dict)
    alignment: Alignment | None = None

    def __post_init__(self) -> None:
        x, y = np.atleast_1d(self.x, self.y)
        if len(x) != len(y):
            raise ValueError(f"x and y must have the same length, but x has {len(x):,} rows and y has {len(y):,}.")
        if any(not 0 <= row <= len(x) or row != int(row) for row in self.breaks):
            raise ValueError(f"breaks must be row indices from 0 to {len(x)}, but received {list(self.breaks)}.")
        if self.sample_rate is not None and not 0 < self.sample_rate < np.inf:
            raise ValueError(f"sample_rate must be a positive number of hertz, but received {self.sample_rate}.")
        breaks = tuple(sorted({int(row) for row in self.breaks} - {0, len(x)}))
        for name, value in ("x", x), ("y", y), ("breaks", breaks):
            object.__setattr__(self, name, value)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def edges(self) -> np.ndarray:
        """The first row of each unbroken stretch, then n."""
        return np.array([0, *self.breaks, len(self)])

    def cut(self, start: int, stop: int) -> Capture:
        breaks = [row - start for row in self.breaks if start < row < min(stop, len(self))]
        return replace(self, x=self.x[start:stop], y=self.y[start:stop], breaks=breaks)

    def longest_stretch(self) -> Capture:
        longest = int(np.argmax(np.diff(self.edges)))
        return self.cut(*self.edges[longest : longest + 2])

    def inner_rows(self, margin: int) -> np.ndarray:
        """Mask of the rows with `margin` true neighbours on each side; the others would see padding."""
        return clearance(self.edges) >= margin


def as_capture(x: Any, y: Any = None, breaks: Sequence[int] = ()) -> Capture:
    """The arguments of `fit`, `hold_out` and `evaluate`: a capture, or the x, y and breaks of one."""
    if isinstance(x, Capture):
        if y is not None or len(breaks):
            raise ValueError("A Capture holds its own y and breaks. Give it alone, and any options by name.")
        return x
    if y is None:
        raise ValueError("y is missing. Give x and y, or one Capture.")
    return Capture(x, y, breaks=breaks)


def clearance(edges: np.ndarray) -> np.ndarray:
    """For each row, how many lie between it and the nearer end of its stretch."""
    lengths = np.diff(edges)
    since = np.arange(edges[-1]) - np.repeat(edges[:-1], lengths)
    return np.minimum(since, np.repeat(lengths, lengths) - 1 - since)
