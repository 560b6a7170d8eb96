"""Learns the distortion that a transmitter adds ahead of fading paths, which fades with the signal."""

import numpy as np
from keras import ops

from channel_gan.layers.cascade import Cascade, steps
from channel_gan.layout import complex_columns, real_columns

# Distortion is kept if it leaves at most this share of the residual's power.
MOST_LEFT = 0.9


def refine_transmitter(
    known: Cascade | None, x: np.ndarray, filters: np.ndarray, residual: np.ndarray, inverted: bool
) -> Cascade | None:
    """What to add to each column of x, a curve of that column alone; None if that gains nothing over `known`.

    x is standardised real columns. `filters` is the fading response on each of the first rows, (rows, taps, inputs,
    outputs), and `residual` is what it leaves there. Both are complex if the channel is; `inverted` paths read conj(x).
    """
    rows, taps, inputs, _ = filters.shape
    parts = x.shape[1] // inputs
    columns = x.T.reshape(inputs, parts, -1)
    peaks = np.linalg.norm(columns, axis=1).max(axis=1) + 1e-6
    u = columns[..., :rows] / peaks[:, None, None]
    terms = ops.convert_to_numpy(steps(ops.convert_to_tensor(u)))
    if parts == 2:
        terms = terms * complex_columns(x[:rows]).T[:, None] / peaks[:, None, None]
    padded = np.pad(terms.conj() if inverted else terms, [(0, 0), (0, 0), (taps // 2, taps // 2)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, taps, axis=2)
    design = np.einsum("isnk,nkio->nois", windows, filters, optimize=True).reshape(residual.size, -1).astype(complex)
    gram = design.conj().T @ design
    # The ridge keeps a curve flat at levels that x seldom reaches.
    weights = np.linalg.solve(
        gram + 1e-5 * np.diag(gram).mean() * np.eye(len(gram)), design.conj().T @ residual.ravel()
    )
    if np.var(residual.ravel() - design @ weights) > MOST_LEFT * np.var(residual):
        return None
    curves = real_columns(weights.conj() if inverted else weights).reshape(inputs, -1, 2).mT[:, :parts]
    cascade = Cascade(x.shape[1], x.shape[1], inputs, parts, 0, 0)
    before = np.diag(np.repeat(1 / peaks, parts))
    cascade.set_weights([before[None], curves + (known.curves.numpy() if known else 0), np.eye(x.shape[1])[None]])
    return cascade
