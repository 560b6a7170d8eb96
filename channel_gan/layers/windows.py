"""Looking along a sequence. Sequences are (batch, n, width), and taps are (length, width, outputs), oldest first."""

import numpy as np
from keras import ops

from channel_gan.layers.base import Tensor

# Filters run as one matrix product over frames of this many real values: a convolution with few channels is slow.
FRAME_VALUES = 64
# Longer filters run in the frequency domain, in partitions of this many taps.
LONGEST_DIRECT, PARTITION = 768, 128


def crop(x: Tensor, before: int, after: int) -> Tensor:
    """Drop so many rows at each end."""
    return x[:, before : -after or None] if before or after else x


def window(x: Tensor, length: int) -> Tensor:
    """Each run of `length` rows side by side, oldest first: (batch, n + length - 1, w) to (batch, n, length w)."""
    return ops.concatenate([crop(x, start, length - 1 - start) for start in range(length)], axis=-1)


def to_columns(x: Tensor) -> Tensor:
    """(batch, n, w) as (w, batch n). With rows as the last axis, small networks vectorise well."""
    return ops.transpose(ops.reshape(x, (-1, x.shape[-1])))


def to_sequences(columns: Tensor, like: Tensor) -> Tensor:
    """The inverse of `to_columns`, with the batch and length of `like`."""
    batch, rows, _ = ops.shape(like)
    return ops.reshape(ops.transpose(columns), (batch, rows, columns.shape[0]))


def correlate(x: Tensor, taps: Tensor) -> Tensor:
    """`y[t] = sum_k x[t + k] @ taps[k]`, so y is `length - 1` rows shorter than x."""
    length, width, outputs = taps.shape
    if length == 1:
        return ops.matmul(x, taps[0])
    is_long = length > LONGEST_DIRECT
    frame = PARTITION if is_long else max(1, min(FRAME_VALUES // max(width, outputs), length - 1))
    batch, rows, _ = ops.shape(x)
    frames = rows // frame + 3
    framed = ops.reshape(ops.pad(x, [[0, 0], [0, 3 * frame], [0, 0]])[:, : frames * frame], (batch, frames, -1))
    y = (_by_spectra if is_long else _by_toeplitz)(framed, taps, frame)
    return ops.reshape(y, (batch, -1, outputs))[:, : rows - length + 1]


def correlate_series(series: Tensor, taps: Tensor) -> Tensor:
    """`correlate` for few taps on many series, which are given as (batch, width, n)."""
    length, width, outputs = taps.shape
    products = ops.matmul(ops.reshape(ops.transpose(taps, (0, 2, 1)), (-1, width)), series)
    shifted = (products[:, k * outputs : (k + 1) * outputs, k : k - length + 1 or None] for k in range(length))
    return ops.transpose(sum(shifted), (0, 2, 1))


def filter_from_rest(x: Tensor, response: Tensor) -> Tensor:
    """`y[t] = sum_k x[t - k] @ response[k]`, with silence before x."""
    length = response.shape[0]
    oldest_first = ops.take(response, np.arange(length, dtype="int32")[::-1].copy(), axis=0)
    return correlate(ops.pad(x, [[0, 0], [length - 1, 0], [0, 0]]), oldest_first)


def moving_sum(x: Tensor, memory: int) -> Tensor:
    """Of each row and those within `memory` of it."""
    totals = ops.cumsum(ops.pad(x, [[0, 0], [memory + 1, memory], [0, 0]]), axis=1)
    return totals[:, 2 * memory + 1 :] - totals[:, : -2 * memory - 1]


def _by_toeplitz(framed: Tensor, taps: Tensor, frame: int) -> Tensor:
    length, width, outputs = taps.shape
    span = -(-(length - 1) // frame) + 1
    lag = np.arange(span * frame)[:, None] - np.arange(frame)
    lag = np.where((lag >= 0) & (lag < length), lag, length).astype("int32")
    toeplitz = ops.take(ops.pad(taps, [[0, 1], [0, 0], [0, 0]]), lag, axis=0)
    toeplitz = ops.reshape(ops.transpose(toeplitz, (0, 2, 1, 3)), (span, frame * width, frame * outputs))
    return sum(ops.matmul(crop(framed, start, span - 1 - start), toeplitz[start]) for start in range(span))


def _by_spectra(framed: Tensor, taps: Tensor, frame: int) -> Tensor:
    """Uniformly partitioned overlap-save. Its short transforms are matrix products, which every runtime has."""
    length, width, outputs = taps.shape
    span = -(-length // frame)
    # Frequencies at odd multiples of a half bin come in conjugate pairs, so `frame` of them say everything.
    angles = np.pi * np.outer(np.arange(2 * frame), np.arange(frame) + 0.5) / frame
    transform = np.hstack([np.cos(angles), -np.sin(angles)]).astype("float32")
    batch, frames, _ = ops.shape(framed)
    pairs = ops.reshape(window(framed, 2), (batch, frames - 1, 2 * frame, width))
    spectra = ops.matmul(ops.transpose(pairs, (0, 1, 3, 2)), transform)
    partitions = ops.reshape(ops.pad(taps, [[0, -length % frame], [0, 0], [0, 0]]), (span, frame, width, outputs))
    responses = ops.matmul(ops.transpose(partitions, (0, 2, 3, 1)), transform[:frame])
    real = imaginary = 0.0
    for start, column in np.ndindex(span, width):
        a, b = ops.split(crop(spectra, start, span - 1 - start)[:, :, column, None], 2, axis=-1)
        c, d = ops.split(responses[start, column], 2, axis=-1)
        real, imaginary = real + (a * c + b * d), imaginary + (b * c - a * d)
    y = ops.matmul(ops.concatenate([real, imaginary], axis=-1), transform[:frame].T / frame)
    return ops.transpose(y, (0, 1, 3, 2))
