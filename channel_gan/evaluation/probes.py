"""Ways in which x may still explain a residual, whatever the model's own structure.

A probe looks at some of the rows, and proposes regressors for all of them with the words for what it saw.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage, signal

from channel_gan.dsp.signals import TINY, delayed, power, standardised
from channel_gan.evaluation.link_change import LinkChange, shifted
from channel_gan.evaluation.outcome import Outcome, phasor
from channel_gan.evaluation.paths import find_paths
from channel_gan.evaluation.units import Units

MAX_INPUTS = 4
SPECTRUM_BINS, SPECTRUM_FLOOR = 128, 1e-3  # Whitening stops 30 dB below the peak, where x says little.
TAP_PROMINENCE = 25  # Over the median power at all lags. Chance next to never reaches it.
MAX_TAPS = 24
TAIL_LAGS, TAIL_PROMINENCE = 128, 2  # A dense tail shows only in the mean power of many lags.
ECHO_WIDTH, ECHO_SHARE = 16, 0.8  # One echo has this share of the power within this many lags of its peak.
ENVELOPE_DEGREE, ENVELOPE_MEMORY, THERMAL_ROWS = 7, 2, (8, 64)

type Proposal = tuple[list[np.ndarray], str]


@dataclass(frozen=True)
class Residual:
    """One output's error, with what might explain it. A tracked gain's phase, `turn`, is taken out of both signals.

    `x` is (n, inputs), and `sent` is x as the strongest path brings it, `delay` rows late. The others are (n,).
    """

    error: np.ndarray
    signal: np.ndarray
    turn: np.ndarray
    x: np.ndarray
    sent: np.ndarray
    delay: int
    units: Units

    @classmethod
    def of(cls, outcome: Outcome, output: int) -> Residual:
        path, x = find_paths(outcome.x, outcome.y[:, [output]])[0], outcome.x / np.sqrt(power(outcome.x) + TINY)
        turn = phasor(outcome.gains[output][:, 0]).conj() if outcome.tracked else np.ones(len(x))
        error, mean = (part[:, output] * turn for part in (outcome.residual, outcome.signal))
        inputs = standardised(x if x.shape[1] <= MAX_INPUTS else x[:, [path.column]])
        return cls(error, mean, turn, inputs, path.sent(x), path.delay, outcome.units)


def link_change(residual: Residual, seen: np.ndarray) -> Proposal:
    # Four numbers cannot be overfitted, so they come from all the rows.
    mean = residual.signal[:, None]
    change = LinkChange.between(mean, mean + residual.error[:, None])
    words = f"The capture differs from the model by {change.in_words(residual.units)}"
    return [residual.signal, shifted(mean, change.delay)[:, 0]], words


def echoes(residual: Residual, seen: np.ndarray) -> Proposal:
    regressors, lags, strength = _coherent_part(residual, seen)
    time, peak = residual.units.time, int(lags[strength.argmax()])
    if strength[np.abs(lags - peak) <= ECHO_WIDTH].sum() < ECHO_SHARE * strength.sum():
        first, last = np.quantile(lags, [0.05, 0.95], weights=strength, method="inverted_cdf")
        return regressors, f"Echoes from {first:,} to {time(last)}, the strongest at {peak:,}, are not in the model"
    if peak != residual.delay:
        return regressors, f"An echo at {time(peak)} is not in the model"
    if peak and np.var(residual.signal) < np.var(residual.error):
        return regressors, f"y {'lags' if peak > 0 else 'leads'} x by {time(abs(peak))}, and the model does not"
    return regressors, f"The frequency response of the main path, at {time(peak)}, is wrong"


def image(residual: Residual, seen: np.ndarray) -> Proposal:
    regressors, _, _ = _coherent_part(replace(residual, x=residual.x.conj()), seen)
    at_receiver = residual.signal.conj() * residual.turn**2
    return [*regressors, at_receiver], "An I/Q image, which follows the conjugate of x, is not in the model"


def nonlinearity(residual: Residual, seen: np.ndarray) -> Proposal:
    sent, mean = residual.sent, residual.signal
    level, curves, mean_curves = _level(sent), envelope_curves(sent), envelope_curves(mean)
    near = range(-ENVELOPE_MEMORY, ENVELOPE_MEMORY + 1)
    regressors = [*curves[1:], *(curves * sent), *(curves * mean), *(mean_curves[1:] * mean)]
    regressors += [delayed(sent, lag) * delayed(level**2, other) for lag in near for other in near if lag or other]
    regressors += [mean * signal.lfilter([1], [1, 1 / rows - 1], standardised(level**2)) for rows in THERMAL_ROWS]
    if residual.x.shape[1] > 1:
        regressors += list(residual.x.T * _level(np.linalg.norm(residual.x, axis=1)) ** 2)
    return regressors, "A nonlinearity, which follows the envelope of x, is not in the model"


def frequency_offset(residual: Residual, seen: np.ndarray) -> Proposal:
    # Without the model's own signal, which would show as a line at no offset.
    carriers = standardised(np.column_stack([residual.signal, residual.sent]))
    products = standardised((residual.error[:, None] * carriers.conj())[seen])
    spread = np.zeros(carriers.shape, products.dtype)
    spread[seen] = products
    spectra = np.abs(fft.fft(spread, fft.next_fast_len(4 * len(seen)), axis=0)).max(axis=1)
    offset = fft.fftfreq(len(spectra))[spectra.argmax()]
    time = np.arange(len(seen))
    copies = carriers.T * np.exp(2j * np.pi * offset * time)
    # The ramp takes up what the FFT's grid leaves of the offset.
    regressors = [residual.signal, *copies, *(copies * (time - time.mean()))]
    return regressors, f"A copy of the signal, offset by {residual.units.frequency(offset)}, is not in the model"


def envelope_curves(values: np.ndarray) -> np.ndarray:
    """Polynomials of the amplitude, from the constant one up, along a new first axis."""
    return np.moveaxis(np.polynomial.legendre.legvander(2 * _level(values) - 1, ENVELOPE_DEGREE), -1, 0)


def _level(values: np.ndarray) -> np.ndarray:
    """Amplitude from 0 to 1. The rare peaks are capped, since a polynomial would run wild on them."""
    return np.minimum(np.abs(values) / (np.quantile(np.abs(values), 0.999, axis=0) + TINY), 1)


def _coherent_part(residual: Residual, seen: np.ndarray) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Regressors for the filter from x to the error, all the lags tried, and the power that stands out at each.

    The filter is the inverse transform of their coherence, which weighs every frequency alike.
    """
    rows = len(seen)
    size, lags = fft.next_fast_len(3 * rows // 2), np.arange(-(rows // 2), rows // 2)

    def whitened(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        spectrum = fft.fft(values, size)
        smooth = ndimage.uniform_filter1d(np.abs(spectrum) ** 2, max(size // SPECTRUM_BINS, 16) | 1, mode="wrap")
        scale = np.sqrt(np.abs(smooth) + SPECTRUM_FLOOR * smooth.max() + TINY)
        return spectrum / scale, scale

    error, error_scale = whitened((residual.error - residual.error[seen].mean()) * seen)
    regressors, strength = [], np.zeros(len(lags))
    for column in residual.x.T:
        sent, _ = whitened(column)
        response = fft.ifft(error * sent.conj())
        taps = np.abs(response[lags]) ** 2
        tail = ndimage.uniform_filter1d(taps, TAIL_LAGS)
        is_tap = taps > TAP_PROMINENCE * np.median(taps)
        weights = np.zeros(size)
        weights[lags] = is_tap | (tail > TAIL_PROMINENCE * np.median(tail))
        filtered = fft.ifft(fft.fft(weights * response) * sent * error_scale)[:rows]
        strongest = np.argsort(-taps)[: min(MAX_TAPS, is_tap.sum())]
        regressors += [filtered if np.iscomplexobj(column) or np.iscomplexobj(residual.error) else filtered.real]
        regressors += [delayed(column, lag) for lag in lags[strongest]]
        strength += weights[lags] * np.maximum(taps - np.median(tail), 0)
    return regressors, lags, strength
