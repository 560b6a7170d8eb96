"""Finds long memory in the gain, by least squares on averages of the input's power over longer and longer spans."""

import numpy as np
from keras import ops

from channel_gan.dataset.pairs import Pairs, thin
from channel_gan.dsp.signals import complex_columns, real_columns
from channel_gan.layers.envelope import Envelope, excess_power
from channel_gan.learning.evidence import is_gain, ladder, soften
from channel_gan.learning.memory import MAX_NONLINEAR_REACH
from channel_gan.learning.regression import SELECTION_ROWS
from channel_gan.learning.response import input_limit
from channel_gan.model.sampler import apply_in_blocks

MAX_REACH = 1024
MAX_WIDTH = 4
ROWS_PER_LAG = 40
# In nats a row. A long memory slows sampling and spoils more rows at a sequence's start, so it has to earn that.
WORTHWHILE = 0.02
# In a bursty signal only some stretches can gain, so their spread hides even a large gain. Chance never gives this one.
BEYOND_DOUBT = 0.7
# Slow effects make neighbouring rows alike, so evidence is counted in this many stretches of rows.
STRETCHES = 20


def learn_envelope(pairs: Pairs, static: np.ndarray, margin: int, memory: int | None) -> Envelope | None:
    """None unless power beyond the response's nonlinear reach explains part of what `static` leaves.

    `static` holds for rows with `margin` neighbours on each side. `memory` bounds the reach; None searches.
    """
    top = min(MAX_REACH if memory is None else memory, pairs.longest_reach, len(pairs.x) // ROWS_PER_LAG)
    if top <= MAX_NONLINEAR_REACH or max(pairs.x.shape[1], pairs.y.shape[1]) > MAX_WIDTH:
        return None
    train, held_out = (thin(rows, SELECTION_ROWS // 2) for rows in pairs.rows(max(top, margin)))
    if len(held_out) < STRETCHES:
        return None
    spans = np.array(ladder(top)[1:])
    reaches = spans[spans >= MAX_NONLINEAR_REACH].tolist()
    (features, target), (held_features, held_target) = _regressions(pairs, static, spans, train, held_out)
    gram, moments = _normal_equations(features, target)

    def errors(reach: int) -> np.ndarray:
        used = 1 + np.sum(spans <= reach) * pairs.x.shape[1]
        weights = np.linalg.solve(gram[:, :used, :used], moments[:, :used])
        return np.square(np.abs(held_features[..., :used] @ weights - held_target))[..., 0]

    squares = np.array([errors(reach) for reach in reaches])
    parts = pairs.y.shape[1] / len(target)
    losses = soften(parts * squares / (2 * squares.mean(axis=2, keepdims=True).min(axis=0) + 1e-10)).sum(axis=1)
    losses = np.column_stack([part.mean(axis=1) for part in np.array_split(losses, STRETCHES, axis=1)])
    gains = losses - losses[losses.mean(axis=1).argmin()]
    if gains[0].mean() < (WORTHWHILE if is_gain(gains[0]) else BEYOND_DOUBT):
        return None
    too_short = is_gain(gains, 2.0) | (gains.mean(axis=1) > WORTHWHILE)
    return fit_envelope(pairs, static, reaches[too_short.argmin()], margin)[0]


def fit_envelope(pairs: Pairs, static: np.ndarray, reach: int, margin: int) -> tuple[Envelope, np.ndarray]:
    """The envelope of this reach that best brings `static` to y, and `static` with it applied."""
    spans, train = np.array(ladder(reach)[1:]), thin(pairs.rows(max(reach, margin))[0], 2 * SELECTION_ROWS)
    weights = np.linalg.solve(*_normal_equations(*_regressions(pairs, static, spans, train)[0]))
    ramps = np.maximum(spans - np.arange(reach, -1, -1)[:, None], 0) / spans**1.5
    taps = (ramps @ weights[:, 1:].reshape(len(weights), len(spans), -1)).reshape(len(weights), -1)
    envelope = Envelope(input_limit(pairs).tolist(), pairs.y_layout.is_complex, pairs.y.shape[1], reach)
    envelope.set_weights([real_columns(weights[:, 0].T)[0], real_columns(taps.T).reshape(envelope.taps.shape)])
    return envelope, real_columns(_as_signal(pairs, static) * _gain(pairs, envelope))


def without_envelope(pairs: Pairs, envelope: Envelope) -> Pairs:
    """The pairs as they would be at a steady gain. Rows whose recent power is not all known are no longer used."""
    steady = real_columns(_as_signal(pairs, pairs.y) / _gain(pairs, envelope))
    return pairs.with_y(steady, envelope.reach)


def _as_signal(pairs: Pairs, table: np.ndarray) -> np.ndarray:
    return complex_columns(table) if pairs.y_layout.is_complex else table


def _gain(pairs: Pairs, envelope: Envelope) -> np.ndarray:
    return 1 + _as_signal(pairs, apply_in_blocks(envelope.change, pairs.padded_x(envelope.reach), envelope.reach))


def _regressions(
    pairs: Pairs, static: np.ndarray, spans: np.ndarray, *row_sets: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each set of rows: features (outputs, rows, 1 + spans × width of x) and the residual (outputs, rows, 1).

    The first is the mean. Each other is the mean times past power, weighted by a ramp that ends with its span.
    """
    power = ops.convert_to_numpy(excess_power(pairs.x, input_limit(pairs)))
    once = np.cumsum(power, axis=0, dtype=float)
    twice = np.cumsum(once, axis=0) - once

    def regression(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        now, length = rows[:, None], spans[:, None]
        averages = (length * once[now] - twice[now] + twice[now - spans]) / length**1.5
        mean, y = (_as_signal(pairs, table[rows]).T[..., None] for table in (static, pairs.y))
        return mean * np.column_stack([np.ones(len(rows)), averages.reshape(len(rows), -1)]), y - mean

    return [regression(rows) for rows in row_sets]


def _normal_equations(features: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    adjoint = features.conj().mT
    return adjoint @ features + 1e-6 * features.shape[1] * np.eye(features.shape[2]), adjoint @ target
