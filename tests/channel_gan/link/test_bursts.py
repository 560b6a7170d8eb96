"""Noise whose level comes in bursts."""

import numpy as np
import pytest
from scipy import stats

from channel_gan.dsp.correlation import autocorrelation
from channel_gan.dsp.markov import log_likelihoods
from channel_gan.link.parts.noise.bursts import Bursts


@pytest.mark.parametrize("rows", [1, 2, 16, 17, 1000])
def test_pairs_of_rows_give_what_one_pass_row_by_row_gives(rows):
    rng = np.random.default_rng(rows)
    log_densities, shares, renewal = -rng.exponential(30, (rows, 3)), rng.dirichlet([1, 1, 1]), rng.random()
    belief, expected = shares, []
    for density in np.exp(log_densities):
        expected.append(np.log(belief @ density))
        belief = (1 - renewal) * belief * density / (belief @ density) + renewal * shares
    np.testing.assert_allclose(log_likelihoods(log_densities, shares, renewal), expected)


def test_levels_are_a_stationary_markov_chain_from_the_first_row():
    noise = np.random.default_rng(0).standard_normal((20_000, 100, 1), np.float32)
    levels = Bursts([1.0, 2.0, 4.0], [0.5, 0.3, 0.2], 0.2).draw_levels(noise).numpy()[..., 0]
    # The sampling error of each figure is under 0.007.
    for row in (0, 1, 99):
        np.testing.assert_allclose([np.mean(levels[:, row] == each) for each in (1, 2, 4)], [0.5, 0.3, 0.2], atol=0.015)
    np.testing.assert_allclose(np.corrcoef(levels[:, 70:80].T)[0], 0.8 ** np.arange(10), atol=0.025)


def test_a_fitted_model_has_the_bursts_and_the_likelihood_of_the_link(flow_burst_model, bursty_link):
    x = np.ones(200_000)
    measured, drawn = bursty_link(x, np.random.default_rng(9)) - x, flow_burst_model.sample(x, seed=0) - x
    for lag in (1, 10, 30):
        true, learned = (np.corrcoef(np.abs(each[lag:]), np.abs(each[:-lag]))[0, 1] for each in (measured, drawn))
        assert learned == pytest.approx(true, abs=0.05)
    truth = log_likelihoods(stats.norm.logpdf(measured[:, None], 0, [0.05, 0.5]), np.array([0.9, 0.1]), 1 / 18)
    # Independent rows with the right distribution lose 0.17 nats.
    assert flow_burst_model.log_prob(x, x + measured).mean() == pytest.approx(truth.mean(), abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_lone_impulses_and_noise_that_follows_x_are_no_bursts(seed, quick_fit):
    rng = np.random.default_rng(seed)
    snr, white = np.repeat(rng.uniform(0, 20, 100), 200), rng.normal(size=20_000)
    impulses, swept = white * np.where(rng.random(white.shape) < 0.05, 10, 1), white * 10 ** (-snr / 20)
    assert "noise_bursts" not in quick_fit(snr, impulses).parts + quick_fit(snr, swept).parts
    assert "noise_bursts" in quick_fit(rng.permutation(snr), swept).parts


@pytest.mark.parametrize("period", [40.0, 417.3])
def test_periodic_noise_is_drawn_with_its_period(period, quick_fit):
    rng, time = np.random.default_rng(0), np.arange(40_000)
    x, level = rng.normal(size=len(time)), 0.02 * (1 + 5 * np.sin(np.pi * time / period + 1) ** 12)
    y = x + level * rng.normal(size=len(x))
    model = quick_fit(x, y)
    measured, drawn = (np.abs(each - x) for each in (y, model.sample(x, seed=1)))
    lags = np.round(period * np.array([0.25, 0.5, 1, 20, 20.5])).astype(int)
    # Bursts would leave no correlation after twenty periods, where this has 0.5.
    np.testing.assert_allclose(autocorrelation(drawn, lags), autocorrelation(measured, lags), atol=0.04)
    assert model.log_prob(x, y).mean() == pytest.approx(stats.norm.logpdf(y, x, level).mean(), abs=0.02)
