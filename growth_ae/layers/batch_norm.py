"""Batch normalisation that a linear layer can fold into its own weights."""

import keras
from keras import KerasTensor as Tensor
from keras import ops

EPSILON = 1e-5


@keras.saving.register_keras_serializable("growth_ae")
class BatchNorm(keras.layers.Layer):
    """Normalises the last axis. Unlike the stock layer, it also gives its effect as a scale and a shift."""

    def __init__(self, momentum: float = 0.9, **kwargs: object):
        super().__init__(**kwargs)
        self.momentum = momentum

    def build(self, input_shape: tuple) -> None:
        shape = input_shape[-1:]
        self.gamma = self.add_weight(shape, "ones", name="gamma")
        self.beta = self.add_weight(shape, "zeros", name="beta")
        self.moving_mean = self.add_weight(shape, "zeros", trainable=False, aggregation="mean", name="moving_mean")
        self.moving_var = self.add_weight(shape, "ones", trainable=False, aggregation="mean", name="moving_var")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        rows = ops.reshape(x, (-1, x.shape[-1]))
        moments = None
        if training and self.trainable:
            mean = mean_of_rows(rows)
            moments = mean, ops.relu(mean_of_rows(rows * rows) - mean * mean)
        scale, shift = self.scale_and_shift(moments)
        return ops.reshape(rows * scale + shift, (-1, *x.shape[1:]))

    def scale_and_shift(self, batch_moments: tuple[Tensor, Tensor] | None) -> tuple[Tensor, Tensor]:
        """From a training batch's (mean, variance), which also move the averages, or else from those averages."""
        mean, variance = batch_moments or (self.moving_mean, self.moving_var)
        if batch_moments:
            for average, value in zip((self.moving_mean, self.moving_var), batch_moments, strict=True):
                average.assign(self.momentum * average + (1 - self.momentum) * value)
        scale = self.gamma * ops.rsqrt(variance + EPSILON)
        return scale, self.beta - mean * scale

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict:
        return super().get_config() | {"momentum": self.momentum}


def mean_of_rows(rows: Tensor) -> Tensor:
    """A matrix product, whose gradient takes one pass over memory where that of `ops.mean` takes two."""
    count = ops.shape(rows)[0]
    return ops.matmul(ops.ones((1, count), rows.dtype) / ops.cast(count, rows.dtype), rows)[0]
