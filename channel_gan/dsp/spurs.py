"""Spectral lines: where a signal has them, and one line's phase along it. Signals are real, (n, columns)."""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, optimize, signal

# Bins whose median is the level that a line stands above.
NEIGHBOURS = 129
MIN_ROWS, SEARCH_ROWS, SEARCH_VALUES = 2000, 1 << 18, 1 << 20
MOST_LINES = 16
# Noise alone reaches this prominence in fewer than one bin in 10¹⁰.
LINE = 60.0
# A line below this prominence is too weak to be tested for steadiness, so it must stand clear of its neighbours too.
TESTABLE = 1600.0
# With fewer cycles in the capture, a drifting offset could pass for a line.
LEAST_CYCLES = 32


class Line(NamedTuple):
    frequency: float  # Cycles a row.
    prominence_per_row: float


def added_lines(table: np.ndarray, x: np.ndarray, edges: np.ndarray) -> list[Line]:
    """The lines in the longest stretch of `table` that x does not account for, the most prominent first."""
    start, stop = edges[np.diff(edges).argmax() :][:2]
    rows = slice(start, min(stop, start + min(SEARCH_ROWS, SEARCH_VALUES // max(x.shape[1], table.shape[1]))))
    table, x = table[rows], x[rows]
    if len(table) < MIN_ROWS:
        return []
    by_column = prominence(table)
    heights = by_column.max(axis=1)
    least = np.clip(LINE * ndimage.median_filter(heights, 25) / 2, LINE, TESTABLE)
    bins = np.flatnonzero((heights > least) & (heights == ndimage.maximum_filter1d(heights, 9)))
    if not (bins := bins[np.minimum(bins, len(heights) - bins) > LEAST_CYCLES]).size:
        return []
    # A repeated or multitone x has lines of its own, and so has any distortion of it that is still unexplained.
    power = np.square(x).sum(axis=1, keepdims=True)
    sent = prominence(np.hstack([x, x * power, x * np.sqrt(power), x * x, power])).max(axis=1)
    bins = bins[ndimage.maximum_filter1d(sent, 5)[bins] < LINE / 2]
    bins = bins[np.argsort(-heights[bins])][:MOST_LINES]
    return [Line(_refine(table[:, by_column[peak].argmax()], peak), heights[peak] / len(table)) for peak in bins]


def prominence(table: np.ndarray) -> np.ndarray:
    """Each column's periodogram over its own running median, (n // 2 + 1, columns)."""
    window = signal.windows.hann(len(table)).astype(np.float32)
    power = np.abs(fft.rfft((table - table.mean(axis=0)).T * window)) ** 2
    # Rounding error is no line, however far it stands above the rest.
    floor = 1e-9 * power.mean(axis=1) + 1e-30
    return np.column_stack(
        [own / (ndimage.median_filter(own, NEIGHBOURS) + least) for own, least in zip(power, floor, strict=True)]
    )


class Stretches:
    """A signal cut at `edges`, and again into stretches of at least `rows` rows. A tone has one phase in each."""

    def __init__(self, edges: np.ndarray, rows: int, frequency: float) -> None:
        counts = np.maximum(np.diff(edges) // rows, 1)
        starts = [np.linspace(*span, False) for span in zip(edges[:-1], edges[1:], counts, strict=True)]
        self.starts = np.concatenate(starts).astype(int)
        self.lengths = np.diff(self.starts, append=edges[-1])
        time = np.arange(edges[-1])
        position = (time + 0.5 - np.repeat(self.starts, self.lengths)) / np.repeat(self.lengths, self.lengths)
        # The taper keeps other tones, and this one's mirror image, out of the measurement.
        self.taper = np.sin(np.pi * position.astype(np.float32)) ** 2
        angle = (2 * np.pi * (frequency * time % 1)).astype(np.float32)
        self.wave = np.cos(angle) + 1j * np.sin(angle)

    def measure(self, table: np.ndarray) -> np.ndarray:
        """The complex c, (stretches, columns), for which the tone in each stretch is Re(c wave)."""
        sums = np.add.reduceat(table * (self.taper * self.wave.conj())[:, None], self.starts, dtype=complex)
        return 2 * sums / np.add.reduceat(self.taper, self.starts, dtype=float)[:, None]

    def tone(self, measured: np.ndarray, amplitude: np.ndarray) -> np.ndarray:
        """The tone of this complex amplitude in each column, turned to the phase that each stretch measured."""
        turns = np.exp(1j * np.angle(measured @ amplitude.conj())).astype(np.complex64)
        return np.outer(np.repeat(turns, self.lengths) * self.wave, amplitude.astype(np.complex64)).real


def _refine(column: np.ndarray, peak: int) -> float:
    """The line's frequency in cycles a row, to a small part of a bin."""
    angle = -2 * np.pi * np.arange(len(column)) / len(column)
    shifted = column * np.hanning(len(column)) * np.exp(1j * peak * angle)
    best = optimize.minimize_scalar(lambda bins: -abs(shifted @ np.exp(1j * bins * angle)), bounds=(-1, 1))
    return (peak + best.x) / len(column)
