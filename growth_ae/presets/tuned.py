"""Growth blocks that correct a linear autoencoder, so training starts at PCA's quality and not from noise.

The encoder changes the image before the linear path projects it, and the decoder changes the sketch that the linear
path draws. Both work mostly at half the image's size: at a quarter, the decoder learned far more slowly.
"""

import keras
from keras import KerasTensor as Tensor
from keras import ops
from keras.layers import Activation

from growth_ae.layers.conv_f import ConvF
from growth_ae.layers.growth import Compenv, GrowthBlock, PatternEncode, PatternGrowth
from growth_ae.layers.linear_path import LinearPath
from growth_ae.layers.projection import Projection
from growth_ae.settings import Architecture

DEFAULTS = {"noise_radius": 0.005, "width": 72}
EXPANSION = 3  # Hidden channels for each channel of the state.
CONTRAST = 4.0  # Brings pixels to about unit variance.
LOST_CONTRAST = 16.0  # The same, for the detail that the linear path loses.
CORRECTION_SIZE = 0.1
UNIT_GAIN = 3**0.5  # Makes a Projection keep its input's variance.


def build_encoder(architecture: Architecture) -> keras.Model:
    size, channels = architecture.image_size, architecture.width // EXPANSION
    images = keras.Input((size, size, 3))
    linear = LinearPath(size, architecture.latent_size, name="linear")
    lost = linear(images, lost=True)
    fine = _stem(ops.concatenate([(images - lost - 0.5) * CONTRAST, lost * LOST_CONTRAST], axis=-1), channels)
    coarse = _block(PatternEncode, 2 * channels, architecture, "encode_0")(fine)
    fine = _residual(channels)(fine + Projection(channels, stride=2, transposed=True, gain=UNIT_GAIN)(coarse))
    return keras.Model(images, ops.clip(linear(_corrected(images, fine)), -1, 1), name="encoder")


def build_decoder(architecture: Architecture) -> keras.Model:
    size, channels = architecture.image_size, architecture.width // EXPANSION
    latents = keras.Input((architecture.latent_size,))
    sketch = LinearPath(size, architecture.latent_size, inverse=True, name="linear")(latents)
    fine = _stem((sketch - 0.5) * CONTRAST, channels)
    coarse = _residual(2 * channels)(Projection(2 * channels, stride=2, gain=UNIT_GAIN)(fine))
    fine = _residual(channels)(fine + _block(PatternGrowth, channels, architecture, "grow_0")(coarse))
    return keras.Model(latents, ops.clip(_corrected(sketch, fine), 0, 1), name="decoder")


def _stem(pixels: Tensor, channels: int) -> Tensor:
    return _residual(channels)(Projection(channels, stride=2, gain=UNIT_GAIN)(pixels))


def _corrected(images: Tensor, state: Tensor) -> Tensor:
    return images + CORRECTION_SIZE * Projection(3, stride=2, transposed=True, gain=0)(state)


def _residual(channels: int) -> ConvF:
    return ConvF(EXPANSION * channels, channels, activation="relu", residual=True)


def _block(kind: type[GrowthBlock], channels: int, architecture: Architecture, name: str) -> keras.Layer:
    transposed = kind is PatternGrowth
    cell = [Projection(channels, stride=2, transposed=transposed, gain=UNIT_GAIN), _residual(channels)]
    if not architecture.growth:
        return keras.Sequential(cell, name=name)
    change = [Projection(1, stride=2, transposed=transposed), Activation("sigmoid")]
    born = [Projection(2 * channels, gain=UNIT_GAIN), Activation("relu"), Projection(channels, gain=UNIT_GAIN)]
    return kind(
        Compenv(Projection(1), architecture.topology),
        keras.Sequential(change),
        keras.Sequential(cell),
        keras.Sequential(born),
        name=name,
    )
