"""Channels with a hidden state that changes slowly. x is complex, (n,), and the SNR is for unit power."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from channel_gan.channels.qam import ComplexAwgn


def jakes_gain(count: int, doppler: float, rng: np.random.Generator) -> np.ndarray:
    """A complex Gaussian process of unit power whose autocorrelation is J0(2π doppler lag)."""
    size = fft.next_fast_len(count + int(200 / doppler))
    edges = (np.arange(size + 1) - size // 2 - 0.5) / size
    # Each bin gets the exact integral of Clarke's spectrum, which is infinite at its edges.
    power = fft.ifftshift(np.diff(np.arcsin(np.clip(edges / doppler, -1, 1)))) / np.pi
    return fft.fft(np.sqrt(power / 2) * (rng.standard_normal(size) + 1j * rng.standard_normal(size)))[:count]


@dataclass(frozen=True)
class DopplerFading:
    """Clarke/Jakes fading on taps one row apart. `doppler` is in cycles a row; `k_db` makes the first tap Rician."""

    doppler: float = 0.01
    snr_db: float = 20.0
    k_db: float = -np.inf
    powers: tuple[float, ...] = (1.0,)

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        y = np.zeros(len(x), complex)
        for delay, power in enumerate(self.powers):
            k = 0.0 if delay else 10 ** (self.k_db / 10)
            gain = (np.sqrt(k) + jakes_gain(len(x), self.doppler, rng)) * np.sqrt(power / (k + 1))
            y += gain * np.pad(x, (delay, 0))[: len(x)]
        return ComplexAwgn(self.snr_db)(y, rng)


@dataclass(frozen=True)
class PhaseNoise:
    """Wiener phase noise: the phase takes a Gaussian step of deviation `step` radians on each row."""

    step: float = 0.01
    snr_db: float = 20.0

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        phase = rng.uniform(0, 2 * np.pi) + np.cumsum(self.step * rng.standard_normal(len(x)))
        return ComplexAwgn(self.snr_db)(x * np.exp(1j * phase), rng)


@dataclass(frozen=True)
class QuasiStaticFading:
    """Rayleigh fading whose gain is drawn anew once every `block` rows."""

    block: int = 200
    snr_db: float = 25.0

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        gains = rng.normal(size=(len(x) // self.block + 1, 2)) @ [1, 1j] / np.sqrt(2)
        return ComplexAwgn(self.snr_db)(x * np.repeat(gains, self.block)[: len(x)], rng)


@dataclass(frozen=True)
class LogNormalFading:
    """A gain of `spread_db` standard deviation and steady phase, as in scintillation. It has Clarke's spectrum."""

    spread_db: float = 4.0
    doppler: float = 0.002
    snr_db: float = 25.0

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        decibels = self.spread_db * np.sqrt(2) * jakes_gain(len(x), self.doppler, rng).real
        return ComplexAwgn(self.snr_db)(x * 10 ** (decibels / 20), rng)
