"""Learns the distortion that a transmitter adds ahead of fading paths, which fades with the signal."""

import numpy as np
from keras import ops

from channel_gan.layers.cascade import STEPS, Cascade, steps
from channel_gan.layout import complex_columns, real_columns
from channel_gan.learning.regression import ROWS_PER_FEATURE, windows_of
from channel_gan.learning.tracking import Track
from channel_gan.pairs import thin

MAX_INPUTS = 8
# Rows fitted, times the taps of all paths.
FITTED_VALUES = 1 << 19
# Distortion is kept if it leaves at most this share of the residual's power.
MOST_LEFT = 0.9


def refine_transmitter(
    known: Cascade | None, x: np.ndarray, taps: np.ndarray, tracked: Track, inverted: bool
) -> Cascade | None:
    """What to add to each column of x, a curve of that column alone; None if that gains nothing over `known`.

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
    terms = (terms.conj() if inverted else terms).reshape(inputs, STEPS, len(rows), length)
    filters, residual = np.tensordot(tracked.gains[rows], taps, (1, 3)), tracked.residual[rows].ravel()
    design = np.einsum("isnk,nkio->nois", terms, filters, optimize=True).reshape(len(residual), -1).astype(complex)
    gram = design.conj().T @ design
    # The ridge keeps a curve flat at levels that x seldom reaches.
    ridge = (1e-5 * np.diag(gram).mean() + 1e-20) * np.eye(len(gram))
    weights = np.linalg.solve(gram + ridge, design.conj().T @ residual)
    if np.var(residual - design @ weights) >= MOST_LEFT * np.var(residual):
        return None
    curves = real_columns(weights.conj() if inverted else weights).reshape(inputs, STEPS, 2).mT[:, :parts]
    cascade = Cascade(x.shape[1], x.shape[1], inputs, parts, 0, 0)
    before = np.diag(np.repeat(1 / peaks, parts))
    cascade.set_weights([before[None], curves + (known.curves.numpy() if known else 0), np.eye(x.shape[1])[None]])
    return cascade
