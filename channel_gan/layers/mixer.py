"""The I/Q imbalance and DC offset of a transmitter or a receiver, on either side of a gain that fades or turns."""

from typing import Any

from keras import ops

from channel_gan.layers.base import Tensor, register
from channel_gan.layers.part import Part


@register
class Mixer(Part):
    """`y @ kernel + bias`, on real columns."""

    def __init__(self, outputs: int, **kwargs: Any) -> None:
        super().__init__({"outputs": outputs}, **kwargs)
        self.kernel = self.add_weight(shape=(outputs, outputs), initializer="identity", name="kernel")
        self.bias = self.add_weight(shape=(outputs,), initializer="zeros", name="bias")

    def call(self, y: Tensor) -> Tensor:
        return ops.matmul(y, self.kernel) + self.bias
