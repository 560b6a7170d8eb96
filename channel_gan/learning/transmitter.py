"""Learns the distortion, I/Q imbalance and carrier leak of a transmitter, which fade with the signal."""

from typing import NamedTuple

import numpy as np
from keras import ops

from channel_gan.dataset.pairs import thin
from channel_gan.dsp.signals import complex_columns, real_columns
from channel_gan.dsp.tracking import Track
from channel_gan.layers.cascade import STEPS, Cascade, steps
from channel_gan.learning.front_end import FrontEnd
from channel_gan.learning.regression import ROWS_PER_FEATURE, windows_of
from channel_gan.model.sampler import apply_in_blocks

MAX_INPUTS = 8
# Rows fitted, times the taps of all paths.
FITTED_VALUES = 1 << 19
# Distortion is kept if it leaves at most this share of the residual's power.
MOST_LEFT = 0.9


class Transmitter(NamedTuple):
    curve: Cascade
    modulator: FrontEnd

    def added(self, x: np.ndarray) -> np.ndarray:
        """What it adds to standardised real columns, in the same form."""
        natural = complex_columns(x) if np.iscomplexobj(self.modulator.image) else x
        leaked = real_columns(self.modulator.image * natural.conj() + self.modulator.offset)
        return apply_in_blocks(self.curve, x, 0) + leaked.astype(x.dtype)


def refine_transmitter(
    known: Transmitter | None, x: np.ndarray, taps: np.ndarray, tracked: Track, inverted: bool
) -> Transmitter | None:
    """What to add to each column of x, from that column alone; None if that gains nothing over `known`.

    x is standardised real columns. The paths' `taps`, (length, inputs, outputs, paths), are complex if the channel is.
    `inverted` paths read conj(x).
    """
    length, inputs, outputs, _ = taps.shape
    reach, parts = length // 2, x.shape[1] // inputs
    rows = thin(np.arange(reach, len(x) - reach), FITTED_VALUES // (length * inputs * outputs))
    if inputs > MAX_INPUTS or len(rows) * outputs < 4 * ROWS_PER_FEATURE * STEPS * inputs:
        return None
    peaks = np.linalg.norm(x.reshape(-1, inputs, parts), axis=2).max(axis=0) + 1e-6
    u = windows_of(x)(rows, reach).reshape(-1, x.shape[1]) / np.repeat(peaks, parts)
    terms = ops.convert_to_numpy(steps(ops.convert_to_tensor(u.T.reshape(inputs, parts, -1))))
    terms = terms * complex_columns(u).T[:, None] if parts == 2 else terms
    image = (complex_columns(u).conj() if parts == 2 else 0 * u).T[:, None]
    terms = np.concatenate([terms, image, np.ones_like(image)], axis=1)
    terms = (terms.conj() if inverted else terms).reshape(inputs, STEPS + 2, len(rows), length)
    filters, residual = np.tensordot(tracked.gains[rows], taps, (1, 3)), tracked.residual[rows].ravel()
    design = np.einsum("isnk,nkio->nois", terms, filters, optimize=True).reshape(len(residual), -1).astype(complex)
    gram = design.conj().T @ design
    # The ridge keeps a curve flat at levels that x seldom reaches.
    ridge = (1e-5 * np.diag(gram).mean() + 1e-20) * np.eye(len(gram))
    weights = np.linalg.solve(gram + ridge, design.conj().T @ residual)
    if np.var(residual - design @ weights) >= MOST_LEFT * np.var(residual):
        return None
    weights = (weights.conj() if inverted else weights).reshape(inputs, STEPS + 2)
    curves = real_columns(weights[:, :STEPS]).reshape(inputs, STEPS, 2).mT[:, :parts]
    image, offset = (weights if parts == 2 else weights.real)[:, STEPS:].T / [peaks, np.ones(inputs)]
    if known:
        curves = curves + known.curve.curves.numpy()
        image, offset = image + known.modulator.image, offset + known.modulator.offset
    cascade = Cascade(x.shape[1], x.shape[1], inputs, parts, 0, 0)
    before = np.diag(np.repeat(1 / peaks, parts))
    cascade.set_weights([before[None], curves, np.eye(x.shape[1])[None]])
    return Transmitter(cascade, FrontEnd(image, offset))
