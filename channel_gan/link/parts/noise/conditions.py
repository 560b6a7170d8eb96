"""What the noise on a row may depend on."""

from typing import NamedTuple

import numpy as np
from keras import ops

from channel_gan.layers.base import Tensor
from channel_gan.layers.iq import polar
from channel_gan.layers.windows import to_columns, window
from channel_gan.link.chain import context_of
from channel_gan.link.draft import Draft
from channel_gan.link.memory import MAX_NONLINEAR_MEMORY, find_noise_memory
from channel_gan.link.part import Stage, Wave

# The parts that take rows as independent, in the order in which they are undone.
ROW_PARTS = POLAR, SHARED_GAINS, COVARIANCE, SHAPE = "polar_noise", "shared_gains", "covariance", "noise_shape"


class Conditions(NamedTuple):
    """`memory` rows of x on each side; the signal, which sums up the far rows; and first of all its amplitude."""

    memory: int
    has_signal: bool
    has_amplitude: bool

    @classmethod
    def find(cls, draft: Draft) -> Conditions:
        limit = MAX_NONLINEAR_MEMORY if draft.memory is None else min(draft.memory, 2)
        response = (each.part for each in draft.findings.values() if each.part.stage == Stage.RESPONSE)
        memory = find_noise_memory(draft.left, draft.without(*ROW_PARTS).noise, limit)
        return cls(memory, any(context_of(response)), POLAR in draft)

    def of(self, wave: Wave) -> Tensor:
        """(conditions, batch n)"""
        near = window(wave.near((self.memory, self.memory)), 2 * self.memory + 1)
        amplitude = [polar(wave.signal)[0] - 1] if self.has_amplitude else []
        return ops.concatenate(
            [to_columns(each) for each in [*amplitude, near, wave.signal][: None if self.has_signal else -1]]
        )

    def table(self, draft: Draft) -> np.ndarray:
        """(rows, conditions) for a whole capture."""
        x = draft.pairs.padded_x(self.memory, self.memory)[None]
        return ops.convert_to_numpy(self.of(Wave(x, x, (self.memory, self.memory), draft.signal[None]))).T
