"""Sinusoids that are added whatever was sent: spurs, hum and interfering carriers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from channel_gan.dsp.spurs import Stretches
from channel_gan.layers.base import Tensor, register
from channel_gan.layers.oscillators import Oscillators


@register
class Tones(Oscillators):
    """Each tone adds `cos(angle) * amplitudes[0] + sin(angle) * amplitudes[1]` to the real outputs.

    `coherence` gives, for each tone, the rows over which a capture shows its phase.
    """

    def __init__(self, coherence: Sequence[int], outputs: int, **kwargs: Any) -> None:
        settings = {"coherence": list(coherence), "outputs": outputs}
        super().__init__(settings, (len(coherence),), (2, len(coherence), outputs), 1, **kwargs)
        self.coherence = np.array(coherence)

    def call(self, y: Tensor, state: Tensor) -> Tensor:
        batch, rows, _ = ops.shape(y)
        coarse, fine = self.angles(state, rows)
        cos, sin = ops.cos(fine), ops.sin(fine)
        first, second = ops.cos(coarse)[..., None], ops.sin(coarse)[..., None]
        waves = [first * cos[:, None] - second * sin[:, None], second * cos[:, None] + first * sin[:, None]]
        waves = ops.reshape(ops.concatenate(waves, axis=1), (batch, 2 * len(self.coherence), -1))[:, :, :rows]
        return y + ops.matmul(ops.transpose(waves, (0, 2, 1)), ops.reshape(self.amplitudes, (-1, y.shape[-1])))

    def remove(self, residual: np.ndarray) -> np.ndarray:
        """One sequence, (n, outputs), less the tones at the phases that fit it best."""
        frequencies, (cos, sin) = (ops.convert_to_numpy(weight) for weight in (self.frequencies, self.amplitudes))
        for frequency, amplitude, rows in zip(frequencies, cos - 1j * sin, self.coherence, strict=True):
            stretches = Stretches(np.array([0, len(residual)]), rows, float(frequency))
            residual = residual - stretches.tone(stretches.measure(residual), amplitude)
        return residual
