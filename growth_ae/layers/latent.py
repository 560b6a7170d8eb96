"""The layers around the latent vector."""

import keras
from keras import KerasTensor as Tensor
from keras import ops


@keras.saving.register_keras_serializable("growth_ae")
class LatentNoise(keras.layers.Layer):
    """Adds U[-radius, radius] in training only. `draws`, within [-1, 1], replace the layer's own random ones."""

    def __init__(self, radius: float, **kwargs: object):
        super().__init__(**kwargs)
        self.radius = radius
        self.seed_generator = keras.random.SeedGenerator()

    def call(self, latents: Tensor, training: bool = False, draws: Tensor | None = None) -> Tensor:
        if not training:
            return latents
        if draws is None:
            draws = keras.random.uniform(ops.shape(latents), -1, 1, seed=self.seed_generator)
        return latents + self.radius * draws

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict:
        return super().get_config() | {"radius": self.radius}
