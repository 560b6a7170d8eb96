"""Finds a waveform that the transmitter played in a loop. Its repeats are not new inputs, so they cannot test a fit."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import signal

SEARCH_ROWS = 1 << 20
SEARCH_COLUMNS = 4
LEAST_OVERLAP, LASTING = 200, 4096
# Correlation of x with itself: it must fall below the first and come back above the second.
UNLIKE, ALIKE = 0.3, 0.8
# A step below this share of the largest is a pause.
STILL = 0.003
# A loop that changes on fewer rows may be a pulse, or a list of symbols that all matter.
MIN_CHANGES = 100


@dataclass(frozen=True)
class Loop:
    """A waveform of `period` rows, on `changes` of which it changes. `positions` counts those up to each row of x."""

    period: int
    changes: int
    positions: np.ndarray

    @property
    def can_spare_rows(self) -> bool:
        """Whether the same places can be held out in every repeat."""
        return self.changes >= MIN_CHANGES

    @classmethod
    def find(cls, x: np.ndarray, edges: np.ndarray) -> Loop | None:
        """x is real, (n, width). `edges` are the first row of each unbroken stretch, then n."""
        # Steps leave out a side condition or a sweep of power, which may differ from one repeat to the next.
        steps = _steps(x)
        steps[edges[:-1]] = 0
        if not (period := _period(steps[:SEARCH_ROWS])):
            return None
        stretches = [steps[start:stop] for start, stop in pairwise(edges)]
        waveform = _fold(max(stretches, key=len), period)
        # After a break, the waveform goes on from any place.
        shifts = [_place(stretch[:period], waveform) for stretch in stretches]
        places = (np.arange(len(x)) + np.repeat(shifts - edges[:-1], np.diff(edges))) % period
        size = np.linalg.norm(waveform, axis=1)
        so_far = np.cumsum(size > STILL * size.max())
        return cls(period, int(so_far[-1]), np.maximum(so_far - 1, 0)[places])


def _steps(x: np.ndarray) -> np.ndarray:
    """The change from the row before, in the columns that change fastest, each in units of its own spread."""
    first = x[:4096].astype(float)
    spread = first.std(axis=0) + 1e-300
    fastest = np.argsort(-np.diff(first, axis=0).std(axis=0) / spread, kind="stable")[:SEARCH_COLUMNS]
    chosen = x[:, fastest].astype(float)
    return (np.diff(chosen, axis=0, prepend=chosen[:1]) / (chosen.std(axis=0) + 1e-300)).astype(np.float32)


def _period(steps: np.ndarray) -> int | None:
    lags = min(3 * len(steps) // 4, len(steps) - LEAST_OVERLAP)
    if lags < 3:
        return None
    sums = signal.fftconvolve(steps, steps[::-1], axes=0).sum(axis=1)[len(steps) - 1 :][:lags]
    energy = np.cumsum(np.square(steps, dtype=float).sum(axis=1))
    before, after = energy[::-1][:lags], energy[-1] - np.append(0, energy[: lags - 1])
    # The floor keeps an overlap in which next to nothing was sent from counting.
    likeness = sums / (np.sqrt(before * after) + 1e-3 * energy[-1] + 1e-30)
    is_back = (likeness > ALIKE) & np.logical_or.accumulate(likeness < UNLIKE)
    if not is_back.any():
        return None
    # A header or a guard can come back sooner, but less exactly, than the whole waveform does.
    is_best = is_back & (likeness > likeness[is_back].max() - 0.02)
    first = int(is_best.argmax())
    period = first + int(likeness[first : first + first // 2 + 1].argmax())
    # A narrow-band signal comes back too, after each cycle of its carrier, but not for long.
    return period if likeness[: max(LASTING, period + 1)][-period:].max() > ALIKE else None


def _fold(steps: np.ndarray, period: int) -> np.ndarray:
    return np.pad(steps, [(0, -len(steps) % period), (0, 0)]).reshape(-1, period, steps.shape[1]).sum(axis=0)


def _place(stretch: np.ndarray, waveform: np.ndarray) -> int:
    """The row of the looped waveform from which it is most like `stretch`."""
    looped = np.concatenate([waveform, waveform[: len(stretch) - 1]])
    sums = signal.fftconvolve(looped, stretch[::-1], "valid", axes=0).sum(axis=1)
    so_far = np.cumsum(np.square(looped, dtype=float).sum(axis=1))
    energy = so_far[len(stretch) - 1 :] - so_far[: len(sums)]
    return int(np.argmax(sums / np.sqrt(energy + 1e-3 * energy.mean() + 1e-30)))
