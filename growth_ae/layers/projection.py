"""Convolutions whose windows do not overlap: 1×1, and n×n with stride n, plain or transposed."""

import keras
import numpy as np
from keras import KerasTensor as Tensor
from keras import ops

from growth_ae.layers.batch_norm import BatchNorm, mean_of_rows


@keras.saving.register_keras_serializable("growth_ae")
class Projection(keras.layers.Layer):
    """A convolution without bias, and optionally the batch normalisation after it, as one matrix product.

    The size shrinks by `stride`, or grows by it if `transposed`. `momentum` turns normalisation on. The kernel is
    `(stride² · channels / groups, filters)`, or `(channels / groups, stride² · filters)` if transposed. It starts
    as PyTorch's does, times `gain`.
    """

    def __init__(
        self,
        filters: int,
        stride: int = 1,
        transposed: bool = False,
        groups: int = 1,
        momentum: float | None = None,
        gain: float = 1.0,
        **kwargs: object,
    ):
        super().__init__(**kwargs)
        self.filters, self.stride, self.transposed = filters, stride, transposed
        self.groups, self.momentum, self.gain = groups, momentum, gain
        self.norm = None if momentum is None else BatchNorm(momentum)
        self._phases_in, self._phases_out = (1, stride**2) if transposed else (stride**2, 1)

    def build(self, input_shape: tuple) -> None:
        channels = input_shape[-1]
        fan_in = self.stride**2 * (self.filters if self.transposed else channels) // self.groups
        shape = (self._phases_in * channels // self.groups, self._phases_out * self.filters)
        self.kernel = self.add_weight(shape, fan_in_uniform(fan_in, self.gain), name="kernel")
        if self.norm:
            self.norm.build((self.filters,))

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if not self.transposed:
            x = space_to_depth(x, self.stride)
        rows, matrix = ops.reshape(x, (-1, x.shape[-1])), self._matrix()
        if self.norm:
            scale, shift = self.norm.scale_and_shift(
                self._moments(rows, matrix) if training and self.trainable else None
            )
            scale, shift = ops.tile(scale, [self._phases_out]), ops.tile(shift, [self._phases_out])
            rows = ops.pad(rows, ((0, 0), (0, 1)), constant_values=1)
            matrix = ops.concatenate([matrix * scale, shift[None]])
        y = ops.reshape(ops.matmul(rows, matrix), (-1, *x.shape[1:3], self._phases_out * self.filters))
        return depth_to_space(y, self.stride) if self.transposed else y

    def _matrix(self) -> Tensor:
        """The kernel as a full matrix, with zeros between groups."""
        if self.groups == 1:
            return ops.convert_to_tensor(self.kernel)
        columns = self._phases_out * self.filters
        group_of_column = np.arange(columns) % self.filters * self.groups // self.filters
        mask = (np.arange(self.groups)[:, None, None] == group_of_column).astype("float32")
        kernel = ops.reshape(self.kernel, (self._phases_in, 1, -1, columns))
        return ops.reshape(ops.multiply(kernel, mask), (-1, columns))

    def _moments(self, rows: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor]:
        """The output's mean and variance follow from the narrow input's, so the wide output is never read for them."""
        input_mean = mean_of_rows(rows)[None]
        centred = rows - input_mean
        covariance = ops.matmul(ops.transpose(centred), centred) / ops.cast(ops.shape(rows)[0], rows.dtype)
        means = ops.reshape(ops.matmul(input_mean, matrix), (-1, self.filters))
        variances = ops.reshape(ops.sum(matrix * ops.matmul(covariance, matrix), axis=0), (-1, self.filters))
        mean = ops.mean(means, axis=0)
        return mean, ops.mean(variances + ops.square(means - mean), axis=0)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        sizes = [size * self.stride if self.transposed else size // self.stride for size in input_shape[1:3]]
        return (input_shape[0], *sizes, self.filters)

    def get_config(self) -> dict:
        names = ("filters", "stride", "transposed", "groups", "momentum", "gain")
        return super().get_config() | {name: getattr(self, name) for name in names}


def fan_in_uniform(fan_in: int, gain: float = 1.0) -> keras.Initializer:
    """PyTorch's default. For a transposed convolution, PyTorch counts the output channels as its fan-in."""
    return keras.initializers.RandomUniform(-gain / fan_in**0.5, gain / fan_in**0.5)


def space_to_depth(x: Tensor, block: int) -> Tensor:
    if block == 1:
        return x
    _, height, width, channels = x.shape
    x = ops.transpose(ops.reshape(x, (-1, block, width // block, block * channels)), (0, 2, 1, 3))
    return ops.reshape(x, (-1, height // block, width // block, block**2 * channels))


def depth_to_space(x: Tensor, block: int) -> Tensor:
    if block == 1:
        return x
    _, height, width, channels = x.shape
    x = ops.transpose(ops.reshape(x, (-1, width, block, channels // block)), (0, 2, 1, 3))
    return ops.reshape(x, (-1, height * block, width * block, channels // block**2))
