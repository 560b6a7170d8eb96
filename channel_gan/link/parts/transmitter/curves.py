"""Memoryless curves, as a line plus smooth steps. Signals are (branches, parts, n), with two parts for I and Q."""

from typing import Any

import numpy as np

from channel_gan.dsp.least_squares import least_squares
from channel_gan.dsp.polynomial import MAX_ORDER, amplitude

# A curve's input is scaled so that a capture peaks at PEAK_LEVEL. The steps go a quarter further, then level off.
TERMS, PEAK_LEVEL, LAST_LEVEL = 23, 1.15, 1.4
# For the amplitude of an I/Q pair, and for a real value.
COMPLEX_SPACING, COMPLEX_FIRST, REAL_SPACING = 1.1 / 15, -0.1, 2 / 15


def curve_terms(u: Any, count: int = TERMS, xp: Any = np) -> Any:
    """The steps and then the line, (branches, count, n). `xp` is NumPy or ops."""
    if u.shape[1] == 2:
        position, first = amplitude(u[:, :1], u[:, 1:], xp) / COMPLEX_SPACING, COMPLEX_FIRST / COMPLEX_SPACING
    else:
        position, first = u / REAL_SPACING, 1 - count / 2
    # A step that lies far below every amplitude is a constant gain.
    knots = np.append(first + np.arange(count - 1), -100).astype("float32")[:, None]
    steps = xp.tanh(position - xp.array(knots))
    return steps if u.shape[1] == 2 else xp.concatenate([steps[:, :-1], u], axis=1)


def apply_curves(u: Any, curves: Any, xp: Any = np) -> Any:
    """Each branch through its curve, (branches, parts, terms). For I/Q pairs the curve is a complex gain."""
    curve = xp.matmul(curves, curve_terms(u, curves.shape[-1], xp))
    if u.shape[1] == 1:
        return curve
    i, q, real, imaginary = u[:, :1], u[:, 1:], curve[:, :1], curve[:, 1:]
    return xp.concatenate([i * real - q * imaginary, q * real + i * imaginary], axis=1)


def peak_scale(u: np.ndarray) -> np.ndarray:
    """For each branch, the factor that brings its peak to PEAK_LEVEL. A lone glitch is not its peak."""
    levels = np.linalg.norm(u, axis=1)
    return PEAK_LEVEL / (np.minimum(levels.max(axis=1), 1.3 * np.quantile(levels, 0.9995, axis=1)) + 1e-6)


def smooth_basis(parts: int) -> tuple[np.ndarray, np.ndarray]:
    """Curves to make a curve from, (TERMS, many), and the group of each: a power series, and then kinks.

    Under a prior that keeps the kinks small, a curve carries on beyond the data as it was going.
    """
    levels = np.linspace(0 if parts == 2 else -LAST_LEVEL, LAST_LEVEL, 200)
    terms = curve_terms(np.array([[levels, 0 * levels][:parts]]))[0].T
    orders = np.arange(MAX_ORDER + 1) + (parts == 1)
    series = least_squares(terms, (levels[:, None] / PEAK_LEVEL) ** orders, 1e-9)
    # Each kink begins at a step and leads away from zero.
    steps, middle = np.arange(TERMS - 1), 0 if parts == 2 else TERMS // 2
    kinks = np.maximum((steps[:, None] - steps) * np.where(steps < middle, -1, 1) + 1, 0).astype(float)
    # A step is -1 before it rises, which would change the gain at levels that the kink should leave alone.
    kinks = np.vstack([kinks, kinks.sum(axis=0) * (parts == 2)])
    return np.hstack([series, kinks]), np.append(orders, np.full(len(steps), -1))
