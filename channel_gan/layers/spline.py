"""A monotone rational-quadratic spline (Durkan et al., 2019) that gives standard-normal noise any shape.

Knots grow outwards from the middle one, so a change in a tail never moves the bulk, and no range is fixed. Beyond the
outer knots the map is linear, which keeps the tails Gaussian. All-zero parameters give the identity.
"""

import operator
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from keras import ops

from channel_gan.layers.base import Tensor

INITIAL_SPAN = 8.0
LOG_LIMIT = 9.0


def parameter_count(bins: int) -> int:
    """The middle knot's place, each bin's log width and log slope, and each knot's log derivative."""
    return 3 * bins + 2


class _Bin(NamedTuple):
    epsilon: Tensor
    value: Tensor
    width: Tensor
    height: Tensor
    low_derivative: Tensor
    high_derivative: Tensor


def shape_noise(epsilon: Tensor, parameters: Tensor) -> Tensor:
    """Epsilon (nets, n) through the splines of `parameters` (nets, parameter_count, n)."""
    at = _find_bin(epsilon, parameters, inverse=False)
    inside = ops.clip(epsilon - at.epsilon, 0.0, at.width)
    beyond = epsilon - at.epsilon - inside
    t, slope = inside / at.width, at.height / at.width
    share = (slope * t * t + at.low_derivative * t * (1 - t)) / _denominator(at, t, slope)
    return at.value + at.height * share + beyond * ops.where(beyond < 0, at.low_derivative, at.high_derivative)


def unshape_noise(value: Tensor, parameters: Tensor) -> tuple[Tensor, Tensor]:
    """The epsilon that `shape_noise` maps to `value`, and the log of that map's derivative there."""
    at = _find_bin(value, parameters, inverse=True)
    inside = ops.clip(value - at.value, 0.0, at.height)
    beyond = value - at.value - inside
    share, slope = inside / at.height, at.height / at.width
    # The odds t / (1 - t) solve a quadratic. Each branch is the form of its root that does not cancel.
    b = at.low_derivative * (1 - share) - at.high_derivative * share
    root = ops.abs(b) + ops.sqrt(b * b + 4 * slope * slope * share * (1 - share))
    odds_for = ops.where(b > 0, 2 * slope * share, root)
    odds_against = ops.where(b > 0, root, 2 * slope * (1 - share))
    t = odds_for / (odds_for + odds_against)
    curve = at.high_derivative * t * t + 2 * slope * t * (1 - t) + at.low_derivative * (1 - t) * (1 - t)
    derivative = curve * ops.square(slope / _denominator(at, t, slope))
    return at.epsilon + t * at.width + beyond / derivative, ops.log(derivative)


def _bounded_exp(log: Tensor) -> Tensor:
    return ops.exp(ops.clip(log, -LOG_LIMIT, LOG_LIMIT))


def _denominator(at: _Bin, t: Tensor, slope: Tensor) -> Tensor:
    return slope * (t * t + (1 - t) * (1 - t)) + (at.low_derivative + at.high_derivative) * t * (1 - t)


def _find_bin(point: Tensor, parameters: Tensor, inverse: bool) -> _Bin:
    bins = (parameters.shape[1] - 2) // 3
    middle, log_width, log_slope, log_bend = ops.split(parameters, [1, 1 + bins, 1 + 2 * bins], axis=1)
    log_slope = ops.clip(log_slope, -LOG_LIMIT, LOG_LIMIT)
    width = _bounded_exp(log_width) * (INITIAL_SPAN / bins)
    height = width * ops.exp(log_slope)
    # A knot's derivative starts from the slopes on its two sides, so the spline is smooth unless told otherwise.
    below, above = [0, *range(bins)], [*range(bins), bins - 1]
    if inverse:
        # Whole tables and a one-hot sum have a cheap gradient, which training needs.
        outwards = np.tri(bins, k=-1, dtype="float32") - (np.arange(bins) < bins // 2)
        epsilon, value = middle + ops.matmul(outwards, width), ops.matmul(outwards, height)
        halves = np.eye(bins, dtype="float32") / 2
        log_derivative = log_bend + ops.matmul(halves[below] + halves[above], log_slope)
        passed = ops.cast(point[:, None] >= value[:, 1:], "float32")
        chosen = ops.pad(passed, [[0, 0], [1, 0], [0, 0]], constant_values=1)
        chosen = chosen - ops.pad(passed, [[0, 0], [0, 1], [0, 0]])
        tables = (epsilon, value, width, height, log_derivative[:, :-1], log_derivative[:, 1:])
        at = [ops.sum(chosen * table, axis=1) for table in tables]
    else:
        # Row by row, with a chain of selects, sampling fuses into one pass.
        width, height, log_slope, log_bend = (ops.unstack(t, axis=1) for t in (width, height, log_slope, log_bend))
        log_derivative = [
            bend + (log_slope[low] + log_slope[high]) / 2
            for bend, low, high in zip(log_bend, below, above, strict=True)
        ]
        edges = _lower_edges(middle[:, 0], width), _lower_edges(0.0, height)
        at, *later = map(list, zip(*edges, width, height, log_derivative[:-1], log_derivative[1:], strict=True))
        for row in later:
            passed = point >= row[0]
            at = [ops.where(passed, new, held) for new, held in zip(row, at, strict=True)]
    return _Bin._make([*at[:4], *map(_bounded_exp, at[4:])])


def _lower_edges(middle: Tensor, sizes: list[Tensor]) -> list[Tensor]:
    half = len(sizes) // 2
    downwards = list(accumulate(sizes[half - 1 :: -1], operator.sub, initial=middle))
    return [*downwards[:0:-1], *accumulate(sizes[half:-1], initial=middle)]
