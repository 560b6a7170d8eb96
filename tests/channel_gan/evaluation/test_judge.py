"""The discriminator against the best accuracy that theory allows."""

import numpy as np
import pytest
from scipy import stats

from channel_gan.evaluation.judge import PAST_ROWS, discriminator_accuracy
from channel_gan.evaluation.outcome import Outcome

ROWS = 10_000


def outcome(residual):
    x = np.random.default_rng(0).standard_normal((len(residual), 1))
    return Outcome(x, x, residual.reshape(len(residual), -1))


def test_it_comes_near_the_best_possible_accuracy():
    rng, variance = np.random.default_rng(1), 2
    accuracy = discriminator_accuracy(*(outcome(rng.normal(0, np.sqrt(v), ROWS)) for v in (1, variance)))
    # The best test compares the energy of the rows in view with the point where the two densities cross.
    energy = stats.chi2(PAST_ROWS + 1)
    crossing = (PAST_ROWS + 1) * np.log(variance) * variance / (variance - 1)
    best = (energy.cdf(crossing) + energy.sf(crossing / variance)) / 2
    assert accuracy.value == pytest.approx(best, abs=0.02)
    assert not accuracy.check().passed


def test_it_cannot_win_by_remembering_a_slow_trajectory():
    rng = np.random.default_rng(1)
    accuracy = discriminator_accuracy(*(outcome(np.repeat(rng.standard_normal(ROWS // 50), 50)) for _ in range(2)))
    assert accuracy.low < 0.5 < accuracy.high
    assert accuracy.check().passed


def test_it_sees_a_dependence_on_x_that_leaves_the_histogram_alone():
    rng = np.random.default_rng(1)
    side = np.sign(outcome(np.zeros(ROWS)).x[:, 0])
    measured, drawn = (outcome(sign * side * (rng.exponential(size=ROWS) - 1)) for sign in (1, -1))
    assert discriminator_accuracy(measured, drawn).low > 0.6
