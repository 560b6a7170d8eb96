"""The paper's network in stock Keras layers: the yardstick for training speed.

compenv runs once, groups are split convolutions, a transposed 3×3 is padding and a convolution, and XLA is off.
"""

import keras
from keras import KerasTensor as Tensor
from keras import layers, ops

from growth_ae.settings import EIGHT_NEIGHBOURS

HIDDEN, STATE = 96, 15


def build_baseline() -> keras.Model:
    images = keras.Input((32, 32, 3))
    x = _conv_f(images, STATE, groups=3)
    for _ in range(3):
        x = _block(x, layers.Conv2D, type_channels=2)
        x = ops.concatenate([ops.sigmoid(x[..., :3]), x[..., 3:]], axis=-1)
    x = layers.Dense(240, "tanh", use_bias=False, kernel_initializer="identity")(layers.Flatten()(x))
    x = layers.Reshape((4, 4, STATE))(x)
    for _ in range(3):
        x = _block(x, layers.Conv2DTranspose, type_channels=3)
    model = keras.Model(images, ops.sigmoid(x[..., :3]))
    model.compile(keras.optimizers.Adam(1e-3, beta_1=0.5, epsilon=1e-8), "mse", jit_compile=False)
    return model


def _block(x: Tensor, resample: type[keras.Layer], type_channels: int) -> Tensor:
    e = _pointwise(x, 1)
    env = [ops.roll(e, (-down, right), axis=(1, 2)) for right, down in EIGHT_NEIGHBOURS]
    change = _normalised(_conv_f(ops.concatenate([x[..., :type_channels], *env], axis=-1), HIDDEN))
    change = ops.sigmoid(_grouped(change, resample, 1, size=2, stride=2))
    x = _conv_f(_normalised(_grouped(x, resample, HIDDEN, size=2, stride=2, groups=3)), STATE, groups=3)
    return x * (1 - change) + change * _pointwise(x, STATE)


def _conv_f(x: Tensor, filters: int, groups: int = 1) -> Tensor:
    x = ops.tanh(_grouped(layers.ZeroPadding2D(2)(x), layers.Conv2D, HIDDEN, size=3, groups=groups))
    return ops.tanh(_grouped(x, layers.Conv2D, filters, size=3, groups=groups))


def _pointwise(x: Tensor, filters: int) -> Tensor:
    return _grouped(_normalised(_grouped(x, layers.Conv2D, HIDDEN)), layers.Conv2D, filters)


def _normalised(x: Tensor) -> Tensor:
    return ops.tanh(layers.BatchNormalization(momentum=0.9, epsilon=1e-5)(x))


def _grouped(
    x: Tensor, kind: type[keras.Layer], filters: int, size: int = 1, stride: int = 1, groups: int = 1
) -> Tensor:
    if groups == 1:
        return kind(filters, size, stride, use_bias=False)(x)
    parts = [_grouped(part, kind, filters // groups, size, stride) for part in ops.split(x, groups, axis=-1)]
    return ops.concatenate(parts, axis=-1)
