"""The noise's spectrum: its correlation along time."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops
from scipy import ndimage

from channel_gan.dataset.pairs import thin
from channel_gan.dsp.correlation import lagged_sums
from channel_gan.dsp.least_squares import solve_normal
from channel_gan.layers.base import Tensor, register
from channel_gan.layers.windows import filter_from_rest
from channel_gan.link.draft import Draft
from channel_gan.link.evidence import is_gain, ladder
from channel_gan.link.memory import Windows
from channel_gan.link.part import Part, Stage, Wave

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

MAX_ORDER = 64
MAX_PREDICTORS = 256
MAX_LENGTH = 384
SPECTRUM_VALUES = 1 << 20
# White noise of this relative power is added, so that an empty band does not ask for an endless filter.
FLOOR = 1e-3
# The response is cut where this share of its energy is left.
TAIL = 1e-6
MAX_INVERSE_LENGTH = 4096
JUDGED_ROWS = 30_000
# A hard edge leaks into empty bands, so the rows next to a gap fade out over this many.
TAPER_ROWS = 8


@register
class Colour(Part):
    """`y[t] = sum_k e[t - k] @ response[k]`, from rest. The response is minimum-phase and its first tap is diagonal."""

    kind, stage = "noise_colour", Stage.NOISE

    def __init__(self, length: int, inverse_length: int, width: int, **kwargs: Any) -> None:
        super().__init__({"length": length, "inverse_length": inverse_length, "width": width}, **kwargs)
        self.noise_memory, self.inverse_memory = length - 1, length + 2 * inverse_length
        self.response = self.zeros("response", length, width, width)
        self.inverse = self.zeros("inverse", inverse_length, width, width, trainable=False)

    @classmethod
    def of(cls, response: np.ndarray) -> Colour:
        first = np.linalg.inv(response[0])
        inverse = _impulse_response(-response[1:] @ first, MAX_INVERSE_LENGTH // len(first))
        inverse = first @ inverse[: np.sum(_energy_left(inverse) > TAIL)]
        return cls(len(response), len(inverse), len(first)).holding(response=response, inverse=inverse)

    def call(self, wave: Wave, noise: Tensor = None, state: Tensor = None) -> Wave:
        return replace(wave, noise=filter_from_rest(wave.noise, self.response))

    def invert(self, wave: Wave, noise: Tensor) -> tuple[Tensor, Tensor]:
        # One refinement squares the error of the cut-off inverse, and carries the gradient to the response.
        white = filter_from_rest(noise, self.inverse)
        white = white + filter_from_rest(noise - filter_from_rest(white, self.response), self.inverse)
        return white, ops.sum(ops.log(ops.diagonal(self.response[0])))


def propose_colour(draft: Draft, trainer: Trainer) -> Draft | None:
    """By Yule-Walker."""
    pairs, width = draft.left, draft.pairs.y.shape[1]
    top = min(MAX_ORDER, MAX_PREDICTORS // width, pairs.longest_memory, len(pairs.y) // (40 * width))
    train, judged = pairs.rows()[0], thin(np.flatnonzero(_has_past(draft, top)), JUDGED_ROWS)
    if top < 1 or len(judged) < 2:
        return None
    scale = draft.noise[train].std(axis=0)
    unit = np.where(pairs.usable[:, None], draft.noise / scale, 0)
    unit = unit + np.float32(np.sqrt(FLOOR)) * trainer.rng.standard_normal(unit.shape, np.float32)
    covariance = _autocovariance(unit, pairs.inner(1, 0) & ~pairs.is_held_out, top)
    near = Windows(unit)(judged, top)
    past = near[:, top - 1 :: -1].reshape(len(near), -1)
    orders = ladder(top)
    errors = np.square([near[:, top] - past[:, : order * width] @ _predictor(covariance, order) for order in orders])
    losses = (errors / (2 * errors.mean(axis=1).min(axis=0))).sum(axis=2)
    # Held-out rows alone are too few to choose the order of a faint colour, so all do, at Akaike's price.
    losses += np.array(orders)[:, None] * width**2 / min(len(train), SPECTRUM_VALUES // width)
    best = losses[losses.mean(axis=1).argmin()]
    if not (is_gain(losses[0] - best) or Colour.kind in draft.forced):
        return None
    order = orders[1 + int(is_gain(losses[1:] - best, 1.0).argmin())]
    response = _short_response(covariance, order) * scale
    usable = _has_past(draft, min(len(response), pairs.longest_memory))
    undone = draft.adding_noise(Colour.of(response), unit * scale)[Colour.kind]
    # White innovations must give the residual's power, also where the real ones were not quite white.
    rows = usable & ~pairs.is_held_out
    white = np.einsum("kij,il,klj->j", response, np.atleast_2d(np.cov(undone.noise[rows].T)), response, optimize=True)
    part = Colour.of(response * draft.noise[rows].std(axis=0) / np.sqrt(white))
    return draft.adding(part, noise=undone.noise, charge=undone.charge, usable=usable)


def _has_past(draft: Draft, rows: int) -> np.ndarray:
    """Where the residual is known for so many earlier rows too."""
    unknown_so_far = np.pad(np.cumsum(~draft.left.usable), (rows + 1, 0))
    return draft.pairs.inner(rows, 0) & (unknown_so_far[rows + 1 :] == unknown_so_far[: -rows - 1])


def _autocovariance(signal: np.ndarray, used: np.ndarray, lags: int) -> np.ndarray:
    """E[signal[t - k].T signal[t]] for k up to `lags`."""
    rows = min(len(signal), SPECTRUM_VALUES // signal.shape[1])
    from_gap = ndimage.distance_transform_cdt(np.pad(used[:rows], 1))[1:-1]
    taper = np.sin(np.pi / 2 * np.minimum(from_gap / TAPER_ROWS, 1)) ** 2
    tapered = signal[:rows] * taper[:, None]
    return lagged_sums(tapered[:, None], tapered[..., None], range(lags + 1)) / np.square(taper).sum()


def _predictor(covariance: np.ndarray, order: int) -> np.ndarray:
    """The Yule-Walker weights, (order width, width), on the past with the newest row first. They are always stable."""
    width = covariance.shape[1]
    if not order:
        return np.zeros((0, width))
    both_sides = np.concatenate([covariance[:0:-1].mT, covariance])
    lag = np.subtract.outer(np.arange(order), np.arange(order)) + len(covariance) - 1
    gram = both_sides[lag].transpose(0, 2, 1, 3).reshape(order * width, -1)
    return solve_normal(gram, covariance[1 : order + 1].reshape(-1, width))


def _short_response(covariance: np.ndarray, order: int) -> np.ndarray:
    """The predictor's impulse response. A peak too narrow for MAX_LENGTH taps is widened until it fits."""
    width, decay = covariance.shape[1], 0.0
    while True:
        predictor = _predictor(covariance * np.exp(-decay * np.arange(len(covariance)))[:, None, None], order)
        response = _impulse_response(predictor.reshape(order, width, width), 2 * MAX_LENGTH)
        # The cut-off part must be small against the deepest dip of the spectrum too, or the inverse is unstable.
        dip = 1 / np.square(1 + np.abs(predictor).sum(axis=0).max())
        length = int(np.sum(_energy_left(response) > min(TAIL, 1e-2 * dip / np.square(response).sum())))
        if length <= MAX_LENGTH:
            return response[:length]
        decay = 1.5 * decay + 1e-3


def _impulse_response(feedback: np.ndarray, length: int) -> np.ndarray:
    """Of `y[t] = e[t] + sum_k y[t - 1 - k] @ feedback[k]`, as (length, width, width)."""
    order, width, _ = feedback.shape
    response, oldest_first = np.zeros((width, (order + length) * width)), feedback[::-1].reshape(-1, width)
    response[:, order * width : (order + 1) * width] = np.eye(width)
    for start in range(width, length * width, width):
        stop = start + order * width
        response[:, stop : stop + width] = response[:, start:stop] @ oldest_first
    return response.reshape(width, -1, width).swapaxes(0, 1)[order:]


def _energy_left(response: np.ndarray) -> np.ndarray:
    """The share that lies at each lag or beyond."""
    left = np.cumsum(np.square(response).sum(axis=(1, 2))[::-1])[::-1]
    return left / left[0]
