"""The channel's deterministic part, E[y | x]."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from channel_gan.layers.base import Tensor, register
from channel_gan.layers.cascade import Cascade
from channel_gan.layers.distortion import Distortion, amplitude
from channel_gan.layers.part import Part
from channel_gan.layers.windows import correlate, crop, to_columns, to_sequences, window


def polynomial_terms(x: Tensor, is_complex: bool) -> Tensor:
    """Along the last axis: x|x|, x|x|² and |x|² of each I/Q pair, or x², x³ and |x| of each real column."""
    if not is_complex:
        return ops.concatenate([x * x, x * x * x / 3, ops.abs(x)], axis=-1)
    i, q = x[..., 0::2], x[..., 1::2]
    radius = amplitude(i, q) / 2
    power = radius * radius
    return ops.concatenate([i * radius, q * radius, i * power, q * power, power], axis=-1)


@register
class MeanResponse(Part):
    """The sum of a linear filter, a memory polynomial, a cascade and networks. A reach counts rows on each side.

    The call maps (batch, n + 2 reach, len(limit)) to (batch, n, outputs). The polynomial and the networks see x clipped
    to ±`limit`, so far outside the capture the response is linear and never explodes.
    """

    def __init__(
        self,
        limit: Sequence[float],
        is_complex: bool,
        outputs: int,
        linear_reach: int,
        polynomial_reach: int | None,
        distortion: Distortion | None = None,
        cascade: Cascade | None = None,
        **kwargs: Any,
    ) -> None:
        settings = {"limit": list(limit), "is_complex": is_complex, "outputs": outputs, "linear_reach": linear_reach}
        parts = {"distortion": distortion, "cascade": cascade}
        super().__init__({**settings, "polynomial_reach": polynomial_reach, **parts}, **kwargs)
        self.limit, self.is_complex = np.array(limit, "float32"), is_complex
        self.linear_reach, self.polynomial_reach = linear_reach, polynomial_reach
        self.distortion, self.cascade = distortion, cascade
        self.reach = max(linear_reach, polynomial_reach or 0, *(part.reach for part in parts.values() if part))
        self.bias = self.add_weight(shape=(outputs,), initializer="zeros", name="bias")
        self.taps = self.add_weight(shape=(2 * linear_reach + 1, len(limit), outputs), initializer="zeros", name="taps")
        if polynomial_reach is not None:
            shape = (
                2 * polynomial_reach + 1,
                polynomial_terms(ops.convert_to_tensor(self.limit), is_complex).shape[-1],
                outputs,
            )
            self.polynomial = self.add_weight(shape=shape, initializer="zeros", name="polynomial")

    def with_parts(self, **parts: Distortion | Cascade | None) -> MeanResponse:
        """A copy of the filter and polynomial, with these parts added."""
        whole = MeanResponse(**{**self._settings(), **parts})
        whole.set_weights(self.get_weights() + whole.get_weights()[len(self.weights) :])
        return whole

    def call(self, x: Tensor) -> Tensor:
        y = correlate(crop(x, self.reach - self.linear_reach), self.taps) + self.bias
        if self.cascade:
            y = y + self.cascade(crop(x, self.reach - self.cascade.reach))
        clipped = ops.clip(x, -self.limit, self.limit)
        if self.polynomial_reach is not None:
            terms = polynomial_terms(crop(clipped, self.reach - self.polynomial_reach), self.is_complex)
            y = y + correlate(terms, self.polynomial)
        if self.distortion:
            near = window(crop(clipped, self.reach - self.distortion.reach), self.distortion.reach)
            y = y + to_sequences(self.distortion(to_columns(near)), y)
        return y
