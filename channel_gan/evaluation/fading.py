"""How the gain changes over time, in the capture and in many draws of the model."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from enum import StrEnum
from itertools import chain
from typing import Any

import numpy as np

from channel_gan.dsp import fading_statistics
from channel_gan.dsp.correlation import lagged_sums
from channel_gan.dsp.signals import TINY, decibels, power
from channel_gan.evaluation.checks import Check, Rule, Topic
from channel_gan.evaluation.outcome import Outcome
from channel_gan.evaluation.paths import Path, find_paths, path_powers
from channel_gan.evaluation.units import Units

MIN_FADES = 50  # Fewer are too few to count, and the envelope's quantiles say as much.
ENVELOPE_SHARES = (0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97)
PHASE_LAGS = (10, 100, 1000)
COHERENT = 0.7  # The correlation at the coherence time. An early crossing varies least between trajectories.
STEADY = 0.02  # The variance of a steady amplitude, over its power: about ±1 dB.
LOPSIDED = 3  # Scattering moves a gain as much along itself as across.
FAINT_PATH = 0.02  # Added to each share of power, so that the faintest paths count for little.
MISSING_DB = 6.0  # A path this much weaker in the draws is only what the others leak into it.
STEADY_MEAN = 0.9  # A gain that stays above this share of its RMS, at one phase, has a mean to compare.

# A ratio of 3 dB is a factor of two.
SPEED = Rule("Fading speed", Topic.VARIATION, "dB", 0.7, 3.0)
SPECTRUM = Rule("Doppler spectrum", Topic.VARIATION, "", 0.08, 0.5)
DEPTH = Rule("Fading depth", Topic.VARIATION, "", 0.05, 0.25)
FADES = Rule("Fades", Topic.VARIATION, "dB", 0.8, 6.0)
PHASE = Rule("Phase wander", Topic.VARIATION, "dB", 0.8, 6.0)  # Twice the RMS change.
PATHS = Rule("Path powers", Topic.RESPONSE, "dB", 1.0, 4.0)
TIMING = "Timing"
MEAN_GAIN = Rule("Mean gain", Topic.RESPONSE, "", 0.03, 0.5)


class Kind(StrEnum):
    FADING = "fading"
    PHASE_NOISE = "phase noise"
    GAIN_VARIATION = "gain variation"

    @classmethod
    def of(cls, gain: np.ndarray) -> Kind:
        radial = np.var(np.abs(gain))
        tangential = np.var(gain) - radial
        if radial < STEADY * power(gain) and LOPSIDED * radial < tangential:
            return cls.PHASE_NOISE
        return cls.GAIN_VARIATION if radial > LOPSIDED * tangential else cls.FADING


@dataclass(frozen=True)
class FadingStatistics:
    """Times are in samples. The envelope is one gain's, relative to its RMS, and its fades are 10 dB deep."""

    mean: np.ndarray  # The real and imaginary parts, relative to the capture's RMS gain.
    coherence_time: float
    autocorrelation: np.ndarray  # (lags, 2): the real and imaginary parts
    envelope: np.ndarray
    crossing_rate: float
    fade_duration: float
    k_factor_db: float | None
    phase_variances: np.ndarray
    path_powers_db: np.ndarray


@dataclass(frozen=True)
class FadingComparison:
    """`model` is the average over draws. The other fields label the entries of the statistics."""

    kind: Kind
    rows: int
    measured: FadingStatistics
    model: FadingStatistics
    lags: list[int]
    envelope_shares: list[float]
    phase_lags: list[int]
    paths: list[str]


