"""Checks on time structure: the noise's colour, its bursts, and a gain or phase that wanders."""

import numpy as np

from channel_gan.dsp.correlation import lagged_products
from channel_gan.dsp.signals import standardised
from channel_gan.evaluation.gaps import BLOCKS, Check, Gap, gap_over_blocks
from channel_gan.evaluation.noise_checks import CORRELATION_TOLERANCE, in_column
from channel_gan.evaluation.outcome import Outcome

SHORT_LAGS = range(1, 21)
LAGS = (*SHORT_LAGS, 32, 64, 128, 256, 512, 1024)
MAX_GAIN_PAIRS = 16
WANDER_TOLERANCE = 0.08  # About the share of the residual's power that the wander makes up.
WANDER = "Gain over time"


def check_colour(measured: Outcome, drawn: Outcome) -> Check:
    gap, words = _autocorrelation_gap(measured.residual, drawn.residual)
    where = in_column(gap.index[1], measured)
    return gap.check("Noise spectrum", "", f"It misses the noise's spectrum: the residual{where} has {words}.")


def check_bursts(measured: Outcome, drawn: Outcome) -> Check:
    gap, words = _autocorrelation_gap(np.abs(measured.residual), np.abs(drawn.residual))
    return gap.check(
        "Noise bursts",
        "",
        f"It misses how large errors cluster in time: the residual's size{in_column(gap.index[1], measured)} has "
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

    gap = gap_over_blocks(
        factors(measured),
        factors(drawn),
        lambda rows: lagged_products(rows, [0, *lags]),
        WANDER_TOLERANCE,
        beyond_colour,
    )
    return gap.check(
        WANDER,
        "",
        "It misses how the gain or phase changes over time, as in fading or phase noise: the gain's error has "
        f"{_in_words(gap, lags)}.",
    )


def without_time_structure(outcome: Outcome) -> Outcome:
    """The same residuals in a random order."""
    return Outcome(outcome.x, outcome.signal, np.random.default_rng(0).permutation(outcome.residual))


def _gain_pairs(outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """Residual columns, and beside each a signal that a wandering gain could multiply: its mean, or a column of x."""
    residual = standardised(outcome.residual)
    carriers = standardised(np.hstack([outcome.signal, outcome.x]))
    outputs, inputs = residual.shape[1], outcome.x.shape[1]
    with_inputs = sorted(np.ndindex(outputs, inputs), key=lambda pair: abs(pair[0] - pair[1]))[:MAX_GAIN_PAIRS]
    pairs = [(output, output) for output in range(outputs)[:MAX_GAIN_PAIRS]]
    first, second = np.transpose(pairs + [(output, outputs + column) for output, column in with_inputs])
    return residual[:, first], carriers[:, second]


def _autocorrelation_gap(measured: np.ndarray, drawn: np.ndarray) -> tuple[Gap, str]:
    lags = _lags(len(measured))
    gap = gap_over_blocks(
        standardised(measured), standardised(drawn), lambda rows: lagged_products(rows, lags), CORRELATION_TOLERANCE
    )
    return gap, _in_words(gap, lags)


def _lags(rows: int) -> list[int]:
    return [lag for lag in LAGS if lag <= max(rows // BLOCKS // 4, 1)]


def _in_words(gap: Gap, lags: list[int]) -> str:
    words = f"an autocorrelation at lag {lags[gap.index[0]]} of {gap.measured:.2f} in the capture and {gap.drawn:.2f}"
    differs_in_phase = gap.size > 1.5 * abs(gap.measured - gap.drawn)
    return f"{words} in its draws" + (", at a different phase" if differs_in_phase else "")
