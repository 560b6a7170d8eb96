"""The carrier offset, told apart from Doppler fading and phase noise."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from channel_gan.alignment.columns import block_sums, power, rotated
from channel_gan.alignment.trend import steady_slope

_NEGLIGIBLE_RADIANS = 2e-3  # a ramp of this size over the whole capture is an error of -65 dB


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
    size = fft.next_fast_len(2 * len(product))
    spectrum = power(fft.fft(product, size))
    peak = int(np.argmax(spectrum))
    return (peak / size + 0.5) % 1 - 0.5, float(spectrum[peak])


def measure_carrier(x: np.ndarray, y: np.ndarray) -> Carrier:
    """Measure the rotation of y against x: two complex columns that are aligned in time."""
    product, weight = y * x.conj(), power(x)
    coarse = strongest_tone(product)[0]
    product = rotated(product, -coarse)
    spread = _spread(product)
    # The edge of a Doppler spectrum is a peak too, but it holds little of the gain's power.
    track = _phase_track(product, weight, least_power=0.35 * spread.power if spread else 0.0)
    if track is None:
        if spread is None:
            return Carrier(0.0, False, False)
        frequency = coarse + spread.centre
        return Carrier(frequency, _clears(frequency, spread, len(x)), False)

    times, gains = track
    phases = np.unwrap(np.angle(gains)) + 2 * np.pi * coarse * times
    slope, is_offset = steady_slope(times, phases)
    frequency = slope / (2 * np.pi)
    is_offset &= abs(slope) * len(x) > _NEGLIGIBLE_RADIANS
    ripple = float(np.abs(gains).std() / np.abs(gains).mean())
    is_stable = ripple < 0.35  # Rayleigh fading gives 0.52
    has_few_fades = spread is not None and ripple > 0.12 and spread.width * len(x) < 20
    if is_offset and is_stable:
        is_offset = not _is_moving_line_of_sight(rotated(product, coarse - frequency), weight, frequency)
    if is_offset and spread and (has_few_fades or not is_stable):
        is_offset = _clears(frequency, spread, len(x))
    return Carrier(frequency, is_offset, is_stable)


def _phase_track(product: np.ndarray, weight: np.ndarray, least_power: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Times and gains of the longest blocks that keep `least_power` and whose phase can be unwrapped."""
    rows = np.arange(len(product))
    blocks = [len(product) // count for count in (48, 192, 768, 3072, 12288, 49152, 12)]
    for block in (block for block in blocks if block >= 8):
        energy = block_sums(weight, block)
        active = energy > 0.2 * energy.mean()
        gains = block_sums(product, block)[active] / energy[active]
        if len(gains) < 6 or power(gains).mean() * weight.mean() ** 2 < least_power:
            continue
        if np.quantile(np.abs(np.angle(gains[1:] * gains[:-1].conj())), 0.995) < 1.2:
            return block_sums(weight * rows, block)[active] / energy[active], gains.astype(complex)
    return None


def _spread(product: np.ndarray) -> _Spread | None:
    """Pulse-pair estimates, which white noise does not bias, from the longest blocks that resolve the fading."""
    found, gains, block, best_coherence = None, product, 1, 0.0
    while len(gains) >= 32:
        first, second = (complex(np.vdot(gains[:-lag], gains[lag:])) / len(gains) for lag in (1, 2))
        coherence = abs(first) / (float(power(gains).mean()) + 1e-30)
        if coherence > 5 / np.sqrt(len(gains)):
            if coherence < 0.6 * best_coherence:  # the blocks have outgrown the fading
                break
            best_coherence = max(best_coherence, coherence)
            decay = (second / first**2).real * abs(first)
            if decay > 0.6:
                width = np.sqrt(max(-np.log(decay), 0) * 2 / 3)
                found = _Spread(float(np.angle(first)) / (2 * np.pi * block), width / (2 * np.pi * block), abs(first))
        elif found:
            break
        gains, block = block_sums(gains, 2) / 2, 2 * block
    return found


def _clears(frequency: float, spread: _Spread, rows: int) -> bool:
    """Whether a Doppler spectrum lies too far from zero for uneven scattering, or too few fades, to explain."""
    return bool(abs(frequency) > spread.width * (0.75 + 4 / np.sqrt(1 + spread.width * rows)) + 1 / rows)


def _is_moving_line_of_sight(product: np.ndarray, weight: np.ndarray, frequency: float) -> bool:
    """Whether motion explains a spectral line at `frequency`, which has already been taken out of `product`."""
    # An oscillator shifts the line of sight and the scatter alike. Motion leaves the scatter centred on zero.
    line = product.mean() / weight.mean()
    scatter = _spread(product - line * weight)
    if scatter is None or scatter.power < 0.03 * abs(product.mean()) ** 2 or scatter.width * len(product) < 20:
        return False
    is_within = 0.2 * scatter.width < abs(frequency) < 2 * scatter.width
    return is_within and abs(scatter.centre + frequency) < abs(scatter.centre)
