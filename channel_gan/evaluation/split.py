"""Contiguous parts of a capture: the test block, and the rows whose neighbours are known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MIN_TEST_ROWS = 100
MAX_TEST_ROWS = 400_000
MAX_TEST_VALUES = 1_600_000


@dataclass(frozen=True)
class Block:
    """Rows of x and y in time order. `breaks` are the rows that do not follow on from the row before."""

    x: np.ndarray
    y: np.ndarray
    breaks: Sequence[int] = ()

    def __post_init__(self) -> None:
        if len(self.x) != len(self.y):
            raise ValueError(f"x has {len(self.x):,} rows and y has {len(self.y):,}. Give one row of y for each of x.")

    def __len__(self) -> int:
        return len(self.x)

    def cut(self, start: int, stop: int) -> Block:
        breaks = tuple(int(row - start) for row in self.breaks if start < row < stop)
        return Block(self.x[start:stop], self.y[start:stop], breaks)

    def longest_stretch(self) -> Block:
        edges = [0, *sorted(self.breaks), len(self)]
        longest = int(np.argmax(np.diff(edges)))
        return self.cut(edges[longest], edges[longest + 1])

    def inner_rows(self, margin: int) -> np.ndarray:
        """Mask of the rows with `margin` true neighbours on each side; the others would see padding."""
        inner = np.ones(len(self), bool)
        for edge in (0, *self.breaks, len(self)):
            inner[max(edge - margin, 0) : edge + margin] = False
        return inner

    @property
    def most_test_rows(self) -> int:
        """Rows beyond this many would slow the evaluation and hardly sharpen it."""
        real_width = int(np.prod(self.y.shape[1:])) * (2 if np.iscomplexobj(self.y) else 1)
        return min(MAX_TEST_ROWS, MAX_TEST_VALUES // real_width)


def hold_out(x: np.ndarray, y: np.ndarray, breaks: Sequence[int] = (), fraction: float = 0.2) -> tuple[Block, Block]:
    """Split a capture into a block to fit on and the last `fraction` of its rows, to evaluate on."""
    if not 0 < fraction < 1:
        raise ValueError(f"The test fraction must lie between 0 and 1, but is {fraction}.")
    capture = Block(np.asarray(x), np.asarray(y), breaks)
    test_rows = min(round(fraction * len(capture)), capture.most_test_rows)
    if test_rows < MIN_TEST_ROWS:
        raise ValueError(
            f"Too few rows: {fraction:.0%} of {len(capture):,} leaves {test_rows} to test on, and {MIN_TEST_ROWS} are "
            f"needed. Record at least {int(np.ceil(MIN_TEST_ROWS / fraction)):,} rows."
        )
    boundary = len(capture) - test_rows
    return capture.cut(0, boundary), capture.cut(boundary, len(capture))
