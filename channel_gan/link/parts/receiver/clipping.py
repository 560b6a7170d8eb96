"""A converter whose outputs stop at its rails."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops
from scipy import stats

from channel_gan.dataset.pairs import thin
from channel_gan.dsp.least_squares import predict, solve_normal
from channel_gan.dsp.polynomial import largest_polynomial
from channel_gan.dsp.signals import real_columns
from channel_gan.layers.base import Tensor, register
from channel_gan.link.chain import HALF_LOG_TWO_PI
from channel_gan.link.draft import Draft
from channel_gan.link.part import Part, Stage, Wave
from channel_gan.link.parts.propagation.filter import Filter, linear_polynomial, without_response

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

# In standard deviations of y: where a column has no rail, and how near to one a value counts as on it.
NO_RAIL, ON_RAIL = 1e4, 1e-5
# A rail holds at least this many values, and this many times as many as any of the next few values do.
LEAST_ON_RAIL, PILE, NEIGHBOURS = 10, 3, 8
FITTED_VALUES, MOST_TERMS, ROUNDS = 1 << 22, 200, 20


@register
class Clipping(Part):
    """Clips each real column to `low` and `high`. The mean and the odds of a rail take the noise for Gaussian."""

    kind, stage = "clipping", Stage.CONVERTER

    def __init__(self, low: Sequence[float], high: Sequence[float], deviation: Sequence[float], **kwargs: Any) -> None:
        super().__init__({"low": list(low), "high": list(high), "deviation": list(deviation)}, **kwargs)
        self.low, self.high, self.deviation = np.array([low, high, deviation], "float32")

    def respond(self, wave: Wave) -> Wave:
        low, high, deviation = map(ops.convert_to_tensor, (self.low, self.high, self.deviation))

        def excess(by: Tensor) -> Tensor:
            """What the noise adds, on average, to the part of the signal that lies beyond a rail."""
            u = ops.minimum(ops.abs(by) / deviation, 6.0)
            return (ops.exp(-u * u / 2 - HALF_LOG_TWO_PI) - u * _normal_cdf(-u)) * deviation

        clipped = ops.clip(wave.signal, low, high)
        return replace(wave, signal=clipped + excess(wave.signal - low) - excess(wave.signal - high))

    def call(self, wave: Wave, noise: Tensor = None, state: Tensor = None) -> Wave:
        return replace(wave, signal=ops.clip(wave.signal + wave.noise, self.low, self.high), noise=0 * wave.noise)

    def invert(self, wave: Wave, noise: Tensor) -> tuple[Tensor, Tensor]:
        """A value on a rail gets the least noise that takes it there, and its probability in place of a density."""
        low, high, deviation = map(ops.convert_to_tensor, (self.low, self.high, self.deviation))
        y = self.respond(wave).signal + noise
        side = ops.cast(y > high - ON_RAIL, "float32") - ops.cast(y < low + ON_RAIL, "float32")
        short = side * (y - wave.signal) / deviation
        log_density = -ops.square(ops.relu(short)) / 2 - HALF_LOG_TWO_PI - ops.log(deviation)
        exchange = ops.abs(side) * (log_density - ops.log(_normal_cdf(-short) + 1e-7))
        return ops.where(short < 0, 0.0, y - wave.signal), ops.sum(exchange, axis=-1)


def _normal_cdf(u: Tensor) -> Tensor:
    return (1 + ops.erf(u / 2**0.5)) / 2


def propose_clipping(draft: Draft, trainer: Trainer) -> Draft | None:
    pairs, rows = draft.left, draft.left.rows()[0]
    columns = draft.pairs.y[thin(rows, FITTED_VALUES // pairs.y.shape[1])].T
    (low, high), gaps = np.array([[_rail(-column), _rail(column)] for column in columns]).T * [[[-1], [1]], [[1], [1]]]
    side = (draft.pairs.y > high - ON_RAIL).astype(int) - (draft.pairs.y < low + ON_RAIL)
    if not side.any():
        return None
    deviation, effect = pairs.y[rows].std(axis=0), np.zeros_like(pairs.y)
    # What fades is left as it was learned, from the clipped values.
    if is_static := not draft.chain().time_varying:
        noise, deviation = _unclipped_residual(draft, side, trainer.rng)
        effect = np.where(side, -noise, 0).astype(np.float32)
    # A rail's probability lies on one value, where a density would spread it over all that the noise covers.
    saved = np.abs(side) @ np.log(np.maximum(deviation * np.sqrt(2 * np.pi) / gaps.min(axis=0), 1))
    proposal = draft.adding(Clipping(low.tolist(), high.tolist(), deviation.tolist()), effect, charge=-saved)
    return without_response(proposal) if is_static else proposal


def _rail(column: np.ndarray) -> tuple[float, float]:
    """The upper rail, and the usual step between the values below it."""
    top = column.max()
    if (count := np.count_nonzero(column == top)) < LEAST_ON_RAIL:
        return NO_RAIL, 1.0
    values, counts = (each[-NEIGHBOURS - 1 : -1] for each in np.unique(column, return_counts=True))
    if len(values) < 2 or count < PILE * counts.max():
        return NO_RAIL, 1.0
    return float(top), float(np.mean(np.diff(values)))


def _unclipped_residual(draft: Draft, side: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """On each rail, a draw of how far beyond it the value was; and the noise's deviation. By Tobit regression."""
    pairs, (before, after) = without_response(draft).left, draft[Filter.kind].part.context
    linear, near = linear_polynomial(pairs, range(-after, before + 1)), draft[Filter.kind].evidence
    limit = pairs.longest_memory if near.memories.longest else 0
    polynomial = largest_polynomial(linear, near.centre, limit, len(linear) + MOST_TERMS) or linear
    rows = thin(pairs.rows(polynomial.memory)[0], FITTED_VALUES // len(polynomial))
    design, y, sides = polynomial(rows), pairs.y[rows].astype(float), side[rows]
    gram, filled, deviation = design.conj().T @ design, y, draft.left.y[rows].std(axis=0)
    is_linear = np.arange(len(gram)) < len(linear)
    # Beyond a rail any curve would fit, so the search settles on a straight line before it may bend.
    for ridge in [np.where(is_linear, 1e-7, 1e7)] * ROUNDS + [1e-7] * ROUNDS:
        weights = solve_normal(gram, design.conj().T @ pairs.natural(filled), ridge * gram.diagonal().real)
        mean = real_columns(design @ weights)
        short = sides * (y - mean) / deviation
        beyond = np.exp(stats.norm.logpdf(short) - stats.norm.logsf(short))
        filled = np.where(sides, mean + sides * deviation * beyond, y)
        squares = np.where(sides, deviation**2 * (1 + short * beyond), np.square(y - mean))
        deviation = np.sqrt(squares.mean(axis=0)) + 1e-6
    railed = np.flatnonzero(side.any(axis=1))
    short = side[railed] * (pairs.y[railed] - real_columns(predict(polynomial, weights, railed))) / deviation
    beyond = np.zeros(side.shape)
    beyond[railed] = side[railed] * deviation * (stats.truncnorm.rvs(short, np.inf, random_state=rng) - short)
    return beyond, deviation
