"""How the gain changes over time, in the capture and in several draws of the model."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from channel_gan.dsp import fading_statistics
from channel_gan.dsp.correlation import autocorrelation
from channel_gan.dsp.signals import TINY, decibels, power, standardised
from channel_gan.evaluation.gaps import Check, Gap, gap_over_draws
from channel_gan.evaluation.outcome import Path

DRAWS = 8
MIN_ROWS = 400
MIN_FADES = 20
ENVELOPE_SHARES = (0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97)
PHASE_LAGS = (10, 100, 1000)
AUTOCORRELATION_TOLERANCE = 0.08
ENVELOPE_TOLERANCE = 0.05
RELATIVE_TOLERANCE = 0.2
PATH_TOLERANCE_DB = 1.0


@dataclass(frozen=True)
class FadingStatistics:
    """Of one gain. The envelope is in units of the capture's RMS gain, and fades are 10 dB deep."""

    autocorrelation: np.ndarray  # (lags, 2): the real and imaginary parts
    envelope: np.ndarray
    crossing_rate: float
    fade_duration: float
    k_factor_db: float
    phase_variances: np.ndarray
    path_powers_db: np.ndarray


@dataclass(frozen=True)
class FadingComparison:
    """`model` is the average over draws. The other fields label the entries of the statistics."""

    measured: FadingStatistics
    model: FadingStatistics
    lags: list[int]
    envelope_shares: list[float]
    phase_lags: list[int]
    paths: list[str]


def compare_fading(
    x: np.ndarray, y: np.ndarray, mean: np.ndarray, draws: Iterable[np.ndarray], paths: list[Path]
) -> tuple[FadingComparison | None, list[Check]]:
    """Compare the capture `y` with `draws` and the `mean` for the same `x`, all `(n, d)` and unbroken in time."""
    if len(x) < MIN_ROWS:
        return None, []
    sent = _carrier(x, y, mean, paths[0])
    captured_gain = fading_statistics.estimate_gain(sent, y[:, paths[0].output])
    lags = _lags(captured_gain)
    phase_lags = [lag for lag in PHASE_LAGS if lag <= len(x) // 10 and np.iscomplexobj(captured_gain)]

    def measure(received: np.ndarray) -> FadingStatistics:
        gain = fading_statistics.estimate_gain(sent, received[:, paths[0].output])
        correlation = autocorrelation(gain, range(lags[-1] + 1))[lags]
        shares = [path.power(x, received) / (power(y[:, path.output]) + TINY) for path in paths]
        return FadingStatistics(
            np.column_stack([correlation.real, correlation.imag]),
            np.quantile(np.abs(gain), ENVELOPE_SHARES) / np.sqrt(power(captured_gain) + TINY),
            *fading_statistics.fades(gain),
            fading_statistics.k_factor_db(gain),
            fading_statistics.phase_increment_variance(gain, phase_lags),
            decibels(np.maximum(shares, 1e-3)),
        )

    measured = measure(y)
    by_field: list[Any] = [np.array(values) for values in zip(*(astuple(measure(draw)) for draw in draws), strict=True)]
    average = FadingStatistics(*(values.mean(axis=0) for values in by_field))
    names = [_name(path, x, y) for path in paths]
    comparison = FadingComparison(measured, average, lags, list(ENVELOPE_SHARES), phase_lags, names)
    return comparison, _checks(comparison, FadingStatistics(*by_field), len(x))


def _checks(comparison: FadingComparison, draws: FadingStatistics, rows: int) -> list[Check]:
    """`draws` holds each statistic for every draw, along a first axis."""
    measured, model = comparison.measured, comparison.model
    gap = gap_over_draws(measured.autocorrelation, draws.autocorrelation, AUTOCORRELATION_TOLERANCE)
    lag = comparison.lags[gap.index[0]]
    finding = f"Its gain changes at the wrong speed: the autocorrelation at lag {lag} is {_both(gap, '.2f')}."
    checks = [gap.check("Fading speed", "", finding)]

    gap = gap_over_draws(measured.envelope, draws.envelope, ENVELOPE_TOLERANCE)
    share = ENVELOPE_SHARES[gap.index[0]]
    finding = f"Its gain has the wrong distribution: {share:.1%} of the time the envelope is below {_both(gap, '.2f')}."
    checks.append(gap.check("Fading depth", "", finding))

    if rows * max(measured.crossing_rate, model.crossing_rate) >= MIN_FADES:
        gap = _relative_gap(
            np.array([measured.crossing_rate, measured.fade_duration]),
            np.column_stack([draws.crossing_rate, draws.fade_duration]),
        )
        finding = (
            f"Its deep fades are wrong, and so are its error bursts: {1000 * model.crossing_rate:.2f} in 1,000 rows, "
            f"lasting {model.fade_duration:.1f} rows, against the capture's {1000 * measured.crossing_rate:.2f}, "
            f"lasting {measured.fade_duration:.1f}."
        )
        checks.append(gap.check("Fades", "", finding))

    if comparison.phase_lags:
        gap = _relative_gap(measured.phase_variances, draws.phase_variances)
        (index,) = gap.index
        finding = (
            f"Its phase wanders wrongly: the change over {comparison.phase_lags[index]:,} rows has a variance of "
            f"{measured.phase_variances[index]:.3g} rad² in the capture and "
            f"{model.phase_variances[index]:.3g} in its draws."
        )
        checks.append(gap.check("Phase wander", "", finding))

    gap = gap_over_draws(measured.path_powers_db, draws.path_powers_db, PATH_TOLERANCE_DB)
    finding = f"It gives {comparison.paths[gap.index[0]]} the wrong power: in dB, {_both(gap, '.1f')}."
    return [*checks, gap.check("Path powers", "dB", finding)]


def _carrier(x: np.ndarray, y: np.ndarray, mean: np.ndarray, strongest: Path) -> np.ndarray:
    """What the gain multiplies. Where all paths wander together, the model's mean holds more of y than any one does."""
    x, mean, through_mean = standardised(x), standardised(mean), Path(strongest.output, strongest.output, 0, False)
    return through_mean.sent(mean) if through_mean.power(mean, y) > strongest.power(x, y) else strongest.sent(x)


def _relative_gap(measured: np.ndarray, draws: np.ndarray) -> Gap:
    scale = (measured + draws.mean(axis=0)) / 2 + TINY
    return gap_over_draws(measured / scale, draws / scale, RELATIVE_TOLERANCE)


def _lags(gain: np.ndarray) -> list[int]:
    """Out to six times the lag at which the correlation halves, which is J0's third zero for Clarke's spectrum."""
    longest = len(gain) // 20
    halved = np.flatnonzero(np.abs(autocorrelation(gain, range(longest + 1))) < 0.5)
    last = min(6 * halved[0], longest) if halved.size else longest
    return np.unique(np.linspace(0, last, 60).astype(int)).tolist()


def _name(path: Path, x: np.ndarray, y: np.ndarray) -> str:
    between = f" from column {path.column} to column {path.output}" if x.shape[1] * y.shape[1] > 1 else ""
    return f"the {'conjugate ' if path.inverted else ''}path{between} at delay {path.delay}"


def _both(gap: Gap, style: str) -> str:
    return f"{gap.measured:{style}} in the capture and {gap.drawn:{style}} in its draws"
