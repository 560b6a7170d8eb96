"""Noise that multiplies: hidden gains, drawn for each row, that all outputs share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from channel_gan.dataset.pairs import thin
from channel_gan.layers.base import Tensor, register
from channel_gan.layers.windows import to_columns, to_sequences
from channel_gan.link.chain import HALF_LOG_TWO_PI
from channel_gan.link.draft import Draft
from channel_gan.link.evidence import is_gain
from channel_gan.link.part import Part, Stage, Wave
from channel_gan.link.parts.noise.conditions import COVARIANCE, SHAPE, SHARED_GAINS, Conditions
from channel_gan.link.parts.noise.covariance import cholesky_root, whitened

if TYPE_CHECKING:
    from channel_gan.training.descent import Descent
    from channel_gan.training.loop import Trainer

MAX_GAINS = 16
SCREEN_ROWS = 3000
CALIBRATION_VALUES = 1 << 22


@register
class SharedGains(Part):
    """The Cholesky factor of the covariance of `sum_r gain_r * (loadings_r @ [conditions, 1]) + white noise`.

    Any linear channel whose taps fade from row to row has such a covariance. Outputs are visited in turn, as a
    square-root Kalman filter on the gains, so the cost grows linearly with their number. Tensors are (width, n).
    """

    kind, stage = SHARED_GAINS, Stage.NOISE

    def __init__(self, given: Sequence[Any], conditions: int, outputs: int, gains: int, **kwargs: Any) -> None:
        super().__init__({"given": list(given), "conditions": conditions, "outputs": outputs, "gains": gains}, **kwargs)
        self.given, self.context = Conditions(*given), (given[0], given[0])
        self.loadings = self.zeros("loadings", gains, outputs, conditions + 1)
        self.log_noise = self.zeros("log_noise", outputs, 1, 1)

    def call(self, wave: Wave, noise: Tensor = None, state: Tensor = None) -> Wave:
        correlated, _ = self._sweep(self.given.of(wave), to_columns(wave.noise), whiten=False)
        return replace(wave, noise=to_sequences(correlated, wave.noise))

    def invert(self, wave: Wave, noise: Tensor) -> tuple[Tensor, Tensor]:
        swept = self._sweep(self.given.of(wave), to_columns(noise), whiten=True)
        white, log_deviations = (to_sequences(each, noise) for each in swept)
        return white, ops.sum(log_deviations, axis=-1)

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


def propose_shared_gains(draft: Draft, trainer: Trainer) -> Draft | None:
    """Where the correlation between outputs depends on x."""
    from channel_gan.training import stages  # It needs TensorFlow, and a saved model must load without it.

    bare = draft.without(SHARED_GAINS, COVARIANCE, SHAPE)
    if (z := bare.noise).shape[1] < 2 or not trainer.allowance(1, 0.3):
        return None
    given = Conditions.find(draft)
    conditions, splits = given.table(draft), draft.left.rows(given.memory)
    root, rows = cholesky_root(z[splits[0]]), thin(splits[0], 2 * SCREEN_ROWS)
    if len(splits[1]) < 2 or not (
        SHARED_GAINS in draft.forced or _correlation_varies(conditions[rows], whitened(root, z[rows]))
    ):
        return None
    offset = bare.charges(splits[1]).mean()
    scale = np.linalg.norm(root, axis=1).astype(np.float32)
    # A little white noise keeps the covariance invertible on a noiseless channel.
    unit = z / scale + 1e-3 * trainer.rng.standard_normal(z.shape, np.float32)
    gains = SharedGains(given, conditions.shape[1], z.shape[1], min(z.shape[1], MAX_GAINS))
    shape = gains.loadings.shape
    gains.loadings.assign(trainer.rng.normal(size=shape) * 0.3 / np.sqrt(shape[0] * shape[2]))

    def loss(_: Tensor, target: Tensor, inputs: Tensor) -> Tensor:
        return gains.negative_log_density(inputs, target)[None] + len(scale) * HALF_LOG_TWO_PI

    def nats(mean_loss: np.ndarray) -> float:
        return mean_loss.sum() + np.log(scale).sum() + offset

    # Steps add up over the inputs of each loading, so more inputs need smaller ones.
    rate = 1e-2 * min(1.0, 9 / shape[2])
    kernels = [gains.loadings, gains.log_noise]
    task = stages.build_descent(
        trainer, kernels, lambda inputs: inputs[None], loss, (conditions, unit), splits, nats, rate
    )
    if not stages.descend(trainer, "gains", task, 0.3, epochs=1500):
        return None
    rows = thin(splits[1], CALIBRATION_VALUES // (shape[0] * shape[1]))
    gains = _without_idle_gains(gains, task, conditions[rows])
    _calibrate(gains, conditions[rows], unit[rows])
    gains.loadings.assign(gains.loadings * scale[:, None])
    gains.log_noise.assign(gains.log_noise + np.log(scale)[:, None, None])
    return bare.adding_noise(gains, unit * scale)


def _without_idle_gains(gains: SharedGains, task: Descent, conditions: np.ndarray) -> SharedGains:
    """The fewest gains that fit held-out rows as well as any number. The power of the rest becomes white noise."""
    factors, noise = map(ops.convert_to_numpy, gains.factors(conditions.T))
    scaled = (factors / noise).reshape(len(factors), -1)
    strongest_first = np.linalg.eigh(scaled @ scaled.T)[1].T[::-1]
    loadings = np.tensordot(strongest_first, gains.loadings.numpy(), 1)
    powers = np.square(np.tensordot(strongest_first, factors, 1)).mean(axis=2, keepdims=True)

    def log_noise(count: int) -> np.ndarray:
        return np.log(noise**2 + powers[count:].sum(axis=0))[..., None] / 2

    def losses(count: int) -> np.ndarray:
        gains.set_weights([loadings * (np.arange(len(loadings)) < count)[:, None, None], log_noise(count)])
        return task.held_out_losses()[0]

    by_count = np.array([losses(count) for count in range(1, len(loadings) + 1)])
    count = 1 + int(is_gain(by_count - by_count[by_count.mean(axis=1).argmin()], 1.0).argmin())
    fewer = SharedGains(gains.given, conditions.shape[1], len(noise), count)
    fewer.set_weights([loadings[:count], log_noise(count)])
    return fewer


def _calibrate(gains: SharedGains, conditions: np.ndarray, z: np.ndarray) -> None:
    """Give the hidden gains unit covariance on these rows, by EM, if they plainly lack it.

    With many outputs, the likelihood cares far more for the loadings' directions than for their size, and descent
    leaves the size wrong.
    """
    factors, noise = (ops.convert_to_numpy(part).astype(float) for part in gains.factors(conditions.T))
    scaled = (factors / noise).transpose(2, 0, 1)
    gram, evidence = scaled @ scaled.mT, scaled @ (z / noise.T)[..., None]
    root = identity = np.eye(len(factors))
    for step in range(6):
        posterior = np.linalg.inv(identity + root.T @ gram @ root)
        estimate = posterior @ root.T @ evidence
        covariance = (posterior + estimate @ estimate.mT).mean(axis=0)
        if not step and np.abs(covariance - identity).max() < 5 * np.sqrt(2 / len(z)):
            return
        root = root @ np.linalg.cholesky(covariance)
    gains.loadings.assign(np.tensordot(root.T, gains.loadings.numpy(), 1))


def _correlation_varies(conditions: np.ndarray, z: np.ndarray) -> bool:
    """A kernel test between two halves of the rows: do products of two outputs follow products of two inputs?"""
    (c, other_c), (z, other_z) = (np.array_split(table - table.mean(axis=0), 2) for table in (conditions, z))
    inputs = np.square(1 + c @ other_c.T)
    inputs -= inputs.mean(axis=0)
    inputs -= inputs.mean(axis=1, keepdims=True)
    terms = inputs * (np.square(z @ other_z.T) - np.square(z) @ np.square(other_z).T)
    return bool(terms.sum() > 6 * np.linalg.norm(terms))
