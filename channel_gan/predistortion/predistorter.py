"""A designed predistorter."""

from typing import Any

import keras
import numpy as np
from keras import ops

from channel_gan.dataset.layout import as_signal as checked_signal
from channel_gan.layers.base import Tensor, register
from channel_gan.layers.windows import crop
from channel_gan.model.format_version import FORMAT_VERSION, without_version
from channel_gan.predistortion.layers import GainNetwork, TermSum, as_signal, as_tensor, limited, padded

# `apply` works on this many rows at a time, so that its memory stays flat.
BLOCK_ROWS = 1 << 15


def complex_signal(x: Any) -> np.ndarray:
    """x as (n,), if it is one complex column."""
    x = checked_signal(x, "x")
    if not np.iscomplexobj(x) or x.size != len(x):
        raise ValueError(f"x must be one column of complex samples, but it is {x.dtype} of shape {x.shape}.")
    return x.ravel()


@register
class Predistorter(keras.Model):
    """What to send, so that the link gives `gain * x`. The call takes I and Q, (batch, n, 2), in the units of x.

    Attributes:
        peak: The largest amplitude of the x that it was designed for.
        limit: The largest amplitude that it sends.
        lead: The link's delay in samples, by which it sends early.
        back_off_db: How much lower `gain` must be for the link to reach every peak of that x. Zero if it does.
    """

    def __init__(
        self,
        core: TermSum | GainNetwork,
        gain: float,
        peak: float,
        limit: float,
        lead: int = 0,
        back_off_db: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.core, self.gain, self.peak, self.limit = core, gain, peak, limit
        self.lead, self.back_off_db, self.built = lead, back_off_db, True

    @property
    def kind(self) -> str:
        return self.core.kind

    @property
    def parameters(self) -> int:
        """Real values that were fitted. A complex coefficient counts as two."""
        return self.count_params()

    @property
    def context(self) -> tuple[int, int]:
        """Rows of x, before and after, on which a row of the output depends."""
        before, after = self.core.context
        return max(before - self.lead, 0), max(after + self.lead, 0)

    def call(self, x: Tensor) -> Tensor:
        early, late = max(-self.lead, 0), max(self.lead, 0)
        # Padded first, so that the core's response beyond the ends of x is not lost.
        sent = self.core(padded(ops.cast(x, "float32") / self.peak, early, late))
        return self.peak * limited(crop(sent, late, early), self.limit / self.peak)

    def apply(self, x: Any) -> np.ndarray:
        """What to send for complex x, (n,) or (n, 1), in the same shape. x is taken to be silent beyond its ends."""
        signal, (before, after) = complex_signal(x), self.context
        sent = np.empty(len(signal), np.result_type(signal, np.complex64))
        for start in range(0, len(signal), BLOCK_ROWS):
            first = max(start - before, 0)
            block = as_signal(self(as_tensor(signal[first : start + BLOCK_ROWS + after])))
            sent[start : start + BLOCK_ROWS] = block[start - first :][:BLOCK_ROWS]
        return sent.reshape(np.shape(x))

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "core": keras.saving.serialize_keras_object(self.core),
            **{name: getattr(self, name) for name in ("name", "gain", "peak", "limit", "lead", "back_off_db")},
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Predistorter:
        config = without_version(config)
        return cls(keras.saving.deserialize_keras_object(config.pop("core")), **config)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape
