"""I/Q imbalance and a DC offset. A receiver's stay put while the signal turns and fades, which is how they show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from channel_gan.dataset.pairs import thin
from channel_gan.dsp.signals import real_columns
from channel_gan.layers.mixer import Mixer

FITTED_ROWS = 100_000
# A change is kept if it leaves at most this share of the residual's power.
MOST_LEFT = 0.98


@dataclass(frozen=True)
class FrontEnd:
    """`y = v + image * conj(v) + offset`, with one value of each for each column. A real column has no image."""

    image: np.ndarray
    offset: np.ndarray

    def undo(self, y: np.ndarray) -> np.ndarray:
        centred = y - self.offset
        return ((centred - self.image * centred.conj()) / (1 - np.abs(self.image) ** 2)).astype(y.dtype)

    def refined(
        self, signal: np.ndarray, residual: np.ndarray, rivals: Sequence[np.ndarray] = ()
    ) -> tuple[FrontEnd, np.ndarray] | None:
        """A better front end, given a tracked `signal` and what that leaves of v, or None if there is none.

        `rivals` are terms from ahead of the fading that could pass for it. Their weights are returned too.
        """
        terms = [signal.conj() * np.iscomplexobj(signal), np.ones_like(signal), *rivals]
        rows = thin(np.arange(len(signal)), FITTED_ROWS)
        design = np.stack([term[rows].T for term in terms], axis=2)
        target = residual[rows].T[..., None]
        weights = np.linalg.pinv(design, rcond=1e-3) @ target
        if np.var(target - design @ weights) > MOST_LEFT * np.mean(np.abs(target) ** 2):
            return None
        image, offset, *others = weights[..., 0].T
        return FrontEnd(self.image + image, self.offset + offset), np.array(others)

    def layer(self) -> Mixer | None:
        if not (self.image.any() or self.offset.any()):
            return None
        bias = real_columns(self.offset[None])[0]
        kernel = np.eye(len(bias))
        if np.iscomplexobj(self.offset):
            kernel += np.kron(np.diag(self.image.real), [[1, 0], [0, -1]])
            kernel += np.kron(np.diag(self.image.imag), [[0, 1], [1, 0]])
        mixer = Mixer(len(bias))
        mixer.set_weights([kernel, bias])
        return mixer
