"""NMSE, EVM and ACLR of a signal, `(n,)` or `(n, d)`, and the channel plan that the last two depend on."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, signal

from channel_gan.dsp.least_squares import NormalEquations, predict
from channel_gan.dsp.signals import TINY, as_columns, decibels, power, real_columns, standardised
from channel_gan.dsp.spectra import Band

GUARDED_SPACING = 1.1  # A signal occupies about 90% of its channel.
BINS_PER_CARRIER = 256  # Enough that the window's own leakage stays inside a carrier's guard band.
EQUALISER_MEMORY = 16
MAX_EQUALISER_TAPS, ROWS_PER_TAP, MAX_EVM_ROWS = 400, 25, 100_000


@dataclass(frozen=True)
class ChannelPlan:
    """`carriers` equally wide carriers that fill `bandwidth` about `centre`, with an adjacent channel on each side.

    An adjacent channel is one carrier wide. `spacing` is from the outermost carrier's centre to its own, and is one
    carrier's width unless given. Frequencies are in the units of `sample_rate`.
    """

    bandwidth: float
    carriers: int = 1
    spacing: float | None = None
    centre: float = 0.0
    sample_rate: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.bandwidth <= self.sample_rate - 2 * abs(self.centre) + 1e-9 * self.sample_rate:
            raise ValueError(
                f"A channel {self.bandwidth:g} wide about {self.centre:g} does not fit a sample rate of "
                f"{self.sample_rate:g}. For a bandwidth in hertz, give `sample_rate`."
            )
        if self.carriers < 1 or self.carriers != int(self.carriers):
            raise ValueError(f"carriers must be a whole number, 1 or more, but received {self.carriers!r}.")
        if self.spacing is not None and not self.spacing >= self.carrier_width:
            raise ValueError(
                f"A channel spacing of {self.spacing:g} overlaps the carrier, which is {self.carrier_width:g} wide."
            )

    @classmethod
    def around(cls, band: Band, sample_rate: float = 1.0) -> ChannelPlan:
        """One carrier on an occupied band, with the usual guard between it and its neighbours."""
        width, centre = (band.high - band.low) * sample_rate, (band.high + band.low) / 2 * sample_rate
        return cls(width, spacing=GUARDED_SPACING * width, centre=centre, sample_rate=sample_rate)

    @property
    def carrier_width(self) -> float:
        return self.bandwidth / self.carriers

    def masks(self, bins: int) -> tuple[np.ndarray, np.ndarray]:
        """Which bins of an FFT lie in each carrier, and in the lower and upper adjacent channels."""
        centres = self.centre + self.carrier_width * (np.arange(self.carriers) - (self.carriers - 1) / 2)
        adjacent = centres[[0, -1]] + np.array([-1, 1]) * (self.spacing or self.carrier_width)
        offsets = fft.fftfreq(bins, 1 / self.sample_rate) - np.append(centres, adjacent)[:, None]
        inside = (offsets >= -self.carrier_width / 2) & (offsets < self.carrier_width / 2)
        return inside[:-2], inside[-2:]


def nmse_db(y: np.ndarray, predicted: np.ndarray) -> float:
    """Error power over the power of `y`."""
    return float(decibels(power(y - predicted).sum() / (power(y).sum() + TINY)))


def aclr_db(y: np.ndarray, plan: ChannelPlan, segment: int | None = None) -> np.ndarray:
    """The strongest carrier's power over that in the lower and the upper adjacent channel, from Hann-windowed spectra.

    A channel that Nyquist cuts short is scaled to its whole width, and one that lies beyond it gives NaN. With
    `segment`, y is a row of separate recordings of that length. OpenDPD quotes minus the mean of the two sides.
    """
    density = _density(y, plan, segment)
    carriers, adjacent = (
        masks @ density / np.where(masks.any(axis=1), masks.sum(axis=1), np.nan) for masks in plan.masks(len(density))
    )
    return decibels(np.fmax.reduce(carriers) / (adjacent + TINY))


def evm_percent(x: np.ndarray, y: np.ndarray, plan: ChannelPlan | None = None) -> float:
    """RMS error in the channel after a linear equaliser, as a vector signal analyser takes it.

    Carrier leak and an inverted spectrum are removed. An I/Q image is not.
    """
    x, y = standardised(as_columns(x)[:MAX_EVM_ROWS]), as_columns(y)[:MAX_EVM_ROWS]
    versions = [x, x.conj()] if np.iscomplexobj(x) and np.iscomplexobj(y) else [real_columns(x)]
    return min(error_percent(*_equalised(each, y), plan) for each in versions)


def error_percent(error: np.ndarray, reference: np.ndarray, plan: ChannelPlan | None = None) -> float:
    """The RMS of `error` over that of `reference`, within the plan's channel if there is one."""

    def in_channel(values: np.ndarray) -> float:
        if plan is None:
            return power(values).sum()
        density = _density(values, plan)
        return density @ plan.masks(len(density))[0].any(axis=0)

    return float(100 * np.sqrt(in_channel(error) / (in_channel(reference) + TINY)))


def unequalised_evm_db(y: np.ndarray, target: np.ndarray, plan: ChannelPlan, segment: int) -> float:
    """OpenDPD's EVM: mean |Y − target| over mean |target| in each carrier of each whole segment's unwindowed FFT."""
    carriers, rows = plan.masks(segment)[0].T, len(y) // segment * segment
    error, size = (np.abs(fft.fft(each[:rows].reshape(-1, segment))) @ carriers for each in (y - target, target))
    return float(decibels(np.mean(error / size) ** 2))


def _density(y: np.ndarray, plan: ChannelPlan, segment: int | None = None) -> np.ndarray:
    length = min(segment or fft.next_fast_len(int(BINS_PER_CARRIER * plan.sample_rate / plan.carrier_width)), len(y))
    _, density = signal.welch(
        as_columns(y), nperseg=length, noverlap=0 if segment else None, detrend=False, return_onesided=False, axis=0
    )
    return density.sum(axis=1)


def _equalised(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the best filter of x leaves of y, and that filter's output."""
    taps = min(MAX_EQUALISER_TAPS, len(x) // ROWS_PER_TAP) // x.shape[1]
    memory = int(np.clip((taps - 1) // 2, 0, EQUALISER_MEMORY))
    rows, lags = np.arange(memory, len(x) - memory), np.arange(-memory, memory + 1)

    def design(rows: np.ndarray) -> np.ndarray:
        return np.column_stack([x[rows[:, None] + lags].reshape(len(rows), -1), np.ones(len(rows))])

    ideal = predict(design, NormalEquations(design, y, rows).solve(), rows)
    return y[rows] - ideal, ideal - ideal.mean(axis=0)
