"""The base of the parts that run on sinusoids, whose starting phases are drawn once for each sequence."""

from typing import Any

import numpy as np
from keras import ops

from channel_gan.layers.base import Tensor
from channel_gan.layers.windows import moving_sum
from channel_gan.link.part import Part

# The standard-normal values, from the first row of noise, that pick a trajectory.
SEED_WIDTH = 4
# Large weights wrap the starting phases evenly round the circle.
SCRAMBLE_CYCLES = 4.0
# Time is split into frames and offsets within them, so that few sines are needed and float32 suffices.
FRAME = 128


class Oscillators(Part):
    """Sinusoids of `shape`, which advance by `frequencies` cycles once every `hold` rows.

    Their state, (batch, size), is each one's phase in cycles, then the rows since the last advance.
    """

    has_state = True

    def __init__(self, settings: dict[str, Any], shape: tuple[int, ...], hold: int = 1, **kwargs: Any) -> None:
        super().__init__(settings, **kwargs)
        self.hold = hold
        self.frequencies = self.zeros("frequencies", *shape, trainable=False)
        self.scrambler = self.zeros("scrambler", SEED_WIDTH + 1, *shape, trainable=False)

    def tuned(self, rng: np.random.Generator, **weights: Any) -> Any:
        """The part with these weights, and with starting phases that are independent of any other part's."""
        return self.holding(scrambler=SCRAMBLE_CYCLES * rng.normal(size=self.scrambler.shape), **weights)

    def start(self, seed: Tensor) -> Tensor:
        """The state on the first row, from (batch, SEED_WIDTH) standard-normal values."""
        scrambler = ops.reshape(self.scrambler, (SEED_WIDTH + 1, -1))
        return ops.pad(ops.matmul(seed, scrambler[1:]) + scrambler[0], [[0, 0], [0, 1]])

    def advance(self, start: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """One sequence's state on each of `rows`. This counts in float64, so it holds for any length."""
        steps, since = np.divmod(rows, self.hold)
        frequencies = ops.convert_to_numpy(self.frequencies).astype(float).ravel()
        return np.column_stack([(start[:, :-1] + frequencies * steps[:, None]) % 1, since]).astype(np.float32)

    def phasors(self, state: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
        """The cosine and sine of each of k sinusoids on each row of the sequence `like`, (batch, n, k)."""
        batch, rows, _ = ops.shape(like)
        coarse, fine = self._angles(state, rows)
        cos, sin, first, second = ops.cos(fine), ops.sin(fine), ops.cos(coarse)[..., None], ops.sin(coarse)[..., None]
        cos, sin = first * cos[:, None] - second * sin[:, None], second * cos[:, None] + first * sin[:, None]
        shape = (batch, self.frequencies.shape[0], -1)
        cos, sin = (ops.transpose(ops.reshape(each, shape)[:, :, :rows], (0, 2, 1)) for each in (cos, sin))
        return cos, sin

    def locked_phasors(self, real: Tensor, imaginary: Tensor, coherence: list[int]) -> tuple[Tensor, Tensor]:
        """`phasors`, at the phases that a complex series for each, (batch, n, k), shows over `coherence` rows."""
        cos, sin = self.phasors(ops.zeros((ops.shape(real)[0], len(coherence) + 1)), real)

        def smooth(series: Tensor) -> Tensor:
            # Two sums make a taper, which keeps out other tones and this one's mirror image.
            pairs = zip(ops.split(series, len(coherence), axis=-1), coherence, strict=True)
            return ops.concatenate([moving_sum(moving_sum(own, rows // 2), rows // 2) / rows for own, rows in pairs], 2)

        along, across = smooth(real * cos + imaginary * sin) + 1e-12, smooth(imaginary * cos - real * sin)
        size = ops.sqrt(along * along + across * across + 1e-30)
        return (cos * along - sin * across) / size, (sin * along + cos * across) / size

    def processes(self, amplitudes: Tensor, state: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
        """For sinusoids of shape (k, many): the real and imaginary parts of their k sums, (batch, n, k)."""
        batch, rows, _ = ops.shape(like)
        coarse, fine = self._angles(state, rows // self.hold + 1)
        frames = ops.transpose(ops.concatenate([ops.cos(coarse), ops.sin(coarse)], axis=2), (0, 1, 3, 2))
        cos, sin = (amplitudes[:, :, None] * wave(fine) for wave in (ops.cos, ops.sin))

        def on_rows(offsets: list[Tensor]) -> Tensor:
            steps = ops.matmul(frames, ops.concatenate(offsets, axis=1))
            steps = ops.transpose(ops.reshape(steps, (batch, self.frequencies.shape[0], -1)), (0, 2, 1))
            if self.hold == 1:
                return steps[:, :rows]
            # The sequences of one call all begin at the same place in a block.
            return ops.take(steps, (ops.arange(rows) + ops.cast(state[0, -1], "int32")) // self.hold, axis=1)

        return on_rows([cos, -sin]), on_rows([sin, cos])

    def _angles(self, state: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        """Radians for at least `steps` advances: (batch, *shape, frames) and (*shape, FRAME)."""
        frequencies = ops.expand_dims(self.frequencies, -1)
        phases = ops.reshape(state[:, :-1], (-1, *self.frequencies.shape, 1))
        frames = _wrap(_wrap(FRAME * frequencies) * ops.cast(ops.arange(steps // FRAME + 1), "float32"))
        return _radians(phases + frames), _radians(frequencies * ops.arange(FRAME, dtype="float32"))


def _wrap(cycles: Tensor) -> Tensor:
    return cycles - ops.round(cycles)


def _radians(cycles: Tensor) -> Tensor:
    return 2 * np.pi * _wrap(cycles)
