"""A capture as a learner sees it: checked, standardised, and split into training and held-out blocks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from channel_gan.dataset.capture import Capture, clearance
from channel_gan.dataset.input_range import InputRange
from channel_gan.dataset.layout import Layout, as_signal
from channel_gan.dataset.loops import Loop
from channel_gan.dsp.signals import complex_columns, real_columns

MIN_ROWS = 200
MAX_WIDTH = 128
HELD_OUT_SHARE = 0.1
# Several blocks, so that a sweep of power or SNR is held out along its whole length.
MAX_HELD_OUT_BLOCKS = 20
MIN_BLOCK_ROWS = 100
MIN_LOOP_BLOCK_ROWS = 25
EXCERPT_STRETCHES = 8
RUN_ROWS = 100
# A pause is this many rows below this share of the mean power. Its rows count this much when blocks are held out.
SHORTEST_PAUSE, SILENT, PAUSE_WEIGHT = 32, 1e-3, 0.02
# Least squares adds about an eighth to the noise at this many rows for each unknown.
ROWS_PER_UNKNOWN = 8
# A loop's repeats average the noise away, but its inputs count only once.
UNKNOWNS_PER_LOOP_ROW = 0.6


@dataclass(frozen=True, eq=False)
class Pairs:
    """`x` and `y` are (n, width) float32, and y holds only on the `usable` rows.

    `edges` are the first row of each unbroken stretch, then n. `loop` is the capture's, if its x repeats.
    """

    x: np.ndarray
    y: np.ndarray
    x_layout: Layout
    y_layout: Layout
    input_range: InputRange
    is_held_out: np.ndarray
    usable: np.ndarray
    edges: np.ndarray
    loop: Loop | None

    @classmethod
    def prepare(cls, capture: Capture) -> Pairs:
        x, y, edges = as_signal(capture.x, "x"), as_signal(capture.y, "y"), capture.edges
        _check_sizes(x, y)
        loop = Loop.find(real_columns(x), edges)
        if loop and loop.can_spare_rows:
            is_held_out = _held_out_blocks(np.ones(loop.changes), MIN_LOOP_BLOCK_ROWS)[loop.positions]
        else:
            is_held_out = _held_out_blocks(_activity(x), MIN_BLOCK_ROWS)
        x_layout, y_layout = Layout.measure("x", x[~is_held_out]), Layout.measure("y", y[~is_held_out])
        tables = x_layout.standardise(real_columns(x)), y_layout.standardise(real_columns(y))
        return cls(*tables, x_layout, y_layout, InputRange.measure(x), is_held_out, np.ones(len(x), bool), edges, loop)

    def inner(self, before: int, after: int) -> np.ndarray:
        """Mask of the usable rows that have so many neighbours in their own stretch."""
        inner = self.usable.copy()
        for start, stop in zip(self.edges[:-1].tolist(), self.edges[1:].tolist(), strict=True):
            inner[start : min(start + max(before, 0), stop)] = inner[max(stop - after, start) : stop] = False
        return inner

    def rows(self, before: int = 0, after: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Indices of the training and of the held-out rows among those. One number stands for both sides."""
        inner = self.inner(before, before if after is None else after)
        return np.flatnonzero(inner & ~self.is_held_out), np.flatnonzero(inner & self.is_held_out)

    @property
    def are_complex(self) -> bool:
        return self.x_layout.is_complex and self.y_layout.is_complex

    def natural(self, table: np.ndarray) -> np.ndarray:
        """Real columns as complex ones, if both x and y are complex."""
        return complex_columns(table) if self.are_complex else table

    @cached_property
    def longest_memory(self) -> int:
        """The most neighbours that can be asked for on each side while three rows in four keep theirs."""
        return int(np.quantile(thin(clearance(self.edges), 100_003), 0.25))

    @property
    def most_unknowns(self) -> int:
        """How many weights for each output the pairs can settle."""
        inputs = self.loop.period if self.loop else len(self.x)
        return min(len(self.x) // ROWS_PER_UNKNOWN, int(UNKNOWNS_PER_LOOP_ROW * inputs))

    def excerpt(self, most: int) -> Pairs:
        """At most `most` rows, as stretches from all over the capture."""
        if len(self.x) <= most:
            return self
        length = most // EXCERPT_STRETCHES
        # Each stretch runs into a held-out block, so that even a small share of a capture has rows to test on.
        blocks = np.flatnonzero(self.is_held_out[1:] > self.is_held_out[:-1])
        blocks = blocks[np.linspace(0, len(blocks) - 1, EXCERPT_STRETCHES).astype(int)]
        starts = np.clip(blocks - 3 * length // 4, 0, len(self.x) - length)
        rows = (starts[:, None] + np.arange(length)).ravel()
        edges = np.union1d(length * np.arange(EXCERPT_STRETCHES + 1), np.flatnonzero(np.isin(rows, self.edges)))
        cut = {name: getattr(self, name)[rows] for name in ("x", "y", "is_held_out", "usable")}
        return replace(self, **cut, edges=edges)

    def padded_x(self, before: int, after: int) -> np.ndarray:
        """x with rows of padding at its ends, as the model pads it."""
        rest = self.x_layout.standardise(self.input_range.rest)
        return np.concatenate([np.tile(rest, (before, 1)), self.x, np.tile(rest, (after, 1))])


def thin(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of `rows`, in order. They are scattered, since a fixed stride could lock on to a symbol clock."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


def thin_runs(rows: np.ndarray, most: int) -> np.ndarray:
    """About `most` of `rows`, in scattered runs, for designs whose regressors are delays of each other."""
    runs = np.arange(len(rows)) // RUN_ROWS
    return rows if len(rows) <= most else rows[np.isin(runs, thin(np.arange(runs[-1] + 1), most // RUN_ROWS))]


def _check_sizes(x: np.ndarray, y: np.ndarray) -> None:
    if len(x) < MIN_ROWS:
        raise ValueError(f"Too few rows: fitting needs at least {MIN_ROWS}, but x has shape {x.shape}.")
    for name, signal in (("x", x), ("y", y)):
        width = real_columns(signal[:1]).shape[1]
        if width > MAX_WIDTH:
            raise ValueError(f"{name} has {width} real columns, and the limit is {MAX_WIDTH}. Rows must be samples.")


def _activity(x: np.ndarray) -> np.ndarray:
    """One where something is sent, and little in a pause. Evenly spaced blocks could all fall between packets."""
    power = ndimage.maximum_filter1d(np.square(np.abs(x), dtype=float).reshape(len(x), -1).sum(axis=1), SHORTEST_PAUSE)
    return np.where(power < SILENT * power.mean(), PAUSE_WEIGHT, 1.0)


def _held_out_blocks(weights: np.ndarray, least_rows: int) -> np.ndarray:
    blocks = int(np.clip(HELD_OUT_SHARE * weights.sum() // least_rows, 1, MAX_HELD_OUT_BLOCKS))
    position = ((np.cumsum(weights) - weights) * (blocks / weights.sum())) % 1
    return np.abs(position - 0.5) < HELD_OUT_SHARE / 2
