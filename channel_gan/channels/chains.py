"""Chains of amplifiers, filters, fading and radios, and noise in bursts. x is complex, (n,), of unit power."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from channel_gan.channels.qam import ComplexAwgn, NonlinearLink
from channel_gan.channels.time_varying import DopplerFading, PhaseNoise

AMPLIFIER = NonlinearLink(snr_db=np.inf, phase_deviation=0.0)


@dataclass(frozen=True)
class FilteredAmplifier:
    """A filter, the amplifier and another filter. The amplifier runs at `oversampling` times the rate of the rows."""

    before: tuple[complex, ...] = (1,)
    after: tuple[complex, ...] = (1,)
    oversampling: int = 1
    snr_db: float = 40.0

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sent = signal.resample_poly(signal.lfilter(self.before, 1, x), self.oversampling, 1)
        received = signal.resample_poly(AMPLIFIER(sent, rng), 1, self.oversampling)
        return ComplexAwgn(self.snr_db)(signal.lfilter(self.after, 1, received), rng)


@dataclass(frozen=True)
class FadingAmplifier:
    fading: DopplerFading = DopplerFading(0.002, snr_db=30.0)

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.fading(AMPLIFIER(x, rng), rng)


@dataclass(frozen=True)
class SoftwareRadios:
    """Two zero-IF radios with no shared oscillator. Each mixer has an `image` and a `leak`; the receiver, a `spur`."""

    air: FilteredAmplifier = FilteredAmplifier(after=(0.9, 0, 0.3j, 0, 0, 0.1), snr_db=np.inf)
    oscillators: PhaseNoise = PhaseNoise(0.003, snr_db=40.0)
    image: complex = 0.03j
    leak: float = 0.03
    spur: float = 0.02
    spur_frequency: float = 0.207

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        y = self._mix(self.oscillators(self.air(self._mix(x), rng), rng))
        return y + self.spur * np.exp(2j * np.pi * (self.spur_frequency * np.arange(len(x)) + rng.random()))

    def _mix(self, x: np.ndarray) -> np.ndarray:
        return x + self.image * x.conj() + self.leak


@dataclass(frozen=True)
class GilbertElliott:
    """Gaussian noise that switches between a good and a bad state. `mean_rows` is how long each lasts."""

    snr_db: tuple[float, float] = (25.0, 8.0)
    mean_rows: tuple[float, float] = (300.0, 30.0)

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        runs = rng.geometric(np.reciprocal(self.mean_rows), (len(x), 2)).ravel()
        is_bad = np.searchsorted(np.cumsum(runs), np.arange(len(x)), "right") % 2 == 1
        good, bad = (ComplexAwgn(snr_db)(x, rng) for snr_db in self.snr_db)
        return np.where(is_bad, bad, good)
