"""The tuned preset's linear path between images and latents."""

import keras
import numpy as np
from keras import KerasTensor as Tensor
from keras import ops

from growth_ae.pca import PrincipalComponents, cosine_components

# Latents start with a standard deviation of SPREAD · (variance / largest variance)^SPREAD_POWER: far enough from ±1
# that few are clipped, and far enough from 0 that rounding to a byte costs little.
SPREAD = 0.25
SPREAD_POWER = 1 / 8


@keras.saving.register_keras_serializable("growth_ae")
class LinearPath(keras.layers.Layer):
    """Projects images on a fixed orthonormal basis, or with `inverse` sums it. Only each latent's gain trains."""

    def __init__(self, image_size: int, latent_size: int, inverse: bool = False, **kwargs: object):
        super().__init__(**kwargs)
        self.image_size, self.latent_size, self.inverse = image_size, latent_size, inverse

    def build(self, input_shape: tuple) -> None:
        values = 3 * self.image_size**2
        self.mean = self.add_weight((values,), "zeros", trainable=False, name="mean")
        self.basis = self.add_weight((self.latent_size, values), "zeros", trainable=False, name="basis")
        self.log_gain = self.add_weight((self.latent_size,), "zeros", name="log_gain")
        self.start_from(cosine_components(self.image_size, self.latent_size))

    @property
    def is_untrained(self) -> bool:
        return np.allclose(self.log_gain.numpy(), _log_gain(cosine_components(self.image_size, self.latent_size)))

    def start_from(self, components: PrincipalComponents) -> None:
        self.mean.assign(components.mean)
        self.basis.assign(components.basis)
        self.log_gain.assign(_log_gain(components))

    def call(self, x: Tensor, lost: bool = False) -> Tensor:
        """With `lost`, gives the part of the images that the projection leaves out, in place of their latents."""
        if self.inverse:
            return self._as_images(ops.matmul(x * ops.exp(-self.log_gain), self.basis) + self.mean)
        centred = ops.reshape(x, (-1, self.mean.shape[0])) - self.mean
        coefficients = ops.einsum("nv,kv->nk", centred, self.basis)
        if lost:
            return self._as_images(centred - ops.matmul(coefficients, self.basis))
        return coefficients * ops.exp(self.log_gain)

    def _as_images(self, rows: Tensor) -> Tensor:
        return ops.reshape(rows, (-1, self.image_size, self.image_size, 3))

    def get_config(self) -> dict:
        return super().get_config() | {name: getattr(self, name) for name in ("image_size", "latent_size", "inverse")}


def _log_gain(components: PrincipalComponents) -> np.ndarray:
    variance = components.variance + 1e-4  # A set of flat images has components with no variance at all.
    return np.log(SPREAD * (variance / variance[0]) ** SPREAD_POWER / variance**0.5)
