"""Train a modem by gradient descent through a frozen, differentiable channel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from channel_gan.layers.base import Tensor
from channel_gan.modem.code import Code
from channel_gan.modem.modem import Modem
from channel_gan.training.loop import Replicas, Rounds

LEARNING_RATE = 0.01
STEPS_PER_CALL = 200
SCALED_MESSAGES, COUNTED_MESSAGES = 2048, 20_000
# Above this error rate, cross-entropy gains by merging codewords, which carries more information but can err more.
COMMON_ERRORS = 0.2


class Differentiable(Protocol):
    """A `ChannelModel`, or anything else that maps real x and standard-normal noise, each `(n, width)`, to y."""

    @property
    def noise_width(self) -> int: ...

    def generate(self, x: Tensor, noise: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class ExactChannel:
    """A memoryless channel of `channel_gan.channels`, on `width` real columns, in the form that `train_modem` takes."""

    channel: Any
    width: int

    @property
    def noise_width(self) -> int:
        return self.channel.noise_width(self.width)

    def generate(self, x: Tensor, noise: Tensor) -> Tensor:
        return self.channel.apply(x, noise, ops)


def train_modem(
    channel: Differentiable,
    code: Code,
    *,
    codebook: np.ndarray | None = None,
    steps: int = 3000,
    batch_size: int = 1024,
    seed: int = 0,
    strategy: tf.distribute.Strategy | None = None,
    callbacks: Sequence[Callable[[int, float], None]] = (),
) -> Modem:
    """Lower the cross-entropy of the decoded messages. The channel's weights are left as they are.

    Given a `codebook`, such as `code.square_qam()`, only the decoder is trained. Codewords are sent back to back, so a
    channel with memory mixes them as it would on the air. Callbacks get the steps done and the recent loss.
    Where errors stay common, square QAM is tried too, as it is and as a start, and the modem that errs least is kept.
    """
    if steps < 1 or batch_size < 1:
        raise ValueError(f"steps and batch_size must be positive, but are {steps} and {batch_size}.")
    if codebook is not None and np.shape(codebook) != code.shape:
        raise ValueError(f"The codebook must have shape {code.shape}, but has {np.shape(codebook)}.")
    strategy = strategy or tf.distribute.get_strategy()
    train = partial(_train, channel, code, steps, batch_size, seed, strategy, callbacks)
    if codebook is not None:
        return train(codebook, learn_codebook=False)
    modem = train(None, learn_codebook=True)
    if _error_rate(modem, channel) < COMMON_ERRORS:
        return modem
    try:
        qam = code.square_qam()
    except ValueError:  # The code has none to compare with.
        return modem
    rivals = [train(qam, learn_codebook=is_learned) for is_learned in (True, False)]
    return min(modem, *rivals, key=lambda each: _error_rate(each, channel))


def _train(
    channel: Differentiable,
    code: Code,
    steps: int,
    batch_size: int,
    seed: int,
    strategy: tf.distribute.Strategy,
    callbacks: Sequence[Callable[[int, float], None]],
    codebook: np.ndarray | None,
    learn_codebook: bool,
) -> Modem:
    rng = np.random.default_rng(seed)
    start = code.random_codebook(rng) if codebook is None else np.asarray(codebook, "float32")
    _, y = _received(channel, start, SCALED_MESSAGES, rng)
    modem = Modem(code, y.mean(axis=0).tolist(), np.where(y.std(axis=0) > 0, y.std(axis=0), 1).tolist(), seed=seed)
    modem.set_codebook(start)
    task = _EndToEnd(modem, channel, -(-batch_size // strategy.num_replicas_in_sync), learn_codebook)
    rounds = Rounds(task)  # type: ignore[arg-type]  # It needs no held-out distance.
    for done in range(0, steps, STEPS_PER_CALL):
        count = min(STEPS_PER_CALL, steps - done)
        rates = [LEARNING_RATE * (1 - step / steps) for step in (done, done + count)]
        loss = float(rounds(strategy, seed, range(done, done + count), rates)[0])
        if not np.isfinite(loss):
            raise ValueError(f"The modem's loss is {loss} after {done + count} steps. Check the channel's output.")
        for callback in callbacks:
            callback(done + count, loss)
    return modem


class _EndToEnd:
    """The training loop's task: random messages through the encoder, the channel and the decoder."""

    tables = ()
    statistics = ("loss",)

    def __init__(self, modem: Modem, channel: Differentiable, batch_size: int, learn_codebook: bool) -> None:
        self.modem, self.channel, self.batch_size, self.learn_codebook = modem, channel, batch_size, learn_codebook
        self.weights = modem.trainable_weights if learn_codebook else modem.decoder.trainable_weights
        self.optimiser = keras.optimizers.Adam(LEARNING_RATE)
        self.optimiser.build(self.weights)

    def round(self, _tables: tuple, replicas: Replicas, rate: Tensor) -> Tensor:
        loss, *gradients = replicas.mean(self._gradients)
        self.optimiser.learning_rate.assign(rate)
        self.optimiser.apply(gradients, self.weights)
        if self.learn_codebook:
            self.modem.set_codebook(self.modem.code.project(self.modem.table * self.modem.code.rms))
        return loss[None]

    def _gradients(self, key: Tensor) -> list[Tensor]:
        modem, code = self.modem, self.modem.code
        message_key, noise_key = tf.unstack(tf.random.split(key))
        messages = tf.random.stateless_uniform((self.batch_size,), message_key, 0, code.messages, tf.int32)
        noise = tf.random.stateless_normal((self.batch_size * code.uses, self.channel.noise_width), noise_key)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            variables = [weight.value for weight in self.weights]
            tape.watch(variables)
            codebook = modem.table * code.rms
            # A factor of exactly 1, whose gradient cancels the pull towards more power that the projection would undo.
            power = code.mean_power(codebook)
            codebook *= 1 + code.free * (tf.sqrt(tf.stop_gradient(power) / power) - 1)
            one_hot = tf.one_hot(messages, code.messages)
            x = tf.reshape(one_hot @ tf.reshape(codebook, (code.messages, -1)), (-1, code.shape[2]))
            logits = modem(self.channel.generate(x, noise))
            loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(one_hot, logits))
        return [loss, *tape.gradient(loss, variables)]


def _received(
    channel: Differentiable, codebook: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Random messages, and the real columns of y when they are sent."""
    messages = rng.integers(len(codebook), size=count)
    x = codebook[messages].reshape(-1, codebook.shape[2])
    noise = rng.standard_normal((len(x), channel.noise_width), np.float32)
    y = channel.generate(ops.convert_to_tensor(x, "float32"), ops.convert_to_tensor(noise))
    return messages, ops.convert_to_numpy(y).astype(float)


def _error_rate(modem: Modem, channel: Differentiable) -> float:
    messages, y = _received(channel, modem.codebook, COUNTED_MESSAGES, np.random.default_rng(0))
    return float(np.mean(modem.decode(y) != messages))
