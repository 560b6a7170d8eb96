"""Band-limited interpolation: an FFT doubles the rate, and a quintic spline reads between those samples."""

from collections.abc import Callable

import numpy as np
from scipy import fft, ndimage

from channel_gan.capture import Signal

_CHUNK_ROWS = 1 << 19
_MARGIN_ROWS = 4096  # a sinc's tail falls slowly, so each chunk is read with this much on either side
_WRAP_ROWS = 256  # of zeros, between the two ends that the FFT joins
_MOST_DRIFT = 1.001  # a step up to this is clock drift, which is no reason to filter


def read_evenly(
    signal: Signal,
    start: float,
    step: float,
    count: int,
    prepare: Callable[[np.ndarray, int], np.ndarray] = lambda values, _: values,
) -> np.ndarray:
    """`signal` at rows start, start + step, ..., which may be fractional. Whole rows are copied exactly.

    Where `step` exceeds 1, what would alias is removed. `prepare(values, first_row)` edits the rows before they are
    interpolated: a carrier offset has to go first, or it pushes the band's edge across the Nyquist frequency.
    """
    if step == 1 and start == int(start):
        return prepare(signal[int(start) : int(start) + count], int(start))
    per_chunk = max(1, int(_CHUNK_ROWS / max(step, 1)))
    margin = int(min(_MARGIN_ROWS * max(step, 1), _CHUNK_ROWS))
    chunks = []
    for done in range(0, count, per_chunk):
        positions = start + step * np.arange(done, min(done + per_chunk, count))
        first = max(int(positions[0]) - margin, 0)
        values = prepare(signal[first : int(positions[-1]) + margin], first)
        columns = [_interpolate(column, positions - first, step) for column in values.reshape(len(values), -1).T]
        chunks.append(np.stack(columns, axis=1).reshape(-1, *values.shape[1:]))
    return np.concatenate(chunks)


def at_step(signal: Signal, step: float) -> Signal:
    """A view of `signal` with one row for every `step` of its own."""
    return Signal(
        signal.name,
        int((len(signal) - 1) / step) + 1,
        lambda start, stop: read_evenly(signal, start * step, step, stop - start),
    )


def _interpolate(values: np.ndarray, positions: np.ndarray, step: float) -> np.ndarray:
    mean = values.mean()
    size = fft.next_fast_len(len(values) + _WRAP_ROWS)
    spectrum = fft.fft(values - mean, size)
    kept = int((size - 1) / 2 / (step if step > _MOST_DRIFT else 1))
    doubled = np.zeros(fft.next_fast_len(4 * kept + 2), spectrum.dtype)
    doubled[: kept + 1], doubled[len(doubled) - kept :] = spectrum[: kept + 1], spectrum[size - kept :]
    ratio = len(doubled) / size
    dense = fft.ifft(doubled, overwrite_x=True) * ratio
    dense = dense if np.iscomplexobj(values) else dense.real
    return ndimage.map_coordinates(dense, [positions * ratio], order=5, mode="grid-wrap") + mean
