"""What a predistorter is designed to minimise: the error at the model's output, with leakage counted extra."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops
from scipy import fft, optimize

from channel_gan.dataset.input_band import BINS, MOST_OUTSIDE
from channel_gan.dsp.signals import power
from channel_gan.dsp.spectra import occupied_band
from channel_gan.layers.base import Tensor
from channel_gan.model.channel_model import ChannelModel
from channel_gan.predistortion.layers import as_signal, as_tensor, limited, padded

# On the error's amplitude in the adjacent channels, where standards allow far less of it than in the channel.
LEAKAGE_WEIGHT = 3.0
# Keeps the logarithm finite, at the precision of float32.
LEAST_ERROR = 1e-12

type Link = Callable[[Tensor], Tensor]


def mean_response(model: ChannelModel, sent: Tensor) -> Tensor:
    """`model.mean` with gradients."""
    x, y = (np.array([each.offset, each.scale], "float32") for each in (model.x_layout, model.y_layout))
    standardised = (padded(sent, *model.generator.context) - x[0]) / x[1]
    return model.generator.mean(standardised) * y[1] + y[0]


class Objective:
    """For `link(sent)` to equal `wanted`: complex blocks, (blocks, n), that are silent at their ends.

    `sent` is held at `limit`, and kept out of the `empty` bins of an `InputBand`.
    """

    def __init__(self, link: Link, wanted: np.ndarray, limit: float, empty: tuple[int, ...] = ()) -> None:
        self.link, self.blocks, self.wanted, self.limit, self.empty = link, wanted, wanted.ravel(), limit, empty
        self._band = occupied_band(self.wanted[:, None])
        self._with_gradient = tf.function(self._differentiate, autograph=False)

    def error(self, sent: Tensor, wanted: Tensor) -> Tensor:
        """The weighted error's share of the wanted power, plus a penalty for leaving the band that the model knows."""
        sent, rows = limited(sent, self.limit), wanted.shape[1]
        share = ops.mean(_spectrum(self.link(sent) - wanted) * np.float32(self._weighting(rows) ** 2)) / rows
        is_empty = np.isin(np.round(fft.fftfreq(rows) * BINS) % BINS, self.empty).astype("float32")
        outside = ops.mean(_spectrum(sent) * is_empty) / (ops.sum(sent * sent) + LEAST_ERROR)
        return share / float(power(self.wanted)) + ops.square(ops.relu(outside / MOST_OUTSIDE - 0.5))

    def __call__(self, sent: np.ndarray) -> tuple[float, np.ndarray]:
        """The error, and its complex gradient."""
        error, gradient = self._with_gradient(as_tensor(sent), as_tensor(self.wanted))
        return float(error), as_signal(gradient)

    def weighted(self, signals: np.ndarray) -> np.ndarray:
        return fft.ifft(fft.fft(signals) * self._weighting(signals.shape[-1]))

    def _weighting(self, rows: int) -> np.ndarray:
        if not (band := self._band):
            return np.ones(rows)
        # In widths of the band, from its middle. Sloping steps keep the weighting's memory short.
        distance = np.abs((fft.fftfreq(rows) - (band.low + band.high) / 2 + 0.5) % 1 - 0.5) / (band.high - band.low)
        return np.interp(distance, [0.48, 0.52, 1.5, 2], [1, LEAKAGE_WEIGHT, LEAKAGE_WEIGHT, 1])

    def _differentiate(self, sent: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(sent)
            error = self.error(sent, wanted)
        return error, tape.gradient(error, sent)


def minimise(function: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, steps: int) -> np.ndarray:
    """L-BFGS on the logarithm of an error, so that it stops by what is gained in dB. `start` is real or complex."""

    def logarithm(values: np.ndarray) -> tuple[float, Any]:
        error, gradient = function(values.view(start.dtype))
        return np.log(error + LEAST_ERROR), np.ascontiguousarray(gradient).view(float) / (error + LEAST_ERROR)

    options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-6, "gtol": 0, "maxcor": 20}
    found = optimize.minimize(logarithm, start.view(float), jac=True, method="L-BFGS-B", options=options)
    return found.x.view(start.dtype)


def _spectrum(signal: Tensor) -> Tensor:
    real, imaginary = ops.fft((signal[..., 0], signal[..., 1]))
    return real * real + imaginary * imaginary
