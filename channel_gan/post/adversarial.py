"""Update rounds for the post's generator: its own GAN, Keras-GAN's WGAN, and the reviewed paper's MSE baseline."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from channel_gan.dsp.distances import CellDistance
from channel_gan.layers.base import Tensor
from channel_gan.layers.compiling import compile_once
from channel_gan.training.loop import Replicas, Rounds, draw_batch

type Tables = tuple[Tensor, ...]
type Pair = tuple[np.ndarray, np.ndarray]
LEARNING_RATE = 1e-4
# Draws of y for the held-out distance; small held-out sets are repeated to get this many.
DISTANCE_DRAWS = 10_000


class GeneratorTask:
    """What the three methods share: batches, noise, gradient steps and the held-out distance."""

    statistics: tuple[str, ...]

    def __init__(
        self,
        generator: keras.Model,
        discriminator: keras.Model,
        batch_size: int,
        train: Pair,
        held_out: Pair,
        rng: np.random.Generator,
    ) -> None:
        self.generator, self.discriminator, self.batch_size = generator, discriminator, batch_size
        self.weights: Sequence[Any] = generator.weights
        self.noise_width = generator.inputs[1].shape[-1]
        self.optimisers = {network.name: self.optimiser() for network in (generator, discriminator)}
        for network in (generator, discriminator):
            self.optimisers[network.name].build(network.trainable_weights)
        self.draw = compile_once(lambda x, epsilon: generator([x, epsilon]))
        self.rounds = Rounds(self)
        self.tables = tuple(tf.constant(table) for table in train)
        self.cells = CellDistance(*held_out, rng)
        x = np.tile(held_out[0], (max(1, DISTANCE_DRAWS // len(held_out[0])), 1))
        # The same noise at every check, so that checks differ by the weights alone.
        self.probe = x, rng.standard_normal((len(x), self.noise_width), np.float32)

    def round(self, tables: Tables, replicas: Replicas, rate: Tensor) -> Tensor:
        raise NotImplementedError

    def optimiser(self) -> keras.Optimizer:
        return keras.optimizers.Adam(LEARNING_RATE)

    def prepare(self) -> None:
        pass

    def settle(self) -> None:
        pass

    def distance(self) -> float:
        return self.cells.to(self.draw(*self.probe))

    def train_on_batch(
        self, network: keras.Model, loss: Callable[[Tensor, Tensor, Tensor], list], tables: Tables, replicas: Replicas
    ) -> list[Tensor]:
        """One step of `network` on a new batch. `loss(x, measured y, generated y)` gives the loss, then any extras."""

        def gradients(key: Tensor) -> tuple[list[Tensor], list[Tensor]]:
            x, y = draw_batch(tables, self.batch_size, key)
            epsilon = tf.random.stateless_normal((self.batch_size, self.noise_width), key + [1, 0])
            with tf.GradientTape() as tape:
                values = loss(x, y, self.generator([x, epsilon]))
            return values, tape.gradient(values[0], [weight.value for weight in network.trainable_weights])

        values, averaged = replicas.mean(gradients)
        self.optimisers[network.name].apply(averaged, network.trainable_weights)
        return values

    def judge(self, x: Tensor, y: Tensor, generated: Tensor) -> list[Tensor]:
        """The discriminator's logits for the measured and for the generated pairs."""
        return tf.split(self.discriminator([tf.concat([x, x], 0), tf.concat([y, generated], 0)]), 2)


class Gan(GeneratorTask):
    """The post: binary cross-entropy for the discriminator, log(1 - D) for the generator, Adam at 1e-4."""

    statistics = ("discriminator_loss", "discriminator_accuracy", "generator_loss")

    def round(self, tables: Tables, replicas: Replicas, rate: Tensor) -> Tensor:
        d_loss, accuracy = self.train_on_batch(self.discriminator, self.discriminator_loss, tables, replicas)
        (g_loss,) = self.train_on_batch(self.generator, self.generator_loss, tables, replicas)
        return tf.stack([d_loss, accuracy, g_loss])

    def discriminator_loss(self, x: Tensor, y: Tensor, generated: Tensor) -> list[Tensor]:
        real, fake = self.judge(x, y, generated)
        loss = -tf.reduce_mean(tf.math.log_sigmoid(real) + tf.math.log_sigmoid(-fake)) / 2
        return [loss, tf.reduce_mean(tf.cast(tf.concat([real > 0, fake <= 0], 0), tf.float32))]

    def generator_loss(self, x: Tensor, _: Tensor, generated: Tensor) -> list[Tensor]:
        return [tf.reduce_mean(tf.math.log_sigmoid(-self.discriminator([x, generated])))]


class Wgan(GeneratorTask):
    """Keras-GAN's recipe: RMSprop at 5e-5, five critic updates to one, and critic weights clipped to ±0.01."""

    statistics = ("discriminator_loss", "generator_loss")

    def optimiser(self) -> keras.Optimizer:
        return keras.optimizers.RMSprop(5e-5)

    def round(self, tables: Tables, replicas: Replicas, rate: Tensor) -> Tensor:
        for _ in range(5):
            (d_loss,) = self.train_on_batch(self.discriminator, self.critic_loss, tables, replicas)
            for weight in self.discriminator.trainable_weights:
                weight.assign(tf.clip_by_value(weight, -0.01, 0.01))
        (g_loss,) = self.train_on_batch(self.generator, self.generator_loss, tables, replicas)
        return tf.stack([d_loss, g_loss])

    def critic_loss(self, x: Tensor, y: Tensor, generated: Tensor) -> list[Tensor]:
        real, fake = self.judge(x, y, generated)
        return [tf.reduce_mean(fake - real)]

    def generator_loss(self, x: Tensor, _: Tensor, generated: Tensor) -> list[Tensor]:
        return [-tf.reduce_mean(self.discriminator([x, generated]))]


class Mse(GeneratorTask):
    """The reviewed paper's baseline. The loss is least when the noise is switched off, so it learns no variance."""

    statistics = ("generator_loss",)

    def round(self, tables: Tables, replicas: Replicas, rate: Tensor) -> Tensor:
        return tf.stack(self.train_on_batch(self.generator, self.squared_error, tables, replicas))

    def distance(self) -> float:
        """The error itself: a distance between distributions would keep the first weights, whose noise is untrained."""
        return self.cells.rms_error(self.draw(*self.probe))

    def squared_error(self, _: Tensor, y: Tensor, generated: Tensor) -> list[Tensor]:
        return [tf.reduce_mean(tf.square(y - generated))]
