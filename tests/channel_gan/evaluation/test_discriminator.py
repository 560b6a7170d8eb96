"""The discriminator against the best accuracy that theory allows."""

import re

import numpy as np
import pytest
from scipy import signal, stats

from channel_gan.evaluation.discriminator import PAST_ROWS, check_discriminator, discriminator_accuracy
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


def test_it_cannot_win_by_remembering_a_slow_trajectory():
    rng = np.random.default_rng(1)
    accuracy = discriminator_accuracy(*(outcome(np.repeat(rng.standard_normal(ROWS // 50), 50)) for _ in range(2)))
    assert accuracy.low < 0.5 < accuracy.high


def test_it_sees_a_dependence_on_x_that_leaves_the_histogram_alone():
    rng = np.random.default_rng(1)
    side = np.sign(outcome(np.zeros(ROWS)).x[:, 0])
    measured, drawn = (outcome(sign * side * (rng.exponential(size=ROWS) - 1)) for sign in (1, -1))
    assert discriminator_accuracy(measured, drawn).low > 0.6


def check(measured, drawn, control):
    accuracy = discriminator_accuracy(measured, drawn)
    return check_discriminator(accuracy, measured, drawn, lambda: control)


def test_a_win_is_explained_by_the_property_and_the_inputs_that_give_the_draws_away():
    rng = np.random.default_rng(1)
    x = rng.standard_normal((ROWS, 1, 2)) @ [1, 1j]
    is_loud = np.abs(x) > np.quantile(np.abs(x), 0.75)

    def side(phase_noise):
        radial, tangential = rng.standard_normal((2, ROWS, 1))
        return Outcome(x, x, np.sign(x) * (radial + 1j * tangential * np.where(is_loud, phase_noise, 1)))

    finding = check(side(0.1), side(1), side(1)).finding
    assert "sign is the phase error, where the amplitude" in finding
    assert float(re.search(r"off by (\S+) dB", finding)[1]) == pytest.approx(20, abs=1)


def test_what_also_tells_two_draws_of_the_model_apart_is_no_alarm():
    rng = np.random.default_rng(1)
    # Each trajectory has an offset of its own.
    measured, drawn, other = (outcome(offset + rng.standard_normal(ROWS)) for offset in (0.5, 0, -0.6))
    assert not check(measured, drawn, other).failed
    assert check(measured, drawn, outcome(rng.standard_normal(ROWS))).failed


@pytest.mark.parametrize(("floor_db", "is_alarm"), [(-35, False), (-12, True)])
def test_a_floor_under_narrow_noise_is_an_alarm_only_if_a_receiver_could_notice_it(floor_db, is_alarm):
    rng = np.random.default_rng(1)

    def side(floor):
        narrow = signal.lfilter(signal.firwin(129, 0.1), 1, rng.standard_normal(ROWS))
        return outcome(narrow / narrow.std() + floor * rng.standard_normal(ROWS))

    measured, drawn = side(10 ** (floor_db / 20)), side(0)
    assert discriminator_accuracy(measured, drawn).low > 0.9
    result = check(measured, drawn, side(0))
    assert result.failed == is_alarm
    assert not is_alarm or "earlier samples do not predict" in result.finding
