"""Noise that multiplies: hidden gains, drawn for each row, that all outputs share."""

from typing import Any

import numpy as np
from keras import ops

from channel_gan.layers.base import Tensor, register
from channel_gan.layers.part import Part


@register
class RandomGains(Part):
    """The Cholesky factor of the covariance of `sum_r gain_r * (loadings_r @ [conditions, 1]) + white noise`.

    Any linear channel whose taps fade from row to row has such a covariance. Outputs are visited in turn, as a
    square-root Kalman filter on the gains, so the cost grows linearly with their number. Tensors are (width, n).
    """

    def __init__(self, conditions: int, outputs: int, gains: int, **kwargs: Any) -> None:
        super().__init__({"conditions": conditions, "outputs": outputs, "gains": gains}, **kwargs)
        self.loadings = self.add_weight(shape=(gains, outputs, conditions + 1), initializer="zeros", name="loadings")
        self.log_noise = self.add_weight(shape=(outputs, 1, 1), initializer="zeros", name="log_noise")

    def call(self, conditions: Tensor, white: Tensor) -> Tensor:
        return self._sweep(conditions, white, whiten=False)[0]

    def invert(self, conditions: Tensor, correlated: Tensor) -> tuple[Tensor, Tensor]:
        """The white values, and the log of each output's standard deviation given those before it."""
        return self._sweep(conditions, correlated, whiten=True)

    def negative_log_density(self, conditions: Tensor, correlated: Tensor) -> Tensor:
        """For each row, up to a constant. It equals what `invert` gives, in a graph that does not grow with outputs.

        The gains' posterior precision is inverted by the sweep operator, with the residual as an extra row. That
        gives the gradient in closed form, which is far cheaper than differentiating the sweeps.
        """
        factors, noise = self.factors(conditions)
        gains = factors.shape[0]
        scaled = ops.transpose(ops.concatenate([factors, correlated[None]], axis=0) / noise, (2, 0, 1))
        gram = ops.transpose(ops.matmul(scaled, ops.swapaxes(scaled, 1, 2)), (1, 2, 0))
        is_gain = (np.arange(gains + 1) < gains).astype("float32")[:, None]
        swept, total = ops.stop_gradient(gram) + np.diag(is_gain[:, 0])[..., None], 0.0
        for gain in range(gains):
            here = (np.arange(gains + 1) == gain)[:, None]
            pivot, column = ops.maximum(swept[gain, gain], 1.0), ops.where(here, -1.0, swept[gain])
            swept = ops.where(here[:, None] | here, 0.0, swept) - column[:, None] * (column / pivot)
            total = total + ops.log(pivot)
        estimate = swept[gains] * is_gain - (1 - is_gain)
        tangent = ops.sum(gram * (estimate[:, None] * estimate - swept * (is_gain[:, None] * is_gain)), axis=(0, 1))
        return (total + swept[gains, gains] + (tangent - ops.stop_gradient(tangent))) / 2 + ops.sum(self.log_noise)

    def factors(self, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """What each gain adds to each output (gains, outputs, n), and the white noise's deviation (outputs, 1)."""
        inputs = ops.pad(conditions, [[0, 1], [0, 0]], constant_values=1)
        return ops.tensordot(self.loadings, inputs, 1), ops.exp(self.log_noise[:, 0])

    def _sweep(self, conditions: Tensor, given: Tensor, whiten: bool) -> tuple[Tensor, Tensor]:
        factors, noise = self.factors(conditions)
        gains, outputs, _ = self.loadings.shape
        estimate, root = 0.0, ops.convert_to_tensor(np.eye(gains, dtype="float32")[..., None])
        results, deviations = [], []
        for output in range(outputs):
            factor = factors[:, output]
            uncertain = _sum(root * factor[:, None], 0)
            deviation = ops.sqrt(_sum(ops.square(uncertain), 0) + ops.square(noise[output]))
            expected = _sum(factor * estimate, 0)
            white = (given[output] - expected) / deviation if whiten else given[output]
            results.append(white if whiten else expected + deviation * white)
            deviations.append(deviation)
            update = _sum(root * uncertain, 1) / deviation
            estimate = estimate + update * white
            root = root - update[:, None] * (uncertain / (deviation + noise[output]))
        return ops.stack(results), ops.log(ops.stack(deviations))


def _sum(terms: Tensor, axis: int) -> Tensor:
    """A few terms are added one by one, which fuses with the arithmetic around it; a reduction does not."""
    return sum(ops.unstack(terms, axis=axis)) if terms.shape[axis] <= 8 else ops.sum(terms, axis=axis)
