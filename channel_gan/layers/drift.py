"""A hidden state that changes slowly: fading, phase noise and gain drift, as sums of sinusoids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from channel_gan.layers.base import Tensor, register
from channel_gan.layers.cascade import Cascade
from channel_gan.layers.mixer import Mixer
from channel_gan.layers.oscillators import Oscillators
from channel_gan.layers.windows import correlate

# The values of a standard-normal process at which a `curve` gives the log-amplitude. It is level beyond them.
CURVE_KNOTS = np.linspace(-3, 3, 25)


@register
class Drift(Oscillators):
    """`y = exp(j phase) * (a * (static + sum_p gain_p * path_p(x)) + a**noise_exponent * noise)`; a path filters x.

    Every process is a sum of sinusoids with random starting phases, so it is stationary from the first row and has no
    length limit. The first `paths` processes are the paths' gains; with `common`, three more follow: log(a), phase,
    and a carrier whose amplitude is 1 if the phase has no resting value and 0 if it has. A `curve` bends the first of
    these into log(a), and leaves `a` a mean of one. All processes stand still for blocks of `hold` rows.
    The paths read `modulator(x) + transmitter(x)`, where the second is distortion with no memory.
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
        modulator: Mixer | None = None,
        hold: int = 1,
        curve: Sequence[float] = (),
        noise_exponent: float = 1.0,
        **kwargs: Any,
    ) -> None:
        settings: dict[str, Any] = {"inputs": inputs, "outputs": outputs, "is_complex": is_complex, "reach": reach}
        settings |= {"paths": paths, "common": common, "sinusoids": sinusoids, "hold": hold, "curve": list(curve)}
        settings |= {"transmitter": transmitter, "modulator": modulator, "noise_exponent": noise_exponent}
        shape = (paths + 3 * common, sinusoids)
        super().__init__(settings, shape, shape, hold, **kwargs)
        self.transmitter, self.modulator = transmitter, modulator
        self.curve, self.noise_exponent = np.array(curve), noise_exponent
        self.is_complex, self.reach, self.paths, self.common = is_complex, reach, paths, common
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
        factors = (1.0 if self.curve.size else ops.mean(ops.exp(log_gain), axis=1)) * ops.mean(ops.cos(phase), axis=1)
        return ops.prod(factors) * (1 - self.amplitudes[-1, 0])

    def call(self, x: Tensor, static: Tensor, noise: Tensor, state: Tensor) -> Tensor:
        """x is (batch, n + 2 reach, inputs), and the static response and the noise are (batch, n, outputs)."""
        batch, rows, outputs = ops.shape(static)
        real, imaginary = self._processes(state, rows)
        y = static
        if self.paths:
            sent = (self.modulator(x) if self.modulator else x) + (self.transmitter(x) if self.transmitter else 0)
            paths = ops.reshape(correlate(sent, self.taps) + self.bias, (batch, rows, self.paths, outputs))
            y = y + ops.sum(self._times(paths, real[:, :, : self.paths], imaginary[:, :, : self.paths]), axis=2)
        if not self.common:
            return y + noise
        log_gain, phase = self._bend(real[:, :, -3, None]), real[:, :, -2]
        y = y * ops.exp(log_gain) + noise * ops.exp(self.noise_exponent * log_gain)
        y = self._times(y, real[:, :, -1] + 1 - self.amplitudes[-1, 0], imaginary[:, :, -1])
        return self._times(y, ops.cos(phase), ops.sin(phase))

    def _bend(self, process: Tensor) -> Tensor:
        if not self.curve.size:
            return process
        knots, slopes = CURVE_KNOTS.tolist(), (np.diff(self.curve) / np.diff(CURVE_KNOTS)).tolist()
        pieces = zip(knots[:-1], knots[1:], slopes, strict=True)
        return float(self.curve[0]) + sum(slope * (ops.clip(process, low, high) - low) for low, high, slope in pieces)

    def _times(self, y: Tensor, real: Tensor, imaginary: Tensor) -> Tensor:
        if not self.is_complex:
            return y * real[..., None]
        times_j = np.kron(np.eye(y.shape[-1] // 2), [[0, 1], [-1, 0]]).astype("float32")
        return y * real[..., None] + ops.matmul(y, times_j) * imaginary[..., None]

    def _processes(self, state: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Real and imaginary parts, (batch, n, processes). Time splits into frame and offset, which leaves a matmul."""
        coarse, fine = self.angles(state, rows // self.hold + 1)
        frames = ops.transpose(ops.concatenate([ops.cos(coarse), ops.sin(coarse)], axis=2), (0, 1, 3, 2))
        cos, sin = (self.amplitudes[:, :, None] * wave(fine) for wave in (ops.cos, ops.sin))

        def on_rows(offsets: list[Tensor]) -> Tensor:
            steps = ops.matmul(frames, ops.concatenate(offsets, axis=1))
            steps = ops.transpose(ops.reshape(steps, (ops.shape(state)[0], self.frequencies.shape[0], -1)), (0, 2, 1))
            if self.hold == 1:
                return steps[:, :rows]
            # The sequences of one call all begin at the same place in a block.
            return ops.take(steps, (ops.arange(rows) + ops.cast(state[0, -1], "int32")) // self.hold, axis=1)

        return on_rows([cos, -sin]), on_rows([sin, cos])
