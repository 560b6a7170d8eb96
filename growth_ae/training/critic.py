"""The adversary of the sharpening fine-tune. It is trained from scratch and shares nothing with Inception."""

import keras
import tensorflow as tf

from growth_ae import tfgan
from growth_ae.layers.conv_f import ConvF
from growth_ae.layers.projection import Projection
from growth_ae.presets.tuned import CONTRAST, UNIT_GAIN


class Critic:
    """Scores patches as real or reconstructed, by tensorflow-gan's least-squares losses."""

    def __init__(self, image_size: int, optimizer: keras.Optimizer):
        self.network = keras.Sequential(
            [
                keras.Input((image_size, image_size, 3)),
                keras.layers.Rescaling(CONTRAST, offset=-CONTRAST / 2),
                Projection(16, stride=2, gain=UNIT_GAIN),
                ConvF(48, 16, activation="relu", residual=True),
                Projection(32, stride=2, gain=UNIT_GAIN),
                ConvF(64, 32, activation="relu", residual=True),
                Projection(1),
            ]
        )
        self.optimizer = optimizer
        self.optimizer.build(self.network.trainable_variables)
        self._losses = tfgan.losses()

    @property
    def variables(self) -> list[keras.Variable]:
        return self.network.weights + self.optimizer.variables

    def losses(self, real: tf.Tensor, reconstructed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The decoder's loss and the critic's own."""
        on_real, on_reconstructed = self.network(real), self.network(reconstructed)
        return (
            self._losses.least_squares_generator_loss(on_reconstructed, loss_collection=None),
            self._losses.least_squares_discriminator_loss(on_real, on_reconstructed, loss_collection=None),
        )
