"""Runs a generator over a signal of any length, in blocks of two fixed sizes, so that each compiles once."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from keras import ops
from numpy.lib.stride_tricks import sliding_window_view

# Real values in a tile: few enough that the hidden layers stay in the processor's cache.
TILE_VALUES = 1 << 11
MIN_TILE_ROWS = 256
# The same for a block of tiles: enough to hide the cost of a call.
BLOCK_VALUES = 1 << 17
# A short signal gets a block of its own size, since even unused tiles are copied.
SMALL_TILES = 4
PIECE_VALUES = 1 << 14
WORKERS = min(os.cpu_count() or 1, 8)


class Block(NamedTuple):
    """Rows `first` to `stop` are computed, as tiles `step` rows apart. Those before `start` only fill the noise filter.

    Every tile begins `warm_up` rows early for the same reason. Of its `tiles`, only `used` hold rows.
    """

    first: int
    start: int
    stop: int
    step: int
    warm_up: int
    tiles: int

    @property
    def used(self) -> int:
        return max(1, -(-(self.stop - self.first - self.warm_up) // self.step))

    @property
    def size(self) -> int:
        """Rows in the used tiles."""
        return self.used * self.step + self.warm_up

    def cut(self, table: np.ndarray) -> np.ndarray:
        """`size` rows, and any margin round them, as (tiles, rows of a tile, width)."""
        rows = len(table) - (self.used - 1) * self.step
        tiles = np.empty((self.tiles, rows, table.shape[1]), np.float32)
        tiles[: self.used] = sliding_window_view(table, rows, axis=0)[:: self.step].mT
        return tiles

    def join(self, tiles: np.ndarray) -> np.ndarray:
        """Rows `start` to `stop`."""
        rows = tiles[:, self.warm_up :].reshape(-1, tiles.shape[-1])
        if self.start < self.warm_up:
            rows = np.concatenate([tiles[0, : self.warm_up], rows])
        return rows[: self.stop - self.start]


def plan_blocks(rows: int, width: int, memory: int, warm_up: int) -> Iterator[Block]:
    """Cover `rows` rows, where each depends on the noise of `warm_up` earlier ones. `width` is the widest array's."""
    step = max(MIN_TILE_ROWS, TILE_VALUES // width, 8 * (memory + warm_up))
    tiles = max(1, BLOCK_VALUES // (step * width))
    if rows <= SMALL_TILES * MIN_TILE_ROWS:
        step, tiles = MIN_TILE_ROWS, SMALL_TILES
    start = 0
    while start < rows:
        first = max(0, start - warm_up)
        block = Block(first, start, min(rows, first + warm_up + tiles * step), step, warm_up, tiles)
        yield block
        start = block.stop


def plan_pieces(rows: int, width: int, margin: int, context: int) -> Iterator[tuple[slice, slice]]:
    """Equally long pieces that need no padding, each with those of its rows that have their `margin` and are new."""
    size = min(rows, max(PIECE_VALUES // width, 8 * (margin + context)))
    start = 0
    while start < rows:
        first = min(max(start - margin, 0), rows - size)
        stop = rows if first + size == rows else first + size - margin
        yield slice(first, first + size), slice(start - first, stop - first)
        start = stop


class NoiseStream:
    """One seeded stream of noise rows, handed out to overlapping blocks in order."""

    def __init__(self, generator: Any, seed: int | None) -> None:
        self.generator, self.rng = generator, np.random.default_rng(seed)
        self.rows, self.first = np.zeros((0, generator.noise_width), np.float32), 0

    def take(self, block: Block) -> tuple[np.ndarray, ...]:
        """The block's tiles of noise and, for the parts that have one, their states at the start of each."""
        kept = self.rows[block.first - self.first :]
        fresh = self.rng.standard_normal((block.size - len(kept), kept.shape[1]), np.float32)
        self.rows, self.first = np.concatenate([kept, fresh]) if len(kept) else fresh, block.first
        if not (parts := self.generator.stateful_parts()):
            return (block.cut(self.rows),)
        if not block.start:
            self.starts = [*map(ops.convert_to_numpy, self.generator.starting_states(self.rows[None, :1]))]
        firsts = block.first + block.step * np.arange(block.tiles)
        states = (part.advance(start, firsts) for part, start in zip(parts, self.starts, strict=True))
        return block.cut(self.rows), *states


def padded_rows(read: Callable[[slice], np.ndarray], rows: int, first: int, stop: int, pad: np.ndarray) -> np.ndarray:
    """Rows `first` to `stop` of a signal of `rows` rows, with `pad` where they fall outside it."""
    inside = read(slice(max(first, 0), min(stop, rows)))
    if len(inside) == stop - first:
        return inside
    table = np.tile(pad.astype(np.float32), (stop - first, 1))
    table[max(-first, 0) :][: len(inside)] = inside
    return table


def in_parallel(jobs: Iterable[Callable[[], np.ndarray]]) -> Iterator[np.ndarray]:
    """The jobs' results in order, with only a few in flight. The first runs alone, since it may have to compile."""
    jobs = iter(jobs)
    if first := next(jobs, None):
        yield first()
    pending: deque[Future] = deque()
    with ThreadPoolExecutor(WORKERS) as pool:
        for job in jobs:
            pending.append(pool.submit(job))
            if len(pending) > 2 * WORKERS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
