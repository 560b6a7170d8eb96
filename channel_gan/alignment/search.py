"""Find where two columns match, whatever the carrier offset, fading or spectral inversion between them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from channel_gan.alignment.columns import autocorrelation, block_sums, power, standardised

_POOLED_ROWS = 16


@dataclass(frozen=True)
class Match:
    """y[n + lag] answers x[n].

    Attributes:
        strength: The squared correlation coefficient times the rows that overlap.
        has_phase: The waveforms match, and not only their envelopes.
    """

    lag: int
    strength: float
    has_phase: bool

    @property
    def rank(self) -> tuple[bool, float]:
        return self.has_phase, self.strength


def find_match(x: np.ndarray, y: np.ndarray, preferred_lag: int | None = None) -> Match | None:
    """The best significant match over all lags. `preferred_lag` wins near-ties, which a periodic TX causes."""
    if min(len(x), len(y)) < 2 * _POOLED_ROWS:
        return None
    matches: list[Match] = []
    for sent, received, has_phase in _detectors(standardised(x), standardised(y)):
        if matches and not has_phase:
            break
        peak = _correlation_peak(sent, received, preferred_lag, has_phase)
        if peak is not None:
            matches.append(Match(*peak, has_phase))
            if peak[1] > min(len(x), len(y)) / 2:  # no other detector could do much better
                break
    return max(matches, key=lambda match: match.strength, default=None)


def _detectors(x: np.ndarray, y: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    """Pairs of features to correlate, and whether they depend on phase."""
    if not (x.any() and y.any()):
        return
    can_invert = np.iscomplexobj(x) and np.iscomplexobj(y)
    yield x, y, True
    if can_invert:
        yield x.conj(), y, True
    # In x[n + k]·conj(x[n]) a carrier offset or a slow fade leaves only a constant factor.
    spacing = max(int(np.argmax(np.abs(autocorrelation(x[: 1 << 14], 256)) < 0.5)), 1)
    if spacing < min(len(x), len(y)) // 4:
        sent, received = (_detrended(values[spacing:] * values[:-spacing].conj()) for values in (x, y))
        yield sent, received, True
        if can_invert:
            yield sent.conj(), received, True
    yield _detrended(np.abs(x)), _detrended(np.abs(y)), False


def _detrended(feature: np.ndarray) -> np.ndarray:
    """Without its local mean, so that unrelated bursts do not match by their outlines."""
    return feature - ndimage.uniform_filter1d(feature, 257)


def _correlation_peak(
    x: np.ndarray, y: np.ndarray, preferred_lag: int | None, has_phase: bool
) -> tuple[int, float] | None:
    """The lag and strength of the cross-correlation's peak, if it stands out from the other lags."""
    x_power, y_power = power(x), power(y)
    if min(x_power.mean(), y_power.mean()) < 1e-8:  # such as the envelope of PSK
        return None
    correlation = power(_correlate(x, y))
    # What each lag would score by chance depends on how much of both signals' energy overlaps there.
    x_pooled, y_pooled = block_sums(x_power[::-1], _POOLED_ROWS)[::-1], block_sums(y_power, _POOLED_ROWS)
    overlap = _correlate(x_pooled, y_pooled)
    floor = 0.02 * overlap.max()
    chance = np.repeat(np.maximum(overlap, floor), _POOLED_ROWS)
    chance = np.pad(chance, (_POOLED_ROWS // 2, 3 * _POOLED_ROWS), mode="edge")[: len(correlation)]
    score = correlation / chance

    top = float(score.max())
    best = int(np.argmax(correlation * (score >= top / 2)))
    if preferred_lag is not None and 0 <= (preferred := preferred_lag + len(x) - 1) < len(score):
        best = preferred if correlation[preferred] > 0.8 * correlation[best] else best
    lag = best - len(x) + 1

    stride = 1 + 2 * (len(score) // 100_000)
    middle, upper = np.quantile(score[::stride][chance[::stride] > floor], [0.5, 0.9])
    # Chance scores have an exponential tail, so this is about -ln of the chance of such a peak at one lag.
    surprise = top * np.log(5) / max(upper - middle, 1e-6 * top, 1e-30)
    if surprise < np.log(len(score)) + 22:
        # Tones, ramps and short patterns match at many lags, so no peak stands out. They must match closely,
        # and more so if they change slowly, because two slow curves can be slid until they agree.
        start, stop = max(0, -lag), min(len(x), len(y) - lag)
        energies = float(x_power[start:stop].sum()) * float(y_power[start + lag : stop + lag].sum())
        is_long = stop - start >= max(256, min(len(x), len(y)) // 2)
        is_slow = correlation[best : best + (stop - start) // 50 + 1].min() > correlation[best] / 2
        needed = 0.97 if is_slow else 0.7
        if not (has_phase and is_long and correlation[best] > needed * energies):
            return None
    return lag, float(score[best]) * _POOLED_ROWS


def _correlate(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Σ y[n + lag]·conj(x[n]) for lags from 1 - len(x) to len(y) - 1."""
    length = len(x) + len(y) - 1
    is_real = not (np.iscomplexobj(x) or np.iscomplexobj(y))
    size = fft.next_fast_len(length, real=True)
    forward, backward = (fft.rfft, fft.irfft) if is_real else (fft.fft, fft.ifft)
    return backward(forward(x[::-1].conj(), size) * forward(y, size), size)[:length]
