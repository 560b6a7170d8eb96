"""Learns correlations between outputs that depend on x, as hidden gains that the outputs share."""

import numpy as np
from keras import ops

from channel_gan.dataset.pairs import thin
from channel_gan.layers.base import Tensor
from channel_gan.layers.random_gains import RandomGains
from channel_gan.learning.descents import build_descent, descend
from channel_gan.learning.evidence import is_gain
from channel_gan.learning.noise import HALF_LOG_TWO_PI, Splits, learn_mixing, unmix
from channel_gan.model.sampler import apply_in_blocks
from channel_gan.training.descent import Descent
from channel_gan.training.loop import Trainer

MAX_GAINS = 16
SCREEN_ROWS = 3000
CALIBRATION_VALUES = 1 << 22


def learn_gains(
    conditions: np.ndarray, z: np.ndarray, splits: Splits, offset: float, trainer: Trainer
) -> tuple[RandomGains, np.ndarray, float] | None:
    """Where correlations depend on x: the layer, z whitened by it, and the mean log-determinant of that."""
    mixing = learn_mixing(z[splits[0]])
    rows = thin(splits[0], 2 * SCREEN_ROWS)
    if z.shape[1] < 2 or not _correlation_varies(conditions[rows], unmix(mixing, z[rows])):
        return None
    scale = np.linalg.norm(mixing, axis=1).astype(np.float32)
    # A little white noise keeps the covariance invertible on a noiseless channel.
    unit = z / scale + 1e-3 * trainer.rng.standard_normal(z.shape, np.float32)
    gains = RandomGains(conditions.shape[1], z.shape[1], min(z.shape[1], MAX_GAINS))
    shape = gains.loadings.shape
    gains.loadings.assign(trainer.rng.normal(size=shape) * 0.3 / np.sqrt(shape[0] * shape[2]))

    def loss(_: Tensor, target: Tensor, inputs: Tensor) -> Tensor:
        return gains.negative_log_density(inputs, target)[None] + len(scale) * HALF_LOG_TWO_PI

    def nats(mean_loss: np.ndarray) -> float:
        return mean_loss.sum() + np.log(scale).sum() + offset

    # Steps add up over the inputs of each loading, so more inputs need smaller ones.
    rate = 1e-2 * min(1.0, 9 / shape[2])
    kernels = [gains.loadings, gains.log_noise]
    task = build_descent(trainer, kernels, lambda given: given[None], loss, (conditions, unit), splits, nats, rate)
    if not descend(trainer, "gains", task, 0.3, epochs=1500):
        return None
    white = unmix(mixing, task.held_out_targets.T * scale)
    constant = (white**2 / 2 + HALF_LOG_TWO_PI + np.log(np.diag(mixing) / scale)).sum(axis=1)
    if not is_gain(constant - task.held_out_losses()[0]):
        return None
    rows = thin(splits[1], CALIBRATION_VALUES // (shape[0] * shape[1]))
    gains = _without_idle_gains(gains, task, conditions[rows])
    _calibrate(gains, conditions[rows], unit[rows])
    gains.loadings.assign(gains.loadings * scale[:, None])
    gains.log_noise.assign(gains.log_noise + np.log(scale)[:, None, None])

    def whiten(table: Tensor) -> Tensor:
        columns = ops.transpose(table[0])
        return ops.transpose(ops.concatenate(gains.invert(columns[: -len(scale)], columns[-len(scale) :])))[None]

    white, log_scale = np.split(apply_in_blocks(whiten, np.column_stack([conditions, unit * scale]), 0), 2, axis=1)
    return gains, white, float(log_scale[splits[1]].mean(axis=0).sum())


def _without_idle_gains(gains: RandomGains, task: Descent, conditions: np.ndarray) -> RandomGains:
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
    fewer = RandomGains(conditions.shape[1], len(noise), count)
    fewer.set_weights([loadings[:count], log_noise(count)])
    return fewer


def _calibrate(gains: RandomGains, conditions: np.ndarray, z: np.ndarray) -> None:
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
