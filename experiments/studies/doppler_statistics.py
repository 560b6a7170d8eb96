"""What `experiments.doppler` measures and draws. One gain estimator serves the true channel and the model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from scipy import special, stats

from channel_gan.channels import DopplerFading, PhaseNoise
from channel_gan.dsp import fading_statistics
from channel_gan.dsp.correlation import autocorrelation
from channel_gan.dsp.distances import ks_distance

PHASE_LAGS = (1, 10, 30, 100, 300, 1000)
TRACE_ROWS = 3000
# Errors with fewer right symbols than this between them belong to one burst.
BURST_GAP = 10


@dataclass(frozen=True)
class Summary:
    """Figures and a curve (lags, values), averaged over draws, and the start of the first draw's gain."""

    figures: dict[str, float]
    curve: np.ndarray
    trace: np.ndarray
    is_phase: bool


def summarise(channel: DopplerFading | PhaseNoise, x: np.ndarray, draws: Iterable[np.ndarray]) -> Summary:
    figures, curves, traces = [], [], []
    for y in draws:
        gain = fading_statistics.estimate_gain(x, y)
        own, curve = _phase(gain) if isinstance(channel, PhaseNoise) else _fading(channel, x, y, gain)
        figures.append(own)
        curves.append(curve)
        traces.append(gain[:TRACE_ROWS].copy())
    averages = {name: float(np.mean([each[name] for each in figures])) for name in figures[0]}
    lags, values = curve = np.mean(curves, axis=0)
    if isinstance(channel, DopplerFading) and len(channel.powers) == 1:
        averages["autocorrelation_error"] = float(np.abs(values - special.j0(2 * np.pi * channel.doppler * lags)).max())
    return Summary(averages, curve, traces[0], isinstance(channel, PhaseNoise))


def _phase(gain: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
    variances = fading_statistics.phase_increment_variance(gain, PHASE_LAGS)
    figures = {f"phase_variance_lag_{lag}": variances[PHASE_LAGS.index(lag)] - variances[0] for lag in (100, 1000)}
    return figures, np.stack([PHASE_LAGS, variances])


def _fading(
    channel: DopplerFading, x: np.ndarray, y: np.ndarray, gain: np.ndarray
) -> tuple[dict[str, float], np.ndarray]:
    third_zero = int(special.jn_zeros(0, 3)[-1] / (2 * np.pi * channel.doppler))
    curve = np.stack([np.arange(third_zero + 1), autocorrelation(gain, range(third_zero + 1)).real])
    if len(channel.powers) > 1:
        gains = (fading_statistics.estimate_gain(x, y, delay) for delay in range(len(channel.powers)))
        return {
            f"tap_{tap}_power_db": 10 * np.log10(np.mean(np.abs(each) ** 2)) for tap, each in enumerate(gains)
        }, curve
    if np.isfinite(channel.k_db):
        return {"k_db": fading_statistics.k_factor_db(gain)}, curve
    rate, duration = fading_statistics.fades(gain)
    envelope = ks_distance(np.abs(gain[::10]), stats.rayleigh(scale=0.5**0.5).cdf)
    return {"envelope_ks": envelope, "crossing_rate": rate, "fade_duration": duration, **_dqpsk(x, y)}, curve


def _dqpsk(x: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """The steps between QPSK symbols carry two Gray-coded bits each, and are detected with no channel estimate."""
    sent, received = (signal[1:] * signal[:-1].conj() * (1 + 1j) for signal in (x, y))
    wrong = np.stack([sent.real * received.real < 0, sent.imag * received.imag < 0])
    errors = np.flatnonzero(wrong.any(axis=0))
    gaps = np.diff(errors)
    bursts = 1 + np.count_nonzero(gaps > BURST_GAP)
    return {"dqpsk_bit_error_rate": wrong.mean(), "dqpsk_burst_length": 1 + gaps[gaps <= BURST_GAP].sum() / bursts}


def draw(summaries: Mapping[str, Mapping[str, Summary]]) -> Figure:
    """For each channel, one draw along time and the statistic that describes its time structure."""
    figure = Figure(figsize=(11, 2.1 * len(summaries) + 0.4), dpi=100, layout="constrained")
    rows = figure.subplots(len(summaries), 2, squeeze=False, width_ratios=[2, 1])
    for (along, statistic), (name, sides) in zip(rows, summaries.items(), strict=True):
        for (side, summary), style in zip(sides.items(), ("-", "--"), strict=True):
            statistic.plot(*summary.curve, style, label=side)
            if summary.is_phase:
                along.plot(np.unwrap(np.angle(summary.trace / summary.trace[0])), linewidth=0.8)
                along.set(ylabel="phase (rad)")
                statistic.set(ylabel="step variance (rad²)", xscale="log", yscale="log")
            else:
                along.plot(20 * np.log10(np.abs(summary.trace)), linewidth=0.8)
                along.set(ylabel="gain (dB)", ylim=(-35, 10))
                statistic.set(ylabel="autocorrelation")
        along.set(title=name.replace("_", " "), xlabel="symbol")
        statistic.set(xlabel="lag")
    rows[0, 1].legend()
    return figure
