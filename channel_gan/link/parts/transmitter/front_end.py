"""The distortion, I/Q imbalance and carrier leak of a transmitter, which fade with the signal."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from channel_gan.dataset.pairs import ROWS_PER_UNKNOWN, thin
from channel_gan.dsp.priors import most_probable
from channel_gan.dsp.signals import real_columns
from channel_gan.layers.base import register
from channel_gan.layers.windows import to_columns, to_sequences
from channel_gan.link.draft import Draft
from channel_gan.link.memory import Windows
from channel_gan.link.part import Part, Stage, Wave
from channel_gan.link.parts.propagation.fading import Fading
from channel_gan.link.parts.propagation.path_search import Paths, PathSearch
from channel_gan.link.parts.propagation.retracking import retracked
from channel_gan.link.parts.receiver.iq_imbalance import imbalance_matrix
from channel_gan.link.parts.transmitter.curves import TERMS, apply_curves, curve_terms, peak_scale, smooth_basis

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

MAX_INPUTS = 8
# Rows fitted, times the taps of all paths.
FITTED_VALUES = 1 << 19
# In nats for each real output: a tenth of the noise.
WORTHWHILE = 0.05


@register
class TransmitterFrontEnd(Part):
    """What is sent becomes `x @ kernel + bias + curves(x * scale)`. It has no memory, and does not mix columns."""

    kind, stage = "transmitter", Stage.TRANSMITTER

    def __init__(self, curves: Sequence[int], **kwargs: Any) -> None:
        """`curves` is their shape: columns, 2 for I and Q or else 1, and steps."""
        super().__init__({"curves": list(curves)}, **kwargs)
        width = curves[0] * curves[1]
        self.kernel, self.bias = self.zeros("kernel", width, width), self.zeros("bias", width)
        self.scale, self.curves = self.zeros("scale", width), self.zeros("curves", *curves)

    def respond(self, wave: Wave) -> Wave:
        columns, parts, _ = self.curves.shape
        distortion = apply_curves(ops.reshape(to_columns(wave.x * self.scale), (columns, parts, -1)), self.curves, ops)
        distortion = to_sequences(ops.reshape(distortion, (columns * parts, -1)), wave.x)
        return replace(wave, sent=ops.matmul(wave.x, self.kernel) + self.bias + distortion)


def propose_front_end(draft: Draft, trainer: Trainer) -> Draft | None:
    """One step of least squares through the tracked paths, which are then found again."""
    if Fading.kind not in draft:
        return None
    paths: Paths = draft[Fading.kind].evidence.paths
    search, x, taps = paths.search, draft.pairs.x, paths.search.taps(paths.modes)
    (length, inputs, outputs, _), parts = taps.shape, 1 + search.is_complex
    rows = thin(np.flatnonzero(search.training), FITTED_VALUES // (length * inputs * outputs))
    if inputs > MAX_INPUTS or len(rows) * outputs < 4 * ROWS_PER_UNKNOWN * TERMS * inputs:
        return None
    scale = peak_scale(x.T.reshape(inputs, parts, -1))
    near = Windows(x)(rows, length // 2).reshape(-1, x.shape[1])
    natural, (basis, groups) = search.natural(near).T[:, None], smooth_basis(parts)
    levels = basis.T @ curve_terms((near * np.repeat(scale, parts)).T.reshape(inputs, parts, -1))
    curve = levels * natural * scale[:, None, None] if search.is_complex else levels
    terms = np.concatenate([curve, natural.conj() * search.is_complex, np.ones_like(natural)], axis=1)
    terms = (terms.conj() if search.inverted else terms).reshape(inputs, len(groups) + 2, len(rows), length)
    filters, residual = np.tensordot(paths.tracked.gains[rows], taps, (1, 3)), paths.tracked.residual[rows].ravel()
    design = np.einsum("isnk,nkio->nois", terms, filters, optimize=True).reshape(len(residual), -1)
    last = draft.findings.get(TransmitterFrontEnd.kind)
    known = last.evidence if last else np.zeros(design.shape[1])
    gram, labels = design.conj().T @ design, np.tile([*groups, -2, -3], inputs)
    moments = design.conj().T @ residual + gram @ known
    weights = most_probable(gram, moments[:, None], np.var(residual), [labels], np.zeros(len(gram)))[:, 0]
    gains_little = np.var(residual - design @ (weights - known)) > np.exp(-2 * WORTHWHILE) * np.var(residual)
    if gains_little and (last or TransmitterFrontEnd.kind not in draft.forced):
        return None

    own = (weights.conj() if search.inverted else weights).reshape(inputs, len(groups) + 2)
    curves = real_columns(own[:, :-2] @ basis.T).reshape(inputs, TERMS, parts).mT
    part = TransmitterFrontEnd(curves.shape).holding(curves=curves, scale=np.repeat(scale, parts))
    part.holding(kernel=imbalance_matrix(own[:, -2]), bias=real_columns(own[None, :, -1])[0])
    blocks = (ops.convert_to_tensor(block[None]) for block in np.array_split(x, 1 + len(x) // 100_000))
    sent = np.concatenate([part.respond(Wave(block, block, (0, 0), None)).sent[0] for block in blocks])
    again = PathSearch(draft.without(Fading.kind).left, sent, search.is_complex, search.inverted)
    return retracked(draft.adding(part, evidence=weights), trainer.rng, again)
