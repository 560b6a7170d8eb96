"""Find one place where two columns match, whatever the carrier offset, fading or spectral inversion between them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
from scipy import ndimage, signal

from channel_gan.alignment.carrier import strongest_tone
from channel_gan.alignment.columns import block_sums, conditioned, squared
from channel_gan.alignment.weighting import weighted
from channel_gan.dsp.correlation import autocorrelation
from channel_gan.dsp.signals import TINY

# Packets and drift smear the peak of a long probe, so shorter ones are tried, each at a few places.
_PROBE_LENGTHS, _PROBE_PLACES = (8192, 1024, 128), 3
_POOLED_ROWS = 16  # the resolution at which overlapping energy is counted
_OUTLINE_ROWS = 257  # what changes more slowly than this is a burst's outline, which unrelated bursts share
_SURPRISE = 22  # nats beyond the best of all lags by chance; real signals have heavier tails than noise
_LEAST_OVERLAP = 0.02  # of the most energy that any lag brings together
_TIE, _LOOP_TIE = 0.8, 0.95  # of the highest peak
# Tones, ramps and short patterns match at many lags, so no peak stands out. They must match closely,
# and more so if they change slowly, because two slow curves can be slid until they agree.
_CLOSE, _CLOSE_IF_SLOW, _SLOW_SHARE, _LEAST_CLOSE_ROWS = 0.7, 0.97, 0.02, 256
_CONSTANT = 1e-6  # the power of a feature that does not vary, such as the envelope of PSK
# A chirp delayed by up to a 16th of its length still matches itself this well, some whole cycles away in frequency.
_CHIRP_PARTS, _CHIRP_LIKENESS, _CHIRP_CYCLES = 16, 0.6, 2
_CHIRP_ROWS = 1 << 15

type Columns = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Match:
    """y[n + lag] answers x[n] for n in `rows`, turned by about `frequency` cycles a sample.

    Attributes:
        closeness: The squared correlation coefficient on those rows.
        has_phase: The waveforms match, and not only their envelopes.
        inverted: y follows the conjugate of x.
        ambiguous: x is a chirp, so other lags match as well at other frequencies.
    """

    lag: int
    rows: range
    closeness: float
    has_phase: bool = False
    frequency: float = 0.0
    inverted: bool = False
    ambiguous: bool = False


def find_match(x: np.ndarray, y: np.ndarray, preferred_lag: int | None, in_pieces: bool) -> Match | None:
    """The closest significant match. `preferred_lag` wins ties, which a periodic TX causes."""
    if min(len(x), len(y)) < 2 * _POOLED_ROWS:
        return None
    pair = cache(lambda same_band: weighted(x, y, same_band))
    features = cache(lambda same_band, steps: _phase_steps(*pair(same_band)) if steps else pair(same_band))
    # A signal on one axis, such as BPSK or AM, is its own conjugate.
    can_invert = np.iscomplexobj(y) and bool(abs(np.mean(conditioned(x) ** 2)) < _TIE)
    conjugations = (False, True) if can_invert else (False,)
    detectors = [(band, steps, flip) for band in (True, False) for steps in (False, True) for flip in conjugations]
    best, best_fit = None, 0.0

    def is_coherent(match: Match, same_band: bool) -> bool:
        return match.closeness * len(match.rows) > 2 * _SURPRISE * _spacing(pair(same_band)[0])

    for probe, (same_band, steps, flip) in product(_probes(*pair(True)) if in_pieces else [None], detectors):
        sent, received = features(same_band, steps)
        peak = _peak(sent.conj() if flip else sent, received, probe, preferred_lag, may_repeat=probe is None)
        if peak is None:
            continue
        match = _with_carrier(*pair(same_band), *peak[:2], can_invert)
        fit = match.closeness * len(match.rows) / len(probe or min(x, y, key=len))
        # A few large products can fool a short probe, so its waveform must match too. And it matches better by
        # luck, so it has to fit twice as well as a longer one.
        if fit > 2 * best_fit and (probe is None or is_coherent(match, same_band)):
            best, best_fit = match, fit
        if best_fit > 1 / 2:
            break
    if best is None:
        sent, received = (_without_outline(envelope(values)) for values in (x, y))
        if (peak := _peak(sent, received, None, preferred_lag, may_repeat=False)) is None:
            return None
        match = _with_carrier(*pair(False), *peak[:2], can_invert)
        return match if is_coherent(match, False) else Match(*peak)
    if np.iscomplexobj(y) and _is_chirp(x):
        # Only the ends of a chirp say where it is.
        lag = int(np.argmax(signal.oaconvolve(squared(conditioned(y)), squared(x[::-1]).astype(float)))) - len(x) + 1
        rows = range(max(0, -lag), min(len(x), len(y) - lag))
        by_ends = _with_carrier(*pair(False), lag, rows, can_invert)
        return replace(by_ends if by_ends.closeness > _TIE * best.closeness else best, ambiguous=True)
    return best


def envelope(column: np.ndarray) -> np.ndarray:
    """The size of each row, scaled so that a constant envelope varies only by rounding."""
    size = np.abs(column)
    return (size / (size.mean() + TINY)).astype(np.float32)


def _is_chirp(x: np.ndarray) -> bool:
    """Whether a delayed copy of this column is the same as one shifted in frequency, as for a Zadoff-Chu sequence."""
    x = conditioned(x[:_CHIRP_ROWS])
    for delay in (1 << exponent for exponent in range(0, (len(x) // _CHIRP_PARTS).bit_length(), 2)):
        frequency, height = strongest_tone(x[delay:] * x[:-delay].conj())
        if abs(frequency) * len(x) > _CHIRP_CYCLES and height > _CHIRP_LIKENESS * squared(x).sum() ** 2:
            return True
    return False


def _probes(x: np.ndarray, y: np.ndarray) -> Iterator[range | None]:
    """All of the shorter signal, as None, then its loudest rows at each length."""
    yield None
    energy = squared(min(x, y, key=len))
    for length in (length for length in _PROBE_LENGTHS if 2 * length <= len(energy)):
        halves = block_sums(energy, length // 2)
        loudness = halves[1:] + halves[:-1]
        for part in np.array_split(np.arange(len(loudness)), _PROBE_PLACES):
            start = int(part[np.argmax(loudness[part])]) * length // 2
            yield range(start, start + length)


def _phase_steps(x: np.ndarray, y: np.ndarray) -> Columns:
    """x[n + k]·conj(x[n]), in which a carrier offset or a slow fade leaves only a constant factor."""
    spacing = min(_spacing(x), len(y) // 4)
    sent, received = (np.pad(values[spacing:] * values[:-spacing].conj(), (0, spacing), "edge") for values in (x, y))
    return _without_outline(sent), _without_outline(received)


def _spacing(x: np.ndarray) -> int:
    """Rows over which x loses half of its correlation."""
    start = max(int(np.argmax(squared(x))) - _PROBE_LENGTHS[0] // 2, 0)
    likeness = autocorrelation(x[start:][: _PROBE_LENGTHS[0]], np.arange(min(_OUTLINE_ROWS, len(x) // 4)))
    return max(int(np.argmax(np.abs(likeness) < 1 / 2)), 1)


def _without_outline(feature: np.ndarray) -> np.ndarray:
    return feature - ndimage.uniform_filter1d(feature, _OUTLINE_ROWS)


def _with_carrier(x: np.ndarray, y: np.ndarray, lag: int, rows: range, can_invert: bool) -> Match:
    x, y = x[rows.start : rows.stop], y[rows.start + lag : rows.stop + lag]
    energies = float(squared(x).sum()) * float(squared(y).sum()) + TINY
    if not np.iscomplexobj(y):
        return Match(lag, rows, abs(complex(np.vdot(x, y))) ** 2 / energies, True)
    direct, mirrored = strongest_tone(y * x.conj()), strongest_tone(y * x)
    inverted = can_invert and mirrored[1] * _TIE > direct[1]
    frequency, height = mirrored if inverted else direct
    return Match(lag, rows, height / energies, True, frequency, inverted)


def _peak(
    x: np.ndarray, y: np.ndarray, probe: range | None, preferred_lag: int | None, may_repeat: bool
) -> tuple[int, range, float] | None:
    """The lag, rows of x and closeness of the cross-correlation's peak, if it stands out from the other lags."""
    x_first = y_first = 0
    if probe and len(x) <= len(y):
        x, x_first = x[probe.start : probe.stop], probe.start
    elif probe:
        y, y_first = y[probe.start : probe.stop], probe.start
    x_power, y_power = squared(x), squared(y)
    if min(x_power.mean(), y_power.mean()) < _CONSTANT:
        return None
    correlation = squared(signal.oaconvolve(y, x[::-1].conj()))
    # What each lag would score by chance depends on how much of both signals' energy overlaps there.
    overlap = signal.oaconvolve(block_sums(x_power[::-1], _POOLED_ROWS), block_sums(y_power, _POOLED_ROWS))
    floor = _LEAST_OVERLAP * overlap.max()
    chance = np.repeat(np.maximum(overlap, floor), _POOLED_ROWS)
    chance = np.pad(chance, (_POOLED_ROWS // 2, 3 * _POOLED_ROWS), mode="edge")[: len(correlation)]
    score = correlation / (chance + np.finfo(chance.dtype).tiny)
    top = float(score.max())
    best = int(np.argmax(correlation * (score >= top / 2)))
    if preferred_lag is not None and 0 <= (preferred := preferred_lag + x_first - y_first + len(x) - 1) < len(score):
        best = preferred if correlation[preferred] > _TIE * correlation[best] else best
    elif probe:  # of a loop's repeats, the one that leaves the most overlap
        ties = signal.find_peaks(np.r_[0, correlation, 0], height=_LOOP_TIE * correlation[best])[0] - 1
        best = int(min(ties, key=lambda tie: abs(tie - len(x) + 1 + y_first - x_first), default=best))
    lag = best - len(x) + 1
    start, stop = max(0, -lag), min(len(x), len(y) - lag)
    energies = float(x_power[start:stop].sum()) * float(y_power[start + lag : stop + lag].sum())
    closeness = float(correlation[best]) / (energies + TINY)

    # Chance scores have an exponential tail, which falls by ln 5 from the median to the 90th percentile.
    middle, upper = np.quantile(score[chance > floor][:: 1 + 2 * (len(score) >> 16)], [0.5, 0.9])
    if top * np.log(5) <= (np.log(len(score)) + _SURPRISE) * (upper - middle):
        is_slow = correlation[best : best + int(_SLOW_SHARE * (stop - start)) + 1].min() > correlation[best] / 2
        is_long = stop - start >= max(_LEAST_CLOSE_ROWS, min(len(x), len(y)) // 2)
        if not (may_repeat and is_long and closeness > (_CLOSE_IF_SLOW if is_slow else _CLOSE)):
            return None
    return lag + y_first - x_first, range(start + x_first, stop + x_first), closeness
