"""A second model of the amplifier, which shares no fitted value with the one that the design went through."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from channel_gan.dataset.capture import Capture
from channel_gan.dsp.least_squares import NormalEquations, predict
from channel_gan.dsp.polynomial import IMAGE, LINEAR, Polynomial, largest_polynomial, peak_of
from channel_gan.dsp.priors import dither
from channel_gan.dsp.signals import delayed, power, real_columns
from channel_gan.evaluation.baseline import LINEAR_MEMORY, MAX_ROWS, MAX_TERMS, ROWS_PER_TERM
from channel_gan.predistortion.main_path import main_path


def fit_polynomial(capture: Capture) -> Callable[[np.ndarray], np.ndarray]:
    """A ridge generalised memory polynomial, as a function of complex x, (n,).

    The ridge pulls it towards a plain gain. The evaluation's baseline is pulled towards zero, or hardly at all, so its
    gain is arbitrary beside the capture's band, which is where a predistorter sends its corrections.
    """
    capture = capture.cut(max(len(capture) - MAX_ROWS, 0), len(capture))
    x, y = (np.ravel(each).astype(complex) for each in (capture.x, capture.y))
    scale, (lag, gain) = np.sqrt(power(x)), main_path(x, y)
    table = real_columns(delayed(x, lag) / scale)
    structure = dict.fromkeys([LINEAR, IMAGE], range(-LINEAR_MEMORY, LINEAR_MEMORY + 1))
    linear = Polynomial(table, structure, peak_of(table, True), True)
    polynomial = largest_polynomial(linear, 0, LINEAR_MEMORY, min(MAX_TERMS, len(x) // ROWS_PER_TERM)) or linear
    distortion = (y / gain - delayed(x, lag))[:, None] / scale
    equations = NormalEquations(
        polynomial, distortion, np.flatnonzero(capture.inner_rows(polynomial.memory + abs(lag)))
    )
    weights = equations.solve(
        ridge=dither(equations.residual_power()) * equations.gram.diagonal().real / equations.rows
    )

    def mean(sent: np.ndarray) -> np.ndarray:
        sent = delayed(sent.astype(complex), lag)
        added = predict(replace(polynomial, x=real_columns(sent / scale)), weights, np.arange(len(sent)))
        return gain * (sent + scale * added[:, 0])

    return mean
