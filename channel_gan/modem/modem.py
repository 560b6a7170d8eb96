"""The encoder and the decoder."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import keras
import numpy as np
from keras import ops

from channel_gan.dataset.input_range import InputRange
from channel_gan.dataset.layout import as_signal
from channel_gan.dsp.signals import complex_columns, real_columns
from channel_gan.layers.base import Tensor, register
from channel_gan.model.format_version import FORMAT_VERSION, without_version
from channel_gan.modem.code import Code

HIDDEN_UNITS = 64


@register
class Modem(keras.Model):
    """The encoder is a table of codewords, and the decoder a small network that sees one codeword's rows of y.

    `y_offset` and `y_scale`, one for each real column, standardise what is received. The Keras call maps real y,
    `(messages sent × uses, width)`, to a logit for each message. `save` and `keras.models.load_model` work.
    """

    def __init__(
        self, code: Code, y_offset: Sequence[float], y_scale: Sequence[float], seed: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.code, self.y_offset, self.y_scale = code, np.array(y_offset, "float32"), np.array(y_scale, "float32")
        # The table is kept in units of the RMS input, so that one learning rate suits any capture.
        self.table = self.add_weight(shape=code.shape, initializer="zeros", name="table")
        sizes = ((HIDDEN_UNITS, "relu"), (HIDDEN_UNITS, "relu"), (code.messages, None))
        layers = [
            keras.layers.Dense(units, activation, kernel_initializer=keras.initializers.GlorotUniform(seed + index))
            for index, (units, activation) in enumerate(sizes, 1)
        ]
        self.decoder = keras.Sequential([keras.Input((code.uses * len(y_scale),)), *layers])
        self.built = True

    @property
    def codebook(self) -> np.ndarray:
        """`(messages, uses, width)`, real, in the units of x."""
        return ops.convert_to_numpy(self.table) * self.code.rms

    def set_codebook(self, codebook: Tensor) -> None:
        self.table.assign(codebook / self.code.rms)

    def encode(self, messages: np.typing.ArrayLike) -> np.ndarray:
        """Integers `(k,)` as x: `k × uses` rows in time order, complex if the channel's input is."""
        messages = np.asarray(messages)
        if messages.dtype.kind not in "iu" or np.any((messages < 0) | (messages >= self.code.messages)):
            raise ValueError(f"Messages must be integers from 0 to {self.code.messages - 1}.")
        x = self.codebook[messages].reshape(-1, self.code.shape[2])
        x = complex_columns(x) if self.code.is_complex else x
        return x[:, 0] if x.shape[1] == 1 else x

    def decode(self, y: np.typing.ArrayLike) -> np.ndarray:
        """The likeliest message for each `uses` rows of y."""
        table = real_columns(as_signal(y, "y"))
        if table.shape[1] != len(self.y_scale) or len(table) % self.code.uses:
            raise ValueError(
                f"y must have {len(self.y_scale)} real columns and a multiple of {self.code.uses} rows, "
                f"but has {table.shape[1]} and {len(table)}."
            )
        return ops.convert_to_numpy(self(table.astype("float32"))).argmax(axis=1)

    def call(self, y: Tensor) -> Tensor:
        return self.decoder(ops.reshape((y - self.y_offset) / self.y_scale, (-1, self.code.uses * len(self.y_scale))))

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "code": {**asdict(self.code), "held": list(self.code.held.items())},
            "y_offset": self.y_offset.tolist(),
            "y_scale": self.y_scale.tolist(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Modem:
        config = without_version(config)
        code = keras.saving.deserialize_keras_object(config["code"])
        limits = {name: tuple(values) for name, values in code["input_range"].items()}
        code |= {"input_range": InputRange(**limits), "held": dict(code["held"])}
        return cls(**{**config, "code": Code(**code)})