def compare_fading(
    measured: Outcome, draws: Iterator[Outcome], paths: list[Path], stretches: list[slice]
) -> tuple[FadingComparison, list[Check]]:
    """Compare tracked outcomes for the same x. The gain is unbroken within each of the `stretches`."""

    def gains(outcome: Outcome) -> list[np.ndarray]:
        return [np.hstack([each[rows] for each in outcome.gains]) for rows in stretches]

    def first_gain(outcome: Outcome) -> list[np.ndarray]:
        return [outcome.gains[paths[0].output][rows, 0] for rows in stretches]

    captured = np.concatenate(first_gain(measured))
    kind, longest = Kind.of(captured), max(rows.stop - rows.start for rows in stretches) // 2
    coherence_time = _coherence_time(_autocorrelation(gains(measured), longest))
    # Eight coherence times reach J0's third zero, for Clarke's spectrum.
    lags = np.unique(np.linspace(0, min(8 * coherence_time, longest), 60).astype(int)).tolist()
    is_turning = kind == Kind.PHASE_NOISE and np.iscomplexobj(captured)
    phase_lags = [lag for lag in PHASE_LAGS if is_turning and lag <= min(longest, len(captured) // 20)]
    received = power(measured.y)[[path.output for path in paths]] + TINY

    def measure(outcome: Outcome) -> FadingStatistics:
        pieces = first_gain(outcome)
        gain, correlation = np.concatenate(pieces), _autocorrelation(gains(outcome), longest)
        mean = gain.mean() / np.sqrt(power(captured) + TINY)
        return FadingStatistics(
            np.array([mean.real, mean.imag]),
            _coherence_time(correlation),
            np.column_stack([correlation[lags].real, correlation[lags].imag]),
            np.quantile(np.abs(gain), ENVELOPE_SHARES) / np.sqrt(power(gain) + TINY),
            *fading_statistics.fades(gain),
            fading_statistics.k_factor_db(gain),
            _phase_variances(pieces, phase_lags),
            decibels(np.maximum(path_powers(outcome.x, outcome.y, paths).mean(axis=0) / received, 1e-3)),
        )

    first = next(draws)
    draws = chain([first], draws)
    by_field: list[Any] = [np.array(values) for values in zip(*(astuple(measure(draw)) for draw in draws), strict=True)]
    own, average = measure(measured), FadingStatistics(*(values.mean(axis=0) for values in by_field))
    if kind != Kind.FADING:
        own, average = (replace(each, k_factor_db=None) for each in (own, average))
    names = [_name(path, measured) for path in paths]
    comparison = FadingComparison(kind, len(captured), own, average, lags, list(ENVELOPE_SHARES), phase_lags, names)
    drawn = FadingStatistics(*by_field)
    checks = _response_checks(comparison, drawn)
    # A lag moves every path at once.
    if checks[0].failed and (lag := find_paths(first.y, measured.y)[0].delay):
        finding = f"y {'lags' if lag > 0 else 'leads'} the model by {measured.units.time(abs(lag))}. Align x and y."
        return comparison, [replace(checks[0], name=TIMING, finding=finding)]
    return comparison, checks + _variation_checks(comparison, drawn, measured.units)


def _response_checks(comparison: FadingComparison, draws: FadingStatistics) -> list[Check]:
    """`draws` holds each statistic for every draw, along a first axis."""
    measured, model = comparison.measured, comparison.model
    gap = PATHS.over_draws(*(decibels(10 ** (each.path_powers_db / 10) + FAINT_PATH) for each in (measured, draws)))
    # The strongest of the paths that the model lacks, since those beside it are only its skirts.
    is_missing = measured.path_powers_db - model.path_powers_db > MISSING_DB
    index = int(is_missing.argmax()) if is_missing[gap.index] else gap.index[0]
    captured, drawn, name = measured.path_powers_db[index], model.path_powers_db[index], comparison.paths[index]
    if is_missing[index]:
        checks = [gap.check(f"An echo, {name}, is not in the model: it is {captured:.1f} dB relative to the output.")]
    else:
        checks = [gap.check(f"It gives {name} the wrong power: in dB, {_both(captured, drawn, '.1f')}.")]
    # Tracking would hide a wrong gain or phase where the link only wanders about them.
    keeps_phase = np.sum(model.mean**2) > STEADY_MEAN * np.mean(np.sum(draws.mean**2, axis=1))
    if keeps_phase and model.envelope[ENVELOPE_SHARES.index(0.1)] > STEADY_MEAN:
        captured, drawn = measured.mean @ [1, 1j], model.mean @ [1, 1j]
        finding = (
            f"The capture differs from the model by {decibels(abs(captured / drawn) ** 2):+.2f} dB in gain and "
            f"{np.angle(captured / drawn, deg=True):+.1f}° in phase. If this is another recording of the same link, "
            "evaluate with `match_link=True`."
        )
        checks.append(MEAN_GAIN.over_draws(measured.mean, draws.mean).check(finding))
    return checks


def _variation_checks(comparison: FadingComparison, draws: FadingStatistics, units: Units) -> list[Check]:
    measured, model, checks = comparison.measured, comparison.model, []
    depth = replace(DEPTH, name="Amplitude") if comparison.kind == Kind.PHASE_NOISE else DEPTH
    if comparison.phase_lags:
        gap = PHASE.over_draws(decibels(measured.phase_variances), decibels(draws.phase_variances))
        variances = _both(measured.phase_variances[gap.index], model.phase_variances[gap.index], ".3g")
        lag = units.time(comparison.phase_lags[gap.index[0]])
        checks.append(
            gap.check(f"Its phase noise is wrong: over {lag}, the mean square change in rad² is {variances}.")
        )
    else:
        gap = SPEED.over_draws(decibels(measured.coherence_time), decibels(draws.coherence_time))
        finding = (
            f"Its Doppler spread is {10 ** (gap.size / 10):.1f} times too "
            f"{'wide' if gap.drawn < gap.measured else 'narrow'}: the gain stays coherent for "
            f"{_both(units.time(measured.coherence_time), units.time(model.coherence_time))}."
        )
        checks.append(gap.check(finding))
        gap = SPECTRUM.over_draws(measured.autocorrelation, draws.autocorrelation)
        finding = (
            f"Its Doppler spectrum is wrong: the {('real', 'imaginary')[gap.index[1]]} part of the gain's "
            f"autocorrelation at {units.time(comparison.lags[gap.index[0]])} is "
            f"{_both(gap.measured, gap.drawn, '.2f')}."
        )
        checks.append(gap.check(finding))

    gap = depth.over_draws(measured.envelope, draws.envelope)
    finding = (
        f"Its gain has the wrong distribution: {ENVELOPE_SHARES[gap.index[0]]:.1%} of the time, the envelope over its "
        f"RMS is below {_both(gap.measured, gap.drawn, '.2f')}."
    )
    checks.append(gap.check(finding))

    if comparison.rows * min(measured.crossing_rate, model.crossing_rate) >= MIN_FADES:
        gap = FADES.over_draws(
            *(decibels(np.array([each.crossing_rate, each.fade_duration])).T for each in (measured, draws))
        )
        captured, drawn = (
            f"every {units.time(1 / each.crossing_rate)} for {units.time(each.fade_duration)}"
            for each in (measured, model)
        )
        checks.append(gap.check(f"Its deep fades, and so its error bursts, are wrong: {_both(captured, drawn)}."))
    return checks


def _autocorrelation(pieces: list[np.ndarray], longest: int) -> np.ndarray:
    """Of all the gains together, about their means, from lag 0 to `longest`, with no pair of rows from two pieces."""
    sums, pairs, mean = np.zeros(longest + 1, complex), np.zeros(longest + 1), np.vstack(pieces).mean(axis=0)
    for piece in pieces:
        lags, centred = np.arange(min(longest + 1, len(piece))), piece - mean
        sums[lags] += lagged_sums(centred, centred, lags).sum(axis=1)
        pairs[lags] += len(piece) - lags
    return sums / pairs / (sums[0].real / pairs[0] + TINY)


def _coherence_time(correlation: np.ndarray) -> float:
    falling = np.minimum.accumulate(np.abs(correlation))
    return max(float(np.interp(-COHERENT, -falling, np.arange(len(falling)))), 1.0)


def _phase_variances(pieces: list[np.ndarray], lags: list[int]) -> np.ndarray:
    """The mean square change of phase, which a carrier offset adds to."""
    by_piece = [fading_statistics.phase_increments(piece, lags) for piece in pieces if lags]
    return np.array([power(np.concatenate(increments)) for increments in zip(*by_piece, strict=True)])


def _name(path: Path, outcome: Outcome) -> str:
    is_single = outcome.x.shape[1] * outcome.signal.shape[1] == 1
    between = "" if is_single else f" from column {path.column} to column {path.output}"
    return f"the {'conjugate ' if path.inverted else ''}path{between} at {outcome.units.time(path.delay)}"


def _both(measured: object, drawn: object, style: str = "") -> str:
    return f"{measured:{style}} in the capture and {drawn:{style}} in its draws"
