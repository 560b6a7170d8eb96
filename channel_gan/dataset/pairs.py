"""Checked, standardised (x, y) pairs, split into training and held-out blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from keras import ops

from channel_gan.dataset.input_range import InputRange
from channel_gan.dataset.layout import Layout, as_signal
from channel_gan.dataset.loops import Loop
from channel_gan.dsp.signals import real_columns
from channel_gan.layers.mean_response import polynomial_terms

MIN_ROWS = 200
MAX_WIDTH = 128
MAX_MEMORY = 256
HELD_OUT_SHARE = 0.1
# Several blocks, so that a sweep of power or SNR is held out along its whole length.
MAX_HELD_OUT_BLOCKS = 20
MIN_BLOCK_ROWS = 100
MIN_LOOP_BLOCK_ROWS = 25
EXCERPT_STRETCHES = 8


@dataclass(frozen=True)
class Pairs:
    """`x` and `y` are (n, width) float32. `clearance` counts the rows from each row to the nearest edge or break.

    `edges` are the first row of each unbroken stretch, then n. `loop` is the capture's, if its x repeats.
    """

    x: np.ndarray
    y: np.ndarray
    x_layout: Layout
    y_layout: Layout
    input_range: InputRange
    is_held_out: np.ndarray
    clearance: np.ndarray
    edges: np.ndarray
    loop: Loop | None

    @classmethod
    def prepare(cls, x: Any, y: Any, breaks: Sequence[int] = ()) -> Pairs:
        x, y = as_signal(x, "x"), as_signal(y, "y")
        _check_sizes(x, y)
        edges = _edges(len(x), breaks)
        loop = Loop.find(real_columns(x), edges)
        if loop and loop.can_spare_rows:
            is_held_out = _held_out_blocks(loop.changes, MIN_LOOP_BLOCK_ROWS)[loop.positions]
        else:
            is_held_out = _held_out_blocks(len(x), MIN_BLOCK_ROWS)
        x_train = x[~is_held_out]
        x_layout, y_layout = Layout.measure("x", x_train), Layout.measure("y", y[~is_held_out])
        return cls(
            x_layout.standardise(real_columns(x)),
            y_layout.standardise(real_columns(y)),
            x_layout,
            y_layout,
            InputRange.measure(x),
            is_held_out,
            _clearance(edges),
            edges,
            loop,
        )

    def rows(self, reach: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Indices of the training rows and of the held-out rows that have `reach` neighbours on each side."""
        clear = self.clearance >= reach
        return np.flatnonzero(clear & ~self.is_held_out), np.flatnonzero(clear & self.is_held_out)

    @cached_property
    def polynomial(self) -> np.ndarray:
        """The memory polynomial's terms for each row of x."""
        return ops.convert_to_numpy(polynomial_terms(self.x, self.x_layout.is_complex))

    @property
    def are_complex(self) -> bool:
        return self.x_layout.is_complex and self.y_layout.is_complex

    @property
    def longest_reach(self) -> int:
        """The most neighbours that can be asked for while three rows in four keep theirs."""
        return int(np.quantile(thin(self.clearance, 100_003), 0.25))

    def with_y(self, y: np.ndarray, reach: int) -> Pairs:
        """The same x with another y, which holds only for rows that have `reach` neighbours. No other row is used."""
        return replace(self, y=y, clearance=np.where(self.clearance < reach, -1, self.clearance))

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
        cut = {name: getattr(self, name)[rows] for name in ("x", "y", "is_held_out")}
        return replace(self, **cut, clearance=np.minimum(self.clearance[rows], _clearance(edges)), edges=edges)

    def padded_x(self, reach: int) -> np.ndarray:
        """x with `reach` rows of padding at each end, as the model pads it."""
        edge = np.tile(self.x_layout.standardise(self.input_range.rest), (reach, 1))
        return np.concatenate([edge, self.x, edge])


def thin(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of `rows`, in order. They are scattered, since a fixed stride could lock on to a symbol clock."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


def _check_sizes(x: np.ndarray, y: np.ndarray) -> None:
    if len(x) != len(y):
        raise ValueError(f"x and y must have the same length, but x has {len(x):,} rows and y has {len(y):,}.")
    if len(x) < MIN_ROWS:
        raise ValueError(f"Too few rows: fitting needs at least {MIN_ROWS}, but x has shape {x.shape}.")
    for name, signal in (("x", x), ("y", y)):
        width = real_columns(signal[:1]).shape[1]
        if width > MAX_WIDTH:
            raise ValueError(f"{name} has {width} real columns, and the limit is {MAX_WIDTH}. Rows must be samples.")


def _held_out_blocks(rows: int, least_rows: int) -> np.ndarray:
    blocks = int(np.clip(HELD_OUT_SHARE * rows // least_rows, 1, MAX_HELD_OUT_BLOCKS))
    position = (np.arange(rows) * (blocks / rows)) % 1
    return np.abs(position - 0.5) < HELD_OUT_SHARE / 2


def _edges(rows: int, breaks: Sequence[int]) -> np.ndarray:
    if any(not 0 <= start <= rows for start in breaks):
        raise ValueError(f"breaks must be row indices from 0 to {rows}, but received {list(breaks)}.")
    return np.unique([0, *breaks, rows])


def _clearance(edges: np.ndarray) -> np.ndarray:
    lengths = np.diff(edges)
    return np.concatenate([np.minimum(np.arange(length), np.arange(length)[::-1]) for length in lengths])
