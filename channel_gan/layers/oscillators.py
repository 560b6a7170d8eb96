"""The base of the parts that run on sinusoids, whose starting phases are drawn once for each sequence."""

from typing import Any

import numpy as np
from keras import ops

from channel_gan.layers.base import Tensor
from channel_gan.layers.part import Part

# The standard-normal values, from the first row of noise, that pick a trajectory.
SEED_WIDTH = 4
# Large weights wrap the starting phases evenly round the circle.
SCRAMBLE_CYCLES = 4.0
FRAME = 128


class Oscillators(Part):
    """Sinusoids of `shape`, which advance by `frequencies` cycles once every `hold` rows.

    Their state, (batch, size), is each one's phase in cycles, then the rows since the last advance.
    """

    def __init__(
        self, settings: dict[str, Any], shape: tuple[int, ...], amplitudes: tuple[int, ...], hold: int, **kwargs: Any
    ) -> None:
        super().__init__(settings, **kwargs)
        self.hold = hold
        self.frequencies = self.add_weight(shape=shape, initializer="zeros", trainable=False, name="cycles_per_row")
        self.amplitudes = self.add_weight(shape=amplitudes, initializer="zeros", name="amplitudes")
        self.scrambler = self.add_weight(
            shape=(SEED_WIDTH + 1, *shape), initializer="zeros", trainable=False, name="scrambler"
        )

    def tune(self, frequencies: np.ndarray, amplitudes: np.ndarray, rng: np.random.Generator) -> None:
        self.frequencies.assign(frequencies)
        self.amplitudes.assign(amplitudes)
        self.scrambler.assign(SCRAMBLE_CYCLES * rng.normal(size=self.scrambler.shape))

    def start(self, seed: Tensor) -> Tensor:
        """The state on the first row, from (batch, SEED_WIDTH) standard-normal values."""
        scrambler = ops.reshape(self.scrambler, (SEED_WIDTH + 1, -1))
        return ops.pad(ops.matmul(seed, scrambler[1:]) + scrambler[0], [[0, 0], [0, 1]])

    def advance(self, start: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """One sequence's state on each of `rows`. This counts in float64, so it holds for any length."""
        steps, since = np.divmod(rows, self.hold)
        frequencies = ops.convert_to_numpy(self.frequencies).astype(float).ravel()
        return np.column_stack([(start[:, :-1] + frequencies * steps[:, None]) % 1, since]).astype(np.float32)

    def angles(self, state: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        """Radians for at least `steps` advances, split into frames and offsets, so that few sines are needed.

        The shapes are (batch, *shape, frames) and (*shape, FRAME).
        """
        frequencies = ops.expand_dims(self.frequencies, -1)
        phases = ops.reshape(state[:, :-1], (-1, *self.frequencies.shape, 1))
        frames = _wrap(_wrap(FRAME * frequencies) * ops.cast(ops.arange(steps // FRAME + 1), "float32"))
        return _radians(phases + frames), _radians(frequencies * ops.arange(FRAME, dtype="float32"))


def _wrap(cycles: Tensor) -> Tensor:
    return cycles - ops.round(cycles)


def _radians(cycles: Tensor) -> Tensor:
    return 2 * np.pi * _wrap(cycles)
