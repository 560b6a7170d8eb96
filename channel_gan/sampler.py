"""Runs a generator over a signal of any length, in blocks of a few fixed sizes, so that each compiles once."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from keras import ops

SMALL_BLOCK = 512
# Real values of output in a large block: few enough that the hidden layers stay in the processor's cache.
LARGE_BLOCK_VALUES = 1 << 14
EAGER_BLOCK = 1 << 14
WORKERS = min(os.cpu_count() or 1, 8)


class Block(NamedTuple):
    """Rows `first` to `first + size` are computed. Those before `start` only fill the noise filter."""

    first: int
    start: int
    stop: int
    size: int


def plan_blocks(rows: int, width: int, warm_up: int) -> Iterator[Block]:
    """Cover `rows` rows of `width` outputs, where each row depends on the noise of `warm_up` earlier ones."""
    large = max(SMALL_BLOCK, LARGE_BLOCK_VALUES // width, 8 * warm_up)
    size = SMALL_BLOCK + warm_up if rows <= 2 * SMALL_BLOCK else large
    start = 0
    while start < rows:
        first = max(0, start - warm_up)
        block = Block(first, start, min(rows, first + size), size)
        yield block
        start = block.stop


def padded_rows(read: Callable[[slice], np.ndarray], rows: int, first: int, stop: int, pad: np.ndarray) -> np.ndarray:
    """Rows `first` to `stop` of a signal of `rows` rows, with `pad` where they fall outside it, as a batch of one."""
    inside = read(slice(max(first, 0), min(stop, rows)))
    if len(inside) == stop - first:
        return inside[None]
    table = np.tile(pad.astype(np.float32), (stop - first, 1))
    table[max(-first, 0) :][: len(inside)] = inside
    return table[None]


def apply_in_blocks(function: Callable[[Any], Any], padded: np.ndarray, reach: int) -> np.ndarray:
    """A function of one sequence that consumes `reach` rows at each end, uncompiled: for work that is done once."""
    starts = range(0, len(padded) - 2 * reach, EAGER_BLOCK)
    blocks = (ops.convert_to_tensor(padded[None, start : start + EAGER_BLOCK + 2 * reach]) for start in starts)
    return np.concatenate([ops.convert_to_numpy(function(block))[0] for block in blocks])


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
