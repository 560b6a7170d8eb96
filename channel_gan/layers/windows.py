"""Looking along a sequence. Sequences are (batch, n, width)."""

import numpy as np
from keras import ops

from channel_gan.layers.base import Tensor

# Filters run as one matrix product over frames of this many real values: a convolution with few channels is slow.
FRAME_VALUES = 64


def crop(x: Tensor, rows: int) -> Tensor:
    """Drop `rows` rows at each end."""
    return x[:, rows:-rows] if rows else x


def window(x: Tensor, reach: int) -> Tensor:
    """Each row beside its neighbours, oldest first: (batch, n + 2 reach, w) to (batch, n, (2 reach + 1) w)."""
    return ops.concatenate([x[:, start : start - 2 * reach or None] for start in range(2 * reach + 1)], axis=-1)


def to_columns(x: Tensor) -> Tensor:
    """(batch, n, w) as (w, batch n). With rows as the last axis, small networks vectorise well."""
    return ops.transpose(ops.reshape(x, (-1, x.shape[-1])))


def to_sequences(columns: Tensor, like: Tensor) -> Tensor:
    """The inverse of `to_columns`, with the batch and length of `like`."""
    batch, rows, _ = ops.shape(like)
    return ops.reshape(ops.transpose(columns), (batch, rows, columns.shape[0]))


def correlate(x: Tensor, taps: Tensor) -> Tensor:
    """`y[t] = sum_k x[t + k] @ taps[k]` for taps of (length, w, out), so y is `length - 1` rows shorter than x."""
    length, width, outputs = taps.shape
    if length == 1:
        return ops.matmul(x, taps[0])
    frame = max(1, min(FRAME_VALUES // max(width, outputs), length - 1))
    span = -(-(length - 1) // frame) + 1
    lag = np.arange(span * frame)[:, None] - np.arange(frame)
    lag = np.where((lag >= 0) & (lag < length), lag, length).astype("int32")
    toeplitz = ops.take(ops.pad(taps, [[0, 1], [0, 0], [0, 0]]), lag, axis=0)
    toeplitz = ops.reshape(ops.transpose(toeplitz, (0, 2, 1, 3)), (span, frame * width, frame * outputs))

    batch, rows, _ = ops.shape(x)
    frames = rows // frame + 2
    padded = ops.pad(x, [[0, 0], [0, 2 * frame], [0, 0]])[:, : frames * frame]
    framed = ops.reshape(padded, (batch, frames, frame * width))
    y = sum(ops.matmul(framed[:, start : start - span + 1 or None], toeplitz[start]) for start in range(span))
    return ops.reshape(y, (batch, -1, outputs))[:, : rows - length + 1]
