"""The generalised memory polynomial (Morgan et al., 2006), of which a linear filter is the simplest case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from channel_gan.dsp.least_squares import NormalEquations, predict
from channel_gan.dsp.signals import real_columns

# Keeps amplitude and phase differentiable at the origin.
TINY_POWER = 1e-6
# Beyond the peak that it was fitted on, the envelope levels off within this share. A polynomial would explode.
HEADROOM = 0.3
MAX_ORDER = 6
CROSS_OFFSETS, CROSS_ORDERS = (-4, -2, -1, 1, 2, 4), (1, 2, 4)
# From the largest to the smallest: lags on each side for aligned terms and for cross terms, and the highest order.
SIZES = ((12, 3, MAX_ORDER), (6, 1, MAX_ORDER), (3, None, MAX_ORDER), (1, None, 4), (0, None, MAX_ORDER), (0, None, 2))
RIDGES = (1e-9, 1e-7, 1e-5, 1e-3)
# In nats: twice the terms, or a ridge a thousand times weaker, must gain 0.01 dB, so that chance does not pick them.
PREFERENCE_FOR_FEWER = 0.003


class Term(NamedTuple):
    """`carrier(x[t]) * |x[t - offset]| ** order`, where a carrier of 1 is x, -1 is its conjugate, and 0 is one."""

    carrier: int
    order: int = 0
    offset: int = 0


LINEAR, IMAGE = Term(1), Term(-1)
# The lags at which each term is used.
type Structure = Mapping[Term, range]


def amplitude(i: Any, q: Any, xp: Any = np) -> Any:
    return xp.sqrt(i * i + q * q + TINY_POWER)


def term_series(x: Any, terms: Sequence[Term], peak: np.ndarray, xp: Any = np) -> list[Any]:
    """Real columns (..., n, width) to a list of I and, for complex x, Q: each (..., terms × columns, fewer rows).

    `peak` has a value for each real or complex column. The largest offset is lost at each end. `xp` is NumPy or ops.
    """
    columns, margin = xp.swapaxes(x, -1, -2), max(abs(term.offset) for term in terms)
    parts = [columns] if len(peak) == x.shape[-1] else [columns[..., 0::2, :], columns[..., 1::2, :]]
    size = amplitude(parts[0], parts[1], xp) if parts[1:] else xp.abs(columns)
    level = size * xp.array((1 / peak)[:, None].astype("float32"))
    powers = [xp.ones_like(level), xp.minimum(level, 1.0) + HEADROOM * xp.tanh(xp.maximum(level - 1, 0.0) / HEADROOM)]
    while len(powers) <= max(term.order for term in terms):
        powers.append(powers[-1] * powers[1])

    def delayed(series: Any, lag: int) -> Any:
        return series[..., margin - lag : -(margin + lag) or None] if margin else series

    envelopes = xp.stack([delayed(powers[term.order], term.offset) for term in terms], axis=-3)
    carriers = xp.array(np.array([term.carrier for term in terms], "float32")[:, None, None])
    i, *q = (xp.expand_dims(delayed(part, 0), -3) for part in parts)
    series = [(i * xp.abs(carriers) + (1 - xp.abs(carriers))) * envelopes, *(each * carriers * envelopes for each in q)]
    return [xp.reshape(each, (*xp.shape(x)[:-2], len(terms) * len(peak), -1)) for each in series]


def peak_of(x: np.ndarray, is_complex: bool) -> np.ndarray:
    """The largest amplitude in each column of standardised x. A column that is nearly constant gets one."""
    return np.maximum((amplitude(x[:, 0::2], x[:, 1::2]) if is_complex else np.abs(x)).max(axis=0), 1)


def nonlinear_structure(size: tuple[int, int | None, int], is_complex: bool, centre: int, limit: int) -> Structure:
    """Terms of one of SIZES about the lag `centre`, which read no further than `limit` rows away."""
    aligned, cross, order = size

    def lags(memory: int, offset: int = 0) -> range:
        return range(max(centre - memory, abs(offset) - limit), min(centre + memory, limit - abs(offset)) + 1)

    # Even terms are a detector's, or the harmonics of a real signal.
    even = [2] if is_complex else range(1, min(order, 4) + 1)
    terms = [*(Term(1, each) for each in range(1, order + 1)), *(Term(0, each) for each in even)]
    structure = dict.fromkeys(terms, lags(aligned))
    if cross is not None:
        structure |= {Term(1, *term): lags(cross, max(CROSS_OFFSETS)) for term in product(CROSS_ORDERS, CROSS_OFFSETS)}
    return {term: used for term, used in structure.items() if used}


@dataclass(frozen=True, eq=False)
class Polynomial:
    """The design of a polynomial in `x`, real columns (n, width): a constant, then each term at each of its lags.

    If `is_complex`, regressors and weights are. Otherwise any I and Q are regressors of their own.
    """

    x: np.ndarray
    structure: Structure
    peak: np.ndarray
    is_complex: bool

    @cached_property
    def channels(self) -> int:
        """Regressors for each term and lag."""
        return self.x.shape[1] // (1 + self.is_complex)

    @cached_property
    def regressors(self) -> np.recarray:
        """For each but the constant: its `term` by number, that term's fields, its `lag` and its `channel`."""
        used = [(number, *term, lag) for number, (term, lags) in enumerate(self.structure.items()) for lag in lags]
        records = [(*each, channel) for each in used for channel in range(self.channels)]
        return np.rec.fromrecords(records, names=["term", *Term._fields, "lag", "channel"])

    @cached_property
    def delays(self) -> np.ndarray:
        """For `NormalEquations`."""
        starts = np.array([lags[0] for lags in self.structure.values()])
        is_first = self.regressors.lag == starts[self.regressors.term]
        return np.append(-1, np.where(is_first, -1, np.arange(1, len(self)) - self.channels))

    @property
    def memory(self) -> int:
        return int(np.max(np.abs(self.regressors.lag) + np.abs(self.regressors.offset)))

    def __len__(self) -> int:
        return 1 + self.channels * sum(map(len, self.structure.values()))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The regressors on these rows, which must be in order. x is silent beyond its ends."""
        terms, each = list(self.structure), self.regressors
        lag, offset = int(np.abs(each.lag).max()), int(np.abs(each.offset).max())
        first, stop = rows[0] - lag - offset, rows[-1] + lag + offset + 1
        x = np.pad(self.x[max(first, 0) : stop], [(max(-first, 0), max(stop - len(self.x), 0)), (0, 0)])
        parts = np.array(term_series(x, terms, self.peak), float).reshape(
            -1, len(terms), len(self.peak), len(x) - 2 * offset
        )
        series = parts[0] + 1j * parts[1] if self.is_complex else np.concatenate(parts, axis=1)
        places = (each.term * self.channels + each.channel) * series.shape[-1] + lag - each.lag
        table = np.take(series, (rows - rows[0])[:, None] + np.append(0, places))
        table[:, 0] = 1
        return table

    def kernel(self, weights: np.ndarray, terms: Sequence[Term], lags: range) -> np.ndarray:
        """The real taps, oldest first, on the joined `term_series` of these terms: (lags, series, real outputs)."""
        taps = np.zeros((len(lags), len(terms), self.channels, weights.shape[1]), weights.dtype)
        for weight, (_, *term, lag, channel) in zip(weights[1:], self.regressors.tolist(), strict=True):
            if tuple(term) in terms and lag in lags:
                taps[lags[-1] - lag, terms.index(Term(*term)), channel] = weight
        if self.is_complex:
            taps = np.concatenate([taps, 1j * taps], axis=2).view(float)
        by_part = taps.reshape(len(lags), len(terms), -1, len(self.peak), taps.shape[-1]).swapaxes(1, 2)
        return by_part.reshape(len(lags), -1, taps.shape[-1])


def largest_polynomial(linear: Polynomial, centre: int, limit: int, most: int) -> Polynomial | None:
    """`linear` with as many nonlinear terms as fit in `most` regressors."""
    for size in SIZES:
        more = nonlinear_structure(size, len(linear.peak) < linear.x.shape[1], centre, limit)
        if len(whole := Polynomial(linear.x, {**linear.structure, **more}, linear.peak, linear.is_complex)) <= most:
            return whole
    return None


def ridge_weights(
    polynomial: Polynomial, equations: NormalEquations, target: np.ndarray, held_out: np.ndarray, centre: int
) -> np.ndarray:
    """The classical fit: plain ridge regression, with the terms and the ridge that best predict the `held_out` rows."""
    each = polynomial.regressors
    distance, is_linear = np.abs(each.lag - centre), each.order == 0
    is_aligned = ~is_linear & (each.offset == 0)
    sizes = [is_linear & (distance <= memory) for memory in (0, 2, 8, np.inf)]
    sizes += [size | (is_aligned & (distance <= memory)) for size, memory in zip(sizes, (0, 1, 2, 4), strict=True)]
    sizes += [is_linear | is_aligned, sizes[-1] | (each.offset != 0), distance >= 0, sizes[4] & (each.order <= 2)]
    energy = equations.gram.diagonal().real / equations.rows
    used = np.unique(np.pad(sizes, [(0, 0), (1, 0)], constant_values=True), axis=0)
    candidates = [equations.solve(size, ridge * energy) for size in used for ridge in RIDGES]
    errors = predict(polynomial, np.hstack(candidates), held_out) - np.tile(target[held_out], len(candidates))
    losses = np.log(np.square(real_columns(errors)).mean(axis=0) + 1e-14).reshape(len(candidates), -1).mean(axis=1)
    preferences = np.log(used.sum(axis=1))[:, None] - np.log10(RIDGES) / 4
    return candidates[np.argmin(losses + PREFERENCE_FOR_FEWER * preferences.ravel())]
