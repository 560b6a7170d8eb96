"""The carrier offset, told apart from Doppler fading and phase noise."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from channel_gan.alignment.columns import block_sums, rotated, squared
from channel_gan.alignment.trend import FEWEST_POINTS, steady_slope
from channel_gan.dsp.correlation import lagged_sums
from channel_gan.dsp.signals import TINY

_NEGLIGIBLE_RADIANS = 2e-3  # a ramp of this size over the whole capture is an error of -65 dB
_PADDING = 2  # the spectrum's peak is then a parabola over three bins
_LINE_SHARE = 0.35  # of the gain's power: the edge of a Doppler spectrum is a peak too, but holds less
# Of the gain's size. Rayleigh fading ripples by 0.52, and noise on a steady gain by less than the first.
STEADY_RIPPLE, _DEEP_RIPPLE = 0.12, 0.35
_MANY_FADES = 20  # Doppler width times rows; fewer fades do not average to a centred spectrum
# Blocks for the phase track, in order of preference: enough to test a trend, then ever shorter, then few and long.
_BLOCK_COUNTS, _SHORTEST_BLOCK = (48, 192, 768, 3072, 12288, 49152, 12), 8
_ACTIVE = 0.2  # of the mean block's energy
_LARGEST_STEP, _NEARLY_ALL = 1.2, 0.995  # radians from block to block that unwrap safely, for this share of blocks
_FEWEST_PAIRS, _SIGNIFICANT = 32, 5  # for a pulse-pair estimate: blocks, and standard errors of their coherence
_RESOLVED = 0.6  # blocks resolve the fading while this much correlation survives from one to the next
_UNEVEN, _SCATTER = 0.75, 4  # Doppler widths by which uneven scattering, and one fade's chance, move the centre
_WEAKEST_SCATTER = 0.03  # of the line of sight's power
_LINE_OF_SIGHT_WIDTHS = 0.2, 2  # its Doppler shift, in RMS widths of the scatter


@dataclass(frozen=True)
class Carrier:
    """
    Attributes:
        frequency: The centre of the gain's spectrum, in cycles a sample.
        is_offset: It differs from zero by more than noise, phase noise or Doppler explain.
        is_stable: The gain has a phase that can be followed through the capture.
    """

    frequency: float
    is_offset: bool
    is_stable: bool


@dataclass(frozen=True)
class _Spread:
    """The centre and RMS width, in cycles a sample, and the power of a fluctuating gain."""

    centre: float
    width: float
    power: float


def strongest_tone(product: np.ndarray) -> tuple[float, float]:
    """The frequency and the power of the highest peak in the spectrum."""
    size = fft.next_fast_len(_PADDING * len(product))
    spectrum = squared(fft.fft(product, size))
    peak = int(np.argmax(spectrum))
    before, top, after = np.sqrt(spectrum.take([peak - 1, peak, peak + 1], mode="wrap"), dtype=float)
    shift = (after - before) / (2 * (2 * top - before - after) + TINY)
    return float((peak + shift) / size + 0.5) % 1 - 0.5, float(top + shift * (after - before) / 4) ** 2


def measure_carrier(x: np.ndarray, y: np.ndarray) -> Carrier:
    """Measure the rotation of y against x: two complex columns that are aligned in time."""
    # Peaks of x are limited, or the swings of its own power would pass for fading.
    limiter = 1 / np.maximum(squared(x), squared(x).mean() + np.finfo(np.float32).tiny)
    product, weight = y * x.conj() * limiter, squared(x) * limiter
    coarse = strongest_tone(product)[0]
    product = rotated(product, -coarse)
    spread = _spread(product)
    track = _phase_track(product, weight, least_power=_LINE_SHARE * spread.power if spread else 0.0)
    if track is None:
        if spread is None:
            return Carrier(coarse, False, False)
        frequency = coarse + spread.centre
        return Carrier(frequency, _clears(frequency, spread, len(x)), False)

    times, gains = track
    phases = np.unwrap(np.angle(gains)) + 2 * np.pi * coarse * times
    slope, is_offset = steady_slope(times, phases)
    frequency = slope / (2 * np.pi)
    is_offset &= abs(slope) * len(x) > _NEGLIGIBLE_RADIANS
    ripple = float(np.abs(gains).std() / np.abs(gains).mean())
    is_stable = ripple < _DEEP_RIPPLE
    has_few_fades = spread is not None and ripple > STEADY_RIPPLE and spread.width * len(x) < _MANY_FADES
    if is_offset and is_stable:
        is_offset = not _is_moving_line_of_sight(rotated(product, coarse - frequency), weight, frequency)
    if is_offset and spread and (has_few_fades or not is_stable):
        is_offset = _clears(frequency, spread, len(x))
    return Carrier(frequency, is_offset, is_stable)


def _phase_track(product: np.ndarray, weight: np.ndarray, least_power: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Times and gains of the longest blocks that keep `least_power` and whose phase can be unwrapped."""
    rows = np.arange(len(product))
    blocks = [len(product) // count for count in _BLOCK_COUNTS]
    for block in (block for block in blocks if block >= _SHORTEST_BLOCK):
        energy = block_sums(weight, block)
        active = energy > _ACTIVE * energy.mean()
        gains = block_sums(product, block)[active] / energy[active]
        if len(gains) < FEWEST_POINTS or squared(gains).mean() * weight.mean() ** 2 < least_power:
            continue
        if np.quantile(np.abs(np.angle(gains[1:] * gains[:-1].conj())), _NEARLY_ALL) < _LARGEST_STEP:
            return block_sums(weight * rows, block)[active] / energy[active], gains.astype(complex)
    return None


def _spread(product: np.ndarray) -> _Spread | None:
    """Pulse-pair estimates, which white noise does not bias, from the longest blocks that resolve the fading."""
    found, gains, block, best_coherence = None, product, 1, 0.0
    while len(gains) >= _FEWEST_PAIRS:
        first, second = map(complex, lagged_sums(gains, gains, [1, 2]) / len(gains))
        coherence = abs(first) / (float(squared(gains).mean()) + TINY)
        if coherence > _SIGNIFICANT / np.sqrt(len(gains)):
            if coherence < _RESOLVED * best_coherence:  # the blocks have outgrown the fading
                break
            best_coherence = max(best_coherence, coherence)
            decay = (second / first**2).real * abs(first)
            if decay > _RESOLVED:
                width = np.sqrt(max(-np.log(decay), 0) * 2 / 3)
                found = _Spread(float(np.angle(first)) / (2 * np.pi * block), width / (2 * np.pi * block), abs(first))
        elif found:
            break
        gains, block = block_sums(gains, 2) / 2, 2 * block
    return found


def _clears(frequency: float, spread: _Spread, rows: int) -> bool:
    """Whether a Doppler spectrum lies too far from zero for uneven scattering, or too few fades, to explain."""
    return bool(abs(frequency) > spread.width * (_UNEVEN + _SCATTER / np.sqrt(1 + spread.width * rows)) + 1 / rows)


def _is_moving_line_of_sight(product: np.ndarray, weight: np.ndarray, frequency: float) -> bool:
    """Whether motion explains a spectral line at `frequency`, which has already been taken out of `product`."""
    # An oscillator shifts the line of sight and the scatter alike. Motion leaves the scatter centred on zero.
    line = product.mean() / weight.mean()
    scatter = _spread(product - line * weight)
    if scatter is None or scatter.power < _WEAKEST_SCATTER * abs(product.mean()) ** 2:
        return False
    least, most = (widths * scatter.width for widths in _LINE_OF_SIGHT_WIDTHS)
    is_within = scatter.width * len(product) >= _MANY_FADES and least < abs(frequency) < most
    return is_within and abs(scatter.centre + frequency) < abs(scatter.centre)
