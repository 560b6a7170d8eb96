"""SimpleGrowth as published: Figure 1 of Tjoa and Guan, arXiv 2104.02651."""

import math

import keras
from keras.layers import Activation

from growth_ae.layers.batch_norm import BatchNorm
from growth_ae.layers.conv_f import ConvF
from growth_ae.layers.growth import Compenv, GrowthBlock, PatternEncode, PatternGrowth
from growth_ae.layers.projection import Projection
from growth_ae.settings import Architecture

DEFAULTS = {"noise_radius": 0.1, "width": 96}
STATE_CHANNELS = 15
SEED_SIZE = 4  # The grid that the encoder ends in and the decoder grows from.
SEED_CELLS = STATE_CHANNELS * SEED_SIZE**2
GROUPS = 3
MOMENTUM = 0.9


def build_encoder(architecture: Architecture) -> keras.Model:
    images = keras.Input((architecture.image_size, architecture.image_size, 3))
    x = ConvF(architecture.width, STATE_CHANNELS, GROUPS, name="stem")(images)
    for index in range(_block_count(architecture)):
        x = _block(PatternEncode, architecture, f"encode_{index}")(x)
    x = keras.layers.Flatten()(keras.layers.Permute((3, 1, 2))(x))
    latents = _identity_dense(architecture.latent_size, "tanh", "bottleneck")(x)
    return keras.Model(images, latents, name="encoder")


def build_decoder(architecture: Architecture) -> keras.Model:
    x = latents = keras.Input((architecture.latent_size,))
    if architecture.latent_size != SEED_CELLS:  # The paper's 240 latents fill the grid as they are.
        x = _identity_dense(SEED_CELLS, None, "to_grid")(x)
    x = keras.layers.Permute((2, 3, 1))(keras.layers.Reshape((STATE_CHANNELS, SEED_SIZE, SEED_SIZE))(x))
    for index in range(_block_count(architecture)):
        x = _block(PatternGrowth, architecture, f"grow_{index}")(x)
    return keras.Model(latents, keras.ops.sigmoid(x[..., :3]), name="decoder")


def _block(kind: type[GrowthBlock], architecture: Architecture, name: str) -> GrowthBlock:
    width, transposed = architecture.width, kind is PatternGrowth
    # The original runs compenv once for each neighbour, and every run moves the averages.
    compenv = [
        Projection(width, momentum=MOMENTUM ** len(architecture.topology)),
        Activation("tanh"),
        Projection(1),
    ]
    change = [
        ConvF(width, width),
        BatchNorm(MOMENTUM),
        Activation("tanh"),
        Projection(1, stride=2, transposed=transposed),
        Activation("sigmoid"),
    ]
    cell = [
        Projection(width, stride=2, transposed=transposed, groups=GROUPS, momentum=MOMENTUM),
        Activation("tanh"),
        ConvF(width, STATE_CHANNELS, GROUPS),
    ]
    born = [
        Projection(width, transposed=transposed, momentum=MOMENTUM),
        Activation("tanh"),
        Projection(STATE_CHANNELS, transposed=transposed),
    ]
    return kind(
        Compenv(keras.Sequential(compenv), architecture.topology),
        keras.Sequential(change),
        keras.Sequential(cell),
        keras.Sequential(born),
        name=name,
    )


def _block_count(architecture: Architecture) -> int:
    return round(math.log2(architecture.image_size / SEED_SIZE))


def _identity_dense(units: int, activation: str | None, name: str) -> keras.Layer:
    return keras.layers.Dense(units, activation, use_bias=False, kernel_initializer="identity", name=name)
