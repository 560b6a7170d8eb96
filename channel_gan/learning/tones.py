"""Finds steady sinusoids in the residual that x does not account for."""

import numpy as np
from scipy import ndimage, optimize

from channel_gan.dataset.pairs import Pairs, thin
from channel_gan.dsp.spurs import Stretches, prominence
from channel_gan.layers.tones import Tones
from channel_gan.learning.drift import find_drift
from channel_gan.learning.regression import SELECTION_ROWS, NormalEquations, design_of, predict, windows_of

MIN_ROWS = 2000
SEARCH_ROWS = 1 << 18
SEARCH_VALUES = 1 << 20
MOST_TRIED = 16
# Tones with this share of the residual's power would spoil the response.
STRONG = 0.1
FADING_ROUNDS, AS_GOOD = 2, 1.03
# Noise alone reaches this prominence in fewer than one bin in 10¹⁰.
LINE = 60.0
# A phase is measured on enough rows to give this prominence, and on at least so many rows and cycles.
CLEAR = 100.0
LEAST_ROWS, LEAST_CYCLES = 1024, 8
# A line whose amplitude varies by more than this share is narrow-band noise, which varies by 0.52.
STEADY, TESTED_STRETCHES = 0.25, 16


def strong_tones(pairs: Pairs, rng: np.random.Generator) -> tuple[Tones, Pairs] | None:
    """A first look, before the response is known: a long filter on x can mimic a strong tone, even on held-out rows."""
    design = design_of((windows_of(pairs.x), 0))
    weights = NormalEquations(design, pairs.y, thin(pairs.rows()[0], SELECTION_ROWS)).solve()
    residual = pairs.y - predict(design, weights, np.arange(len(pairs.y))).astype(np.float32)
    if (found := _find_tones(pairs, residual, rng)) and found[1].var() > STRONG * residual.var():
        return found[0], pairs.with_y(pairs.y - found[1], 0)
    return None


def learn_tones(pairs: Pairs, static: np.ndarray, rng: np.random.Generator) -> tuple[Tones, Pairs] | None:
    """The layer, and the pairs without its tones. `static` is the best static fit of y."""
    found = _find_tones(pairs, pairs.y - static, rng)
    # Fading blurs a tone, so it is measured again without that.
    for _ in range(FADING_ROUNDS):
        if not (found and (fading := find_drift(pairs.with_y(pairs.y - found[1], 0), static, rng))):
            break
        found = _find_tones(pairs, fading.residual + found[1], rng)
    else:
        # A gain also makes lines out of any that x has. Then fading alone does as well, with no more paths.
        alone = find_drift(pairs, static, rng)
        if alone and alone.paths <= fading.paths and alone.residual.var() < AS_GOOD * fading.residual.var():
            return None
    return (found[0], pairs.with_y(pairs.y - found[1], 0)) if found else None


def _find_tones(pairs: Pairs, residual: np.ndarray, rng: np.random.Generator) -> tuple[Tones, np.ndarray] | None:
    """The layer, and what its tones add to each row."""
    longest, width = np.diff(pairs.edges).argmax(), max(pairs.x.shape[1], residual.shape[1])
    start, stop = pairs.edges[longest : longest + 2]
    searched = slice(start, min(stop, start + min(SEARCH_ROWS, SEARCH_VALUES // width)))
    if (rows := searched.stop - start) < MIN_ROWS or not (peaks := _peaks(residual[searched])):
        return None
    # A repeated or multitone x has lines of its own, and so has any distortion of it that is still unexplained.
    sent = prominence(np.hstack([pairs.x[searched], pairs.polynomial[searched]])).max(axis=1)
    is_added = ndimage.maximum_filter1d(sent, 5) < LINE / 2
    left, found = residual, list[tuple[float, np.ndarray, int]]()
    for peak, column, height in [peak for peak in peaks if is_added[peak[0]]][:MOST_TRIED]:
        frequency = _refine(left[searched, column], peak)
        coherence = int(max(LEAST_ROWS, CLEAR * rows / height, LEAST_CYCLES / min(frequency, 0.5 - frequency)))
        # What is left beside a tone is the wander of its phase.
        if any(abs(frequency - other) < 2 / length for other, _, length in found):
            continue
        stretches = Stretches(pairs.edges, coherence, frequency)
        measured = stretches.measure(left)
        weights = stretches.lengths / len(left)
        powers, directions = np.linalg.eigh(measured.T * weights @ measured.conj())
        mean_size = weights @ np.abs(measured @ directions[:, -1].conj())
        if powers[-1] < (1 + STEADY**2) * mean_size**2:
            found.append((frequency, mean_size * directions[:, -1], coherence))
            left = left - stretches.tone(measured, found[-1][1])
    if not found:
        return None
    frequencies, amplitudes, coherences = (np.array(values) for values in zip(*found, strict=True))
    tones = Tones(coherences.tolist(), residual.shape[1])
    tones.tune(frequencies, np.stack([amplitudes.real, -amplitudes.imag]), rng)
    return tones, residual - left


def _peaks(residual: np.ndarray) -> list[tuple[int, int, float]]:
    """The bin, the column and the prominence of each line, the most prominent first."""
    by_column = prominence(residual)
    heights = by_column.max(axis=1)
    # A line too weak for its steadiness to be tested must stand clear of its nearest neighbours too.
    least = np.clip(LINE * ndimage.median_filter(heights, 25) / 2, LINE, TESTED_STRETCHES * CLEAR)
    bins = np.flatnonzero((heights > least) & (heights == ndimage.maximum_filter1d(heights, 9)))
    # Four stretches must fit, or a drifting offset could pass for a tone.
    bins = bins[np.minimum(bins, len(heights) - bins) > 4 * LEAST_CYCLES]
    return [(peak, by_column[peak].argmax(), heights[peak]) for peak in bins[np.argsort(-heights[bins])]]


def _refine(column: np.ndarray, peak: int) -> float:
    """The line's frequency in cycles a row, to a small part of a bin."""
    angle = -2 * np.pi * np.arange(len(column)) / len(column)
    shifted = column * np.hanning(len(column)) * np.exp(1j * peak * angle)
    best = optimize.minimize_scalar(lambda bins: -abs(shifted @ np.exp(1j * bins * angle)), bounds=(-1, 1))
    return (peak + best.x) / len(column)
