"""A hidden state that changes slowly: Doppler fading, phase noise and gain drift, as sums of sinusoids."""

from typing import Any

import numpy as np
from keras import ops

from channel_gan.layers.cascade import Cascade
from channel_gan.layers.part import Part
from channel_gan.layers.sampling import Tensor, register
from channel_gan.layers.windows import correlate

# The standard-normal values, from the first row of noise, that pick a trajectory.
SEED_WIDTH = 4
FRAME = 128


@register
class Drift(Part):
    """`y = exp(log_gain + j phase) * (static + sum_p gain_p * path_p(x))`, where each path is a filter on x.

    Every gain is a sum of sinusoids with random starting phases, so it is stationary from the first row and has no
    length limit. The first `paths` processes are the paths' gains; with `common`, three more follow:
    log_gain, phase, and a carrier whose amplitude is 1 if the phase has no resting value and 0 if it has.
    `transmitter` is distortion with no memory, which is added to x ahead of the paths.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        is_complex: bool,
        reach: int,
        paths: int,
        common: bool,
        sinusoids: int,
        transmitter: Cascade | None = None,
        **kwargs: Any,
    ) -> None:
        sizes = {"inputs": inputs, "outputs": outputs, "reach": reach, "paths": paths, "sinusoids": sinusoids}
        super().__init__({**sizes, "is_complex": is_complex, "common": common, "transmitter": transmitter}, **kwargs)
        self.transmitter = transmitter
        self.is_complex, self.reach, self.paths, self.common = is_complex, reach, paths, common
        shape = (paths + 3 * common, sinusoids)
        self.frequencies = self.add_weight(shape=shape, initializer="zeros", trainable=False, name="cycles_per_row")
        self.amplitudes = self.add_weight(shape=shape, initializer="zeros", name="amplitudes")
        self.scrambler = self.add_weight(
            shape=(SEED_WIDTH + 1, *shape), initializer="zeros", trainable=False, name="scrambler"
        )
        if paths:
            self.taps = self.add_weight(
                shape=(2 * reach + 1, inputs, paths * outputs), initializer="zeros", name="taps"
            )
            self.bias = self.add_weight(shape=(paths * outputs,), initializer="zeros", name="bias")

    def mean_gain(self) -> Tensor:
        """The common gain's expectation: a product over sinusoids of their averages round a circle."""
        if not self.common:
            return 1.0
        log_gain, phase = (
            ops.outer(self.amplitudes[index], np.cos(np.pi * (np.arange(32) + 0.5) / 32).astype("float32"))
            for index in (-3, -2)
        )
        factors = ops.mean(ops.exp(log_gain), axis=1) * ops.mean(ops.cos(phase), axis=1)
        return ops.prod(factors) * (1 - self.amplitudes[-1, 0])

    def starting_phases(self, seed: Tensor) -> Tensor:
        """(batch, SEED_WIDTH) to (batch, processes, sinusoids) in cycles. Large weights wrap them evenly."""
        return ops.tensordot(seed, self.scrambler[1:], 1) + self.scrambler[0]

    def call(self, x: Tensor, static: Tensor, phases: Tensor) -> Tensor:
        """x is (batch, n + 2 reach, inputs) and the static response is (batch, n, outputs)."""
        batch, rows, outputs = ops.shape(static)
        real, imaginary = self._processes(phases, rows)
        y = static
        if self.paths:
            sent = x + self.transmitter(x) if self.transmitter else x
            paths = ops.reshape(correlate(sent, self.taps) + self.bias, (batch, rows, self.paths, outputs))
            y = y + ops.sum(self._times(paths, real[:, :, : self.paths], imaginary[:, :, : self.paths]), axis=2)
        if self.common:
            gain, phase = ops.exp(real[:, :, -3]), real[:, :, -2]
            y = self._times(y, real[:, :, -1] + 1 - self.amplitudes[-1, 0], imaginary[:, :, -1])
            y = self._times(y, gain * ops.cos(phase), gain * ops.sin(phase))
        return y

    def _times(self, y: Tensor, real: Tensor, imaginary: Tensor) -> Tensor:
        if not self.is_complex:
            return y * real[..., None]
        times_j = np.kron(np.eye(y.shape[-1] // 2), [[0, 1], [-1, 0]]).astype("float32")
        return y * real[..., None] + ops.matmul(y, times_j) * imaginary[..., None]

    def _processes(self, phases: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Real and imaginary parts, (batch, n, processes). Time splits into frame and offset, which leaves a matmul."""
        starts = ops.cast(ops.arange(rows // FRAME + 1), "float32")[:, None] * FRAME
        coarse = _radians(phases[:, :, None] + _wrap(starts * self.frequencies[:, None]))
        fine = _radians(self.frequencies[:, :, None] * ops.arange(FRAME, dtype="float32"))
        frames = ops.concatenate([ops.cos(coarse), ops.sin(coarse)], axis=-1)
        cos, sin = (self.amplitudes[:, :, None] * wave(fine) for wave in (ops.cos, ops.sin))
        shape = (ops.shape(phases)[0], self.frequencies.shape[0], -1)
        real, imaginary = (
            ops.transpose(ops.reshape(ops.matmul(frames, ops.concatenate(offsets, axis=1)), shape), (0, 2, 1))[:, :rows]
            for offsets in ([cos, -sin], [sin, cos])
        )
        return real, imaginary


def _wrap(cycles: Tensor) -> Tensor:
    return cycles - ops.floor(cycles)


def _radians(cycles: Tensor) -> Tensor:
    return 2 * np.pi * _wrap(cycles)
