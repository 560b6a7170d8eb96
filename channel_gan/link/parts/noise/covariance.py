"""The noise's power in each output, and any constant correlation between outputs."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops
from scipy import linalg

from channel_gan.layers.base import Tensor, register
from channel_gan.layers.windows import to_columns, to_sequences
from channel_gan.link.draft import Draft
from channel_gan.link.part import Part, Stage, Wave
from channel_gan.link.parts.noise.conditions import COVARIANCE

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

# In standard errors. An output with no correlation beyond this is drawn alone.
CORRELATED = 4.5


@register
class Covariance(Part):
    """Multiplies each row of noise by the lower Cholesky factor `root`."""

    kind, stage = COVARIANCE, Stage.NOISE

    def __init__(self, outputs: int, **kwargs: Any) -> None:
        super().__init__({"outputs": outputs}, **kwargs)
        self.root = self.zeros("root", outputs, outputs)

    def call(self, wave: Wave, noise: Tensor = None, state: Tensor = None) -> Wave:
        return replace(wave, noise=to_sequences(ops.matmul(self.root, to_columns(wave.noise)), wave.noise))

    def invert(self, wave: Wave, noise: Tensor) -> tuple[Tensor, Tensor]:
        root = ops.convert_to_tensor(self.root)
        inverse = ops.solve_triangular(root, ops.eye(root.shape[0]), lower=True)
        return ops.matmul(noise, ops.transpose(inverse)), ops.sum(ops.log(ops.diagonal(root)))


def propose_covariance(draft: Draft, _: Trainer | None = None) -> Draft:
    draft = draft.without(COVARIANCE)
    root = cholesky_root(draft.noise[draft.left.rows()[0]])
    part, charge = Covariance(len(root)).holding(root=root), float(np.log(np.diag(root)).sum())
    return draft.adding(part, noise=whitened(root, draft.noise), charge=charge, is_standard=True)


def cholesky_root(z: np.ndarray) -> np.ndarray:
    """Of the covariance of z (n, outputs), with chance correlations left out."""
    scale = np.sqrt(np.mean(np.square(z), axis=0, dtype=float))
    unit = (z / scale).astype(np.float32)
    correlation = (unit.T @ unit).astype(float) / len(z)
    error = np.sqrt(np.square(unit).T @ np.square(unit)) / len(z)
    linked = (np.abs(correlation) > CORRELATED * error).sum(axis=1) > 1
    correlation = np.where(np.outer(linked, linked), correlation, np.eye(len(scale)))
    return scale[:, None] * linalg.cholesky(correlation + 1e-5 * np.eye(len(scale)), lower=True)


def whitened(root: np.ndarray, z: np.ndarray) -> np.ndarray:
    return z @ np.linalg.inv(root).T.astype(np.float32)
