"""The filter that gives white innovations the spectrum of the measured noise."""

from typing import Any

import numpy as np
from keras import ops
from scipy.linalg import lapack

from channel_gan.layers.base import Tensor, register
from channel_gan.layers.part import Part
from channel_gan.layers.windows import correlate

BAND_ENTRIES = 1 << 20


@register
class Colour(Part):
    """`y[t] = sum_k e[t - k] @ response[k]`, from rest. The response is minimum-phase and its first tap is diagonal."""

    def __init__(self, length: int, width: int, **kwargs: Any) -> None:
        super().__init__({"length": length, "width": width}, **kwargs)
        self.length = length
        self.response = self.add_weight(shape=(length, width, width), initializer="zeros", name="response")

    def call(self, innovations: Tensor) -> Tensor:
        at_rest = ops.pad(innovations, [[0, 0], [self.length - 1, 0], [0, 0]])
        return correlate(at_rest, ops.take(self.response, np.arange(self.length, dtype="int32")[::-1].copy(), axis=0))

    def invert(self, coloured: np.ndarray) -> tuple[np.ndarray, float]:
        """The innovations of one sequence (n, width), and the filter's log-determinant for each row.

        The filter is a banded triangular matrix, so this is a forward substitution, done a stretch at a time.
        """
        response = ops.convert_to_numpy(self.response).astype(float)
        length, width, _ = response.shape
        stretch = max(4 * length, BAND_ENTRIES // response.size)
        impulses = response.transpose(1, 0, 2).reshape(width, -1)
        band = np.stack([np.roll(impulse, -column) for column, impulse in enumerate(impulses)])
        band = np.tile(band, (min(stretch, len(coloured)) + length, 1)).T
        # Each stretch starts `length` rows early, on what the known innovations alone give there.
        head = np.zeros((length * width, length * width))
        for column in range(length * width):
            head[column:, column] = band[: length * width - column, column]
        innovations = np.zeros((length + len(coloured), width))
        for start in range(0, len(coloured), stretch):
            known = head @ innovations[start : start + length].ravel()
            target = np.concatenate([known, coloured[start : start + stretch].ravel()])
            solved, _ = lapack.dtbtrs(band[:, : len(target)], target, uplo="L")
            innovations[start + length : start + length + stretch] = solved.reshape(-1, width)[length:]
        return innovations[length:].astype(np.float32), float(np.log(np.diag(response[0])).sum())
