"""What a predistorter computes. Signals are (batch, n, 2), scaled so that the wanted signal peaks at one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from channel_gan.dsp.polynomial import amplitude
from channel_gan.dsp.signals import complex_columns, real_columns
from channel_gan.layers.base import Configured, Tensor, register
from channel_gan.layers.iq import times
from channel_gan.layers.windows import correlate, correlate_series, window

# Recent power is averaged over so many samples, for bias and thermal memory.
SPANS = (4, 16, 64, 256)


class Term(NamedTuple):
    """`carrier(x[t]) * max(|x[t - offset]| - knee, 0) ** order`, times the recent power if it has a `span`.

    A carrier of 1 is x, -1 is its conjugate, and 0 is one. A `knee` makes it a piece of a spline.
    """

    carrier: int = 1
    order: int = 0
    offset: int = 0
    knee: float = 0.0
    span: int = 0


def as_tensor(signal: np.ndarray) -> Tensor:
    return ops.convert_to_tensor(real_columns(signal.astype(np.complex64))[None])


def as_signal(tensor: Tensor) -> np.ndarray:
    return complex_columns(ops.convert_to_numpy(tensor)[0])[:, 0].astype(complex)


def limited(x: Tensor, limit: float) -> Tensor:
    """x with its amplitude held at `limit`, and its phase kept."""
    return x * (limit / ops.sqrt(ops.maximum(ops.sum(x * x, axis=-1, keepdims=True), limit**2)))


def padded(x: Tensor, before: int, after: int) -> Tensor:
    return ops.pad(x, [[0, 0], [before, after], [0, 0]])


def envelope(x: Tensor) -> Tensor:
    """It stops at one, beyond which no curve was fitted."""
    return ops.minimum(amplitude(x[..., :1], x[..., 1:], ops), 1.0)


def recent_power(level: Tensor, span: int) -> Tensor:
    """Over `span` samples up to each, with weights that fall in a line and add up to one."""
    ramp = np.arange(1, span + 1, dtype="float32")[:, None, None]
    return correlate(padded(level * level, span - 1, 0), ops.convert_to_tensor(ramp / ramp.sum()))


def series_of(x: Tensor, terms: Sequence[Term]) -> Tensor:
    """The I of each term and then the Q of each, (batch, 2 terms, n). x is silent beyond its ends."""
    level, reach = envelope(x), max(abs(term.offset) for term in terms)
    shifted = window(padded(level, reach, reach), 2 * reach + 1)
    spans = sorted({term.span for term in terms} - {0})
    powers = ops.concatenate([ops.ones_like(level), *(recent_power(level, span) for span in spans)], axis=-1)
    carrier, order, offset, knee, span = np.array(terms, "float32").T[..., None]

    def rows(table: Tensor, chosen: Any) -> Tensor:
        return ops.take(ops.transpose(table, (0, 2, 1)), chosen[:, 0].astype("int32"), axis=1)

    above, gain = ops.relu(rows(shifted, reach - offset) - knee), rows(powers, np.searchsorted([0, *spans], span))
    for bit in range(int(order.max()).bit_length()):
        is_set = (order.astype(int) >> bit & 1).astype("float32")
        gain, above = gain * (above * is_set + (1 - is_set)), above * above
    i, q = x[:, None, :, 0], x[:, None, :, 1]
    return ops.concatenate([(i * np.abs(carrier) + (1 - np.abs(carrier))) * gain, q * carrier * gain], axis=1)


@register
class TermSum(Configured):
    """A sum of `terms`, each delayed by one of `lags` and multiplied by one complex coefficient."""

    kind = "polynomial"

    def __init__(self, terms: Sequence[Sequence[Any]], lags: Sequence[int], **kwargs: Any) -> None:
        super().__init__({"terms": [list(term) for term in terms], "lags": list(lags)}, **kwargs)
        self.coefficients = self.zeros("coefficients", len(lags), 2)
        self.reach = max(map(abs, lags))
        reads = [(lag + max(term.offset, term.span - 1, 0), -lag - min(term.offset, 0)) for term, lag in self.used()]
        self.context = max(0, *(each[0] for each in reads)), max(0, *(each[1] for each in reads))

    def used(self) -> list[tuple[Term, int]]:
        return [(Term(*term), lag) for term, lag in zip(*self._settings().values(), strict=True)]

    def call(self, x: Tensor) -> Tensor:
        terms = sorted({term for term, _ in self.used()})
        # Each tap takes its coefficient, or the zero that follows the last.
        places = np.full((2 * self.reach + 1, len(terms)), len(self.used()), "int32")
        for number, (term, lag) in enumerate(self.used()):
            places[self.reach - lag, terms.index(term)] = number
        taps = ops.take(ops.pad(self.coefficients, [[0, 1], [0, 0]]), places, axis=0)
        taps = ops.concatenate([taps, times(taps, 0.0, 1.0)], axis=1)
        return correlate_series(series_of(padded(x, self.reach, self.reach), terms), taps)

    def table(self) -> dict[str, np.ndarray]:
        terms, lags = zip(*self.used(), strict=True)
        real, imaginary = ops.convert_to_numpy(self.coefficients).T
        fields = dict(zip(Term._fields, map(np.array, zip(*terms, strict=True)), strict=True))
        return {"lag": np.array(lags), **fields, "real": real, "imag": imaginary}


@register
class GainNetwork(Configured):
    """Filters of x, each multiplied by a complex gain that a small network takes from their amplitudes.

    Like an amplifier, it turns its output as far as its input is turned, so no weight is spent on learning that.
    A filter of the conjugate of x and a constant are added, for a mixer's image and leak.
    """

    kind = "network"

    def __init__(self, memory: int, branches: int, width: int, **kwargs: Any) -> None:
        super().__init__({"memory": memory, "branches": branches, "width": width}, **kwargs)
        self.memory, self.context = memory, (max(memory, SPANS[-1] - 1), memory)
        shapes = self.shapes(memory, branches, width)
        self.filters, self.first, self.second, self.last, self.image = (self.zeros(n, *shapes[n]) for n in shapes)

    @staticmethod
    def shapes(memory: int, branches: int, width: int) -> dict[str, tuple[int, int]]:
        """The last row of each dense layer is its bias, and that of `image` is the constant."""
        return {
            "filters": (2 * memory + 1, 2 * branches),
            "first": (branches + len(SPANS) + 1, width),
            "second": (width + 1, width),
            "last": (width + 1, 2 * branches),
            "image": (2 * memory + 2, 2),
        }

    def call(self, x: Tensor) -> Tensor:
        taps = ops.stack([self.filters, times(self.filters, 0.0, 1.0)], axis=1)
        branches, level = correlate(padded(x, self.memory, self.memory), taps), envelope(x)
        amplitudes = amplitude(branches[..., 0::2], branches[..., 1::2], ops)
        hidden = ops.concatenate([amplitudes, *(recent_power(level, span) for span in SPANS)], axis=-1)
        for weights in self.first, self.second:
            hidden = ops.tanh(ops.matmul(hidden, weights[:-1]) + weights[-1])
        gains = ops.matmul(hidden, self.last[:-1]) + self.last[-1]
        parts = times(branches, gains[..., 0::2], gains[..., 1::2])
        taps = ops.stack([self.image[:-1], times(self.image[:-1], 0.0, -1.0)], axis=1)
        mixer = correlate(padded(x, self.memory, self.memory), taps) + self.image[-1]
        return mixer + ops.stack([ops.sum(parts[..., 0::2], axis=-1), ops.sum(parts[..., 1::2], axis=-1)], axis=-1)

    def table(self) -> dict[str, np.ndarray]:
        cells = [
            (weights.name, *place, value)
            for weights in self.weights
            for place, value in np.ndenumerate(ops.convert_to_numpy(weights))
        ]
        return dict(zip(("matrix", "row", "column", "value"), map(np.array, zip(*cells, strict=True)), strict=True))
