"""ConvF, the paper's way to add depth at a constant size."""

import keras
from keras import KerasTensor as Tensor
from keras import ops

from growth_ae.layers.convolution import convolve, convolve_full
from growth_ae.layers.projection import fan_in_uniform


@keras.saving.register_keras_serializable("growth_ae")
class ConvF(keras.layers.Layer):
    """A transposed 3×3 convolution to `hidden` channels, tanh, a 3×3 convolution to `filters` channels, tanh.

    The transposed convolution is stored as the plain one, on a padded input, that equals it. Kernels are matrices,
    `(taps · channels / groups, filters)`, as the Muon optimiser needs.

    With `residual`, the layer is `x + conv(activation(conv(x)))` instead, without groups: the first convolution
    keeps the size and has a bias, and the second is 1×1 and starts at zero.
    """

    def __init__(
        self,
        hidden: int,
        filters: int,
        groups: int = 1,
        activation: str = "tanh",
        residual: bool = False,
        **kwargs: object,
    ):
        super().__init__(**kwargs)
        self.hidden, self.filters, self.groups = hidden, filters, groups
        self.activation, self.residual = activation, residual

    def build(self, input_shape: tuple) -> None:
        channels, hidden = input_shape[-1] // self.groups, self.hidden // self.groups
        uniform = fan_in_uniform(9 * hidden)
        first, second, taps = ("he_uniform", "zeros", 1) if self.residual else (uniform, uniform, 9)
        self.first_kernel = self.add_weight((9 * channels, self.hidden), first, name="first_kernel")
        self.second_kernel = self.add_weight((taps * hidden, self.filters), second, name="second_kernel")
        if self.residual:
            self.bias = self.add_weight((self.hidden,), "zeros", name="bias")

    def call(self, x: Tensor) -> Tensor:
        activation = keras.activations.get(self.activation)
        first = ops.reshape(self.first_kernel, (3, 3, -1, self.hidden))
        if self.residual:
            hidden = activation(ops.reshape(ops.conv(x, first, padding="same"), (-1, self.hidden)) + self.bias)
            return x + ops.reshape(ops.matmul(hidden, self.second_kernel), (-1, *x.shape[1:]))
        second = ops.reshape(self.second_kernel, (3, 3, -1, self.filters))
        # A group never meets another inside the layer, so its wide hidden map is neither joined nor split.
        groups = zip(*(ops.split(whole, self.groups, axis=-1) for whole in (x, first, second)), strict=True)
        outputs = [convolve(activation(convolve_full(part, grow)), shrink) for part, grow, shrink in groups]
        return activation(ops.concatenate(outputs, axis=-1))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (*input_shape[:-1], self.filters)

    def get_config(self) -> dict:
        names = ("hidden", "filters", "groups", "activation", "residual")
        return super().get_config() | {name: getattr(self, name) for name in names}
