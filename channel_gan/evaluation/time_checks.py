"""Checks on time structure: the noise's colour, its bursts, and a gain or phase that wanders."""

from dataclasses import replace

import numpy as np

from channel_gan.dsp.correlation import lagged_products
from channel_gan.dsp.signals import standardised
from channel_gan.evaluation.checks import BLOCKS, Check, Gap, Rule, Topic
from channel_gan.evaluation.outcome import Outcome
from channel_gan.evaluation.units import Units

SHORT_LAGS = range(1, 21)
LAGS = (*SHORT_LAGS, 32, 64, 128, 256, 512, 1024)
MAX_GAIN_PAIRS = 16

COLOUR = Rule("Noise spectrum", Topic.NOISE, "", 0.05, 0.4)
BURSTS = Rule("Noise bursts", Topic.NOISE, "", 0.05, 0.4)
# The gap is about the share of the residual's power that the wander makes up.
WANDER = Rule("Gain over time", Topic.VARIATION, "", 0.08, 0.5)


def check_colour(measured: Outcome, drawn: Outcome) -> Check:
    gap, words = _autocorrelation_gap(COLOUR, measured.residual, drawn.residual, measured.units)
    where = measured.in_column(gap.index[1])
    return gap.check(f"It misses the noise's spectrum: the residual{where} has {words}.")


def check_bursts(measured: Outcome, drawn: Outcome) -> Check:
    gap, words = _autocorrelation_gap(BURSTS, np.abs(measured.residual), np.abs(drawn.residual), measured.units)
    return gap.check(
        f"It misses how large errors cluster in time: the residual's size{measured.in_column(gap.index[1])} has "
        f"{words}. Error bursts, and so the performance of codes and interleavers, will be wrong.",
    )


def check_wander(measured: Outcome, drawn: Outcome) -> Check:
    """Fading and phase noise leave a white residual when x is white; they show in residual × conj(x)."""
    lags = _lags(len(measured.x))

    def factors(outcome: Outcome) -> np.ndarray:
        residual, carriers = _gain_pairs(outcome)
        return np.hstack([residual * carriers.conj(), residual, carriers])

    def beyond_colour(products: np.ndarray) -> np.ndarray:
        # Coloured noise on an oversampled signal is correlated too, by the product of the two autocorrelations.
        gain, residual, carriers = np.hsplit(products[1:] / (products[0].real + 1e-12), 3)
        return gain - residual * carriers.conj()

    gap = WANDER.over_blocks(
        factors(measured), factors(drawn), lambda rows: lagged_products(rows, [0, *lags]), beyond_colour
    )
    return gap.check(
        "It misses how the gain or phase changes over time: the gain's error has "
        f"{_in_words(gap, lags, measured.units)}.",
    )


def without_time_structure(outcome: Outcome) -> Outcome:
    """The same residuals in a random order."""
    return replace(outcome, residual=np.random.default_rng(0).permutation(outcome.residual))


def _gain_pairs(outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """Residual columns, and beside each a signal that a wandering gain could multiply: its mean, or a column of x."""
    residual = standardised(outcome.residual)
    carriers = standardised(np.hstack([outcome.signal, outcome.x]))
    outputs, inputs = residual.shape[1], outcome.x.shape[1]
    with_inputs = sorted(np.ndindex(outputs, inputs), key=lambda pair: abs(pair[0] - pair[1]))[:MAX_GAIN_PAIRS]
    pairs = [(output, output) for output in range(outputs)[:MAX_GAIN_PAIRS]]
    first, second = np.transpose(pairs + [(output, outputs + column) for output, column in with_inputs])
    return residual[:, first], carriers[:, second]


def _autocorrelation_gap(rule: Rule, measured: np.ndarray, drawn: np.ndarray, units: Units) -> tuple[Gap, str]:
    lags = _lags(len(measured))
    gap = rule.over_blocks(standardised(measured), standardised(drawn), lambda rows: lagged_products(rows, lags))
    return gap, _in_words(gap, lags, units)


def _lags(rows: int) -> list[int]:
    return [lag for lag in LAGS if lag <= max(rows // BLOCKS // 4, 1)]


def _in_words(gap: Gap, lags: list[int], units: Units) -> str:
    lag = units.time(lags[gap.index[0]])
    words = f"an autocorrelation at {lag} of {gap.measured:.2f} in the capture and {gap.drawn:.2f}"
    differs_in_phase = gap.size > 1.5 * abs(gap.measured - gap.drawn)
    return f"{words} in its draws" + (", at a different phase" if differs_in_phase else "")
