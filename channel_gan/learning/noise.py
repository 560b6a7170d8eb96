"""Learns the distribution of the white innovations given x: their constant covariance, then their shape."""

from collections.abc import Callable

import numpy as np
from keras import ops
from scipy import linalg

from channel_gan.layers.base import Tensor
from channel_gan.layers.learned_noise import LearnedNoise
from channel_gan.layers.net_bank import NO_PARENT
from channel_gan.learning.descents import build_descent, descend, scout
from channel_gan.learning.evidence import is_gain, needed_parents
from channel_gan.model.channel_model import ChannelModel
from channel_gan.training.descent import Descent
from channel_gan.training.loop import Trainer

type Splits = tuple[np.ndarray, np.ndarray]
# Past this many deviations the loss grows as a logarithm, so that a stray row neither steers nor stops training.
STRAY = 5.0
HALF_LOG_TWO_PI = 0.5 * float(np.log(2 * np.pi))


def normal_loss(epsilon: Tensor) -> Tensor:
    size = ops.abs(epsilon)
    return ops.square(ops.minimum(size, STRAY)) / 2 + STRAY * ops.log1p(ops.relu(size - STRAY)) + HALF_LOG_TWO_PI


def learn_mixing(z: np.ndarray) -> np.ndarray:
    """The Cholesky factor of the covariance of z (n, outputs), with chance correlations left out."""
    scale = np.sqrt(np.mean(np.square(z), axis=0, dtype=float))
    unit = (z / scale).astype(np.float32)
    correlation = (unit.T @ unit).astype(float) / len(z)
    error = np.sqrt(np.square(unit).T @ np.square(unit)) / len(z)
    linked = (np.abs(correlation) > 4.5 * error).sum(axis=1) > 1
    correlation = np.where(np.outer(linked, linked), correlation, np.eye(len(scale)))
    return scale[:, None] * linalg.cholesky(correlation + 1e-5 * np.eye(len(scale)), lower=True)


def unmix(mixing: np.ndarray, z: np.ndarray) -> np.ndarray:
    return z @ np.linalg.inv(mixing).T.astype(np.float32)


def learn_shape(
    conditions: np.ndarray,
    z: np.ndarray,
    splits: Splits,
    offset: float,
    follows_x: bool,
    trainer: Trainer,
    preview: Callable[[LearnedNoise], ChannelModel],
) -> LearnedNoise | None:
    """The flow from standard-normal noise to z, which has unit covariance; None if z is standard normal already.

    `follows_x` says that the noise is already known to depend on x, so a narrow flow keeps all its inputs.
    """
    given, outputs = conditions.shape[1], z.shape[1]
    inputs = np.column_stack([conditions, z])
    # One output is cheap, so it gets more bins, and a rate high enough to carry their knots to a sharp feature.
    rate = 1e-2 if outputs == 1 else 3e-3

    def build(parents: np.ndarray, hidden: int, bins: int) -> tuple[LearnedNoise, Descent]:
        shape = LearnedNoise(given, parents.tolist(), hidden, bins)
        shape.bank.randomise(trainer.rng)

        def loss(gathered: Tensor, target: Tensor, columns: Tensor) -> Tensor:
            epsilon, log_derivative = shape.invert(columns[:given], target, gathered)
            return normal_loss(epsilon) + log_derivative

        def nats(mean_loss: np.ndarray) -> float:
            return mean_loss.sum() + offset

        return shape, build_descent(trainer, shape.weights, shape.gather, loss, (inputs, z), splits, nats, rate)

    slots = np.arange(given + outputs - 1)
    parents = np.where(slots < given + np.arange(outputs)[:, None], slots, NO_PARENT)
    # With few outputs, the scout simply trains on. With many, a smaller network repays a second compilation.
    narrow = outputs <= 2
    shape, task = build(parents, 24 if narrow else 16, 24 if outputs == 1 else 8 if narrow else 4)
    if not (narrow and follows_x) and scout(trainer, "noise inputs", task):
        needed = needed_parents(task, parents)
        if narrow:
            hidden = (parents[:, :, None] != needed[:, None]).all(axis=2)
            task.hide(hidden)
            parents = np.where(hidden, NO_PARENT, parents)
        else:
            parents = needed
    if not narrow:
        shape, task = build(parents, 8 if parents.shape[1] == 1 else 16 if parents.shape[1] <= 3 else 32, 8)
    final = shape.with_parents(parents)
    # A few small networks can afford the rounds that it takes to see a large capture whole.
    epochs = 2000 if outputs == 1 else 3000 if outputs > 16 else int(np.clip(len(z) // 200, 3000, 5000))
    if not descend(trainer, "noise", task, 1.0, epochs, model=preview(final)):
        return None
    gains = ops.convert_to_numpy(normal_loss(task.held_out_targets)) - task.held_out_losses()
    # A low bar: keeping a flow that was not needed costs only speed.
    return final if is_gain(gains.sum(axis=0), 1.0) or is_gain(gains).any() else None
