"""Learns the colour of the residual: its correlation along time."""

import numpy as np
from scipy import fft, linalg

from channel_gan.dataset.pairs import Pairs, thin
from channel_gan.layers.colour import Colour
from channel_gan.learning.evidence import is_gain, ladder
from channel_gan.learning.regression import windows_of

MAX_ORDER = 64
MAX_PREDICTORS = 256
MAX_LENGTH = 384
SPECTRUM_VALUES = 1 << 20
# White noise of this relative power is added, so that an empty band does not ask for an endless filter.
FLOOR = 1e-3
# The response is cut where this share of its energy is left.
TAIL = 1e-6


def learn_colour(
    pairs: Pairs, residual: np.ndarray, reach: int, rng: np.random.Generator
) -> tuple[Colour, np.ndarray] | None:
    """The filter and the innovations that it turns into the residual, or None if the residual is white."""
    width = residual.shape[1]
    top = min(MAX_ORDER, MAX_PREDICTORS // width, pairs.longest_reach - reach, len(residual) // (40 * width))
    if top < 1:
        return None
    train, judged = pairs.rows(reach)[0], thin(np.concatenate(pairs.rows(reach + top)), 30_000)
    scale = residual[train].std(axis=0)
    unit = np.where(pairs.clearance[:, None] >= reach, residual / scale, 0)
    unit = unit + np.sqrt(FLOOR) * rng.standard_normal(unit.shape, np.float32)
    covariance = _autocovariance(unit, (pairs.clearance >= reach) & ~pairs.is_held_out, top)
    near = windows_of(unit)(judged, top)
    past = near[:, top - 1 :: -1].reshape(len(near), -1)
    orders = ladder(top)
    errors = np.square([near[:, top] - past[:, : order * width] @ _predictor(covariance, order) for order in orders])
    losses = (errors / (2 * errors.mean(axis=1).min(axis=0))).sum(axis=2)
    # Held-out rows alone are too few to show a faint colour, so all rows judge, with Akaike's charge for each weight.
    losses += np.array(orders)[:, None] * width**2 / min(len(train), SPECTRUM_VALUES // width)
    best = losses[losses.mean(axis=1).argmin()]
    if not is_gain(losses[0] - best):
        return None
    order = next(order for order, loss in zip(orders[1:], losses[1:], strict=True) if not is_gain(loss - best, 1.0))
    response = _short_response(covariance, order) * scale
    colour = Colour(*response.shape[:2])
    colour.response.assign(response)
    return colour, colour.invert(unit * scale)[0]


def match_power(colour: Colour, innovations: np.ndarray, residual: np.ndarray) -> None:
    """Scale the filter so that white innovations give the residual's power, also where they were not quite white."""
    response = colour.response.numpy()
    white = np.einsum("kij,il,klj->j", response, np.atleast_2d(np.cov(innovations.T)), response, optimize=True)
    colour.response.assign(response * (residual.std(axis=0) / np.sqrt(white)))


def _autocovariance(signal: np.ndarray, used: np.ndarray, lags: int) -> np.ndarray:
    """E[signal[t - k].T signal[t]] for k up to `lags`. Gaps are tapered, since a hard edge leaks into empty bands."""
    rows = min(len(signal), SPECTRUM_VALUES // signal.shape[1])
    gaps = np.flatnonzero(~np.pad(used[:rows], 1)) - 1
    index = np.arange(rows)
    after = np.searchsorted(gaps, index)
    from_gap = np.minimum(gaps[after] - index, index - gaps[after - 1])
    taper = np.sin(np.pi / 2 * np.minimum(from_gap / 8, 1)).astype(np.float32) ** 2
    size = fft.next_fast_len(rows + lags)
    spectra = fft.rfft((signal[:rows] * taper[:, None]).T.astype(float), size)
    sums = np.stack([fft.irfft(column.conj() * spectra, size)[:, : lags + 1] for column in spectra])
    return sums.transpose(2, 0, 1) / np.square(taper).sum()


def _predictor(covariance: np.ndarray, order: int) -> np.ndarray:
    """The Yule-Walker weights, (order width, width), on the past with the newest row first. They are always stable."""
    width = covariance.shape[1]
    if not order:
        return np.zeros((0, width))
    both_sides = np.concatenate([covariance[:0:-1].mT, covariance])
    lag = np.subtract.outer(np.arange(order), np.arange(order)) + len(covariance) - 1
    gram = both_sides[lag].transpose(0, 2, 1, 3).reshape(order * width, -1)
    return linalg.solve(gram, covariance[1 : order + 1].reshape(-1, width), assume_a="pos")


def _short_response(covariance: np.ndarray, order: int) -> np.ndarray:
    """The predictor's impulse response. A peak too narrow for MAX_LENGTH taps is widened until it fits."""
    width, decay = covariance.shape[1], 0.0
    while True:
        predictor = _predictor(covariance * np.exp(-decay * np.arange(len(covariance)))[:, None, None], order)
        response = np.zeros((order + 2 * MAX_LENGTH, width, width))
        response[order] = np.eye(width)
        for lag in range(order + 1, len(response)):
            response[lag] = np.concatenate(response[lag - order : lag][::-1], axis=1) @ predictor
        remaining = np.cumsum(np.square(response[order:]).sum(axis=(1, 2))[::-1])[::-1]
        # The cut-off part must be small against the deepest dip of the spectrum too, or the inverse is unstable.
        dip = 1 / np.square(1 + np.abs(predictor).sum(axis=0).max())
        length = int(np.sum(remaining > min(TAIL * remaining[0], 1e-2 * dip)))
        if length <= MAX_LENGTH:
            return response[order : order + length]
        decay = 1.5 * decay + 1e-3
