"""Spurs and interfering carriers, and the lines that only look like them."""

import numpy as np
import pytest
from scipy import signal

from channel_gan.channels.time_varying import jakes_gain

ROWS = 40_000
TIME = np.arange(ROWS)


def gaussian(rows, rng):
    return rng.normal(size=(rows, 2)) @ [1, 1j] / np.sqrt(2)


@pytest.fixture
def find(quick_fit, part_of):
    """The spurs' frequencies, and the deviation of the noise that is left."""

    def find(x, y, breaks=()):
        model = quick_fit(x, y, breaks=breaks, forbid=["noise_colour", "noise_bursts", "wiener_hammerstein"])
        noise = np.linalg.norm(part_of(model, "covariance").root.numpy() * np.c_[list(model.y_layout.scale)])
        return sorted(part_of(model, "spurs").frequencies.numpy()) if "spurs" in model.parts else [], noise

    return find


@pytest.mark.parametrize("seed", range(4))
def test_tones_of_any_frequency_and_strength_are_taken_out(seed, find):
    rng = np.random.default_rng(seed)
    frequencies = rng.uniform(0.01, 0.49, 3) * rng.choice([-1, 1], 3)
    x = gaussian(ROWS, rng)
    y = x + 0.05 * gaussian(ROWS, rng) + np.exp(2j * np.pi * np.outer(TIME, frequencies)) @ [2, 0.1j, 0.02]
    found, noise = find(x, y)
    assert found == pytest.approx(sorted(np.abs(frequencies)), abs=1e-5) and noise == pytest.approx(0.05, rel=0.03)


def test_a_real_tone_whose_phase_wanders_and_restarts_at_a_break_is_taken_out(find):
    rng = np.random.default_rng(0)
    x, phase = rng.normal(size=ROWS), np.cumsum(0.002 * rng.normal(size=ROWS)) + 2 * (TIME >= 25_123)
    found, noise = find(x, x + 0.05 * rng.normal(size=ROWS) + 0.3 * np.cos(0.2 * TIME + phase), [25_123])
    assert len(found) == 1 and noise == pytest.approx(0.05, rel=0.03)


@pytest.mark.parametrize(
    ("period", "channel"),
    [
        (ROWS, lambda x, rng: x),
        (ROWS, lambda x, rng: x + signal.lfilter([0.01], [1, -0.999 * np.exp(0.5j)], gaussian(ROWS, rng))),
        (ROWS, lambda x, rng: x + 0.01 * np.cumsum(gaussian(ROWS, rng))),
        (500, lambda x, rng: x / (1 + np.abs(x) ** 2)),
        (200, lambda x, rng: x * jakes_gain(ROWS, 0.003, rng)),
        (200, lambda x, rng: x * np.exp(0.01j * TIME)),
    ],
    ids=["white", "narrow-band", "drifting offset", "distorted loop", "fading loop", "turning loop"],
)
def test_what_is_no_tone_is_not_taken_for_one(period, channel, find):
    rng = np.random.default_rng(1)
    x = np.resize(gaussian(period, rng), ROWS)
    assert find(x, channel(x, rng) + 0.05 * gaussian(ROWS, rng))[0] == []


def test_a_tone_is_found_beside_fading(find):
    rng = np.random.default_rng(0)
    x = gaussian(ROWS, rng)
    y = x * jakes_gain(ROWS, 0.003, rng) + 0.05 * gaussian(ROWS, rng) + 0.2 * np.exp(0.7j * TIME)
    assert find(x, y)[0] == pytest.approx([0.7 / (2 * np.pi)], abs=1e-5)


def test_a_strong_tone_in_the_band_of_x_is_not_taken_for_a_long_filter(quick_fit):
    rng = np.random.default_rng(3)
    x = signal.lfilter(signal.firwin(65, 0.2), 2**-1, gaussian(20_000, rng))
    model = quick_fit(x, x + 0.01 * gaussian(len(x), rng) + 5 * np.exp(0.3j * TIME[: len(x)]))
    assert model.memory == 0 and np.std(model.mean(x) - x) < 0.005


@pytest.mark.parametrize("seed", range(4))
def test_a_tone_is_found_when_the_columns_of_x_depend_on_each_other(seed, find):
    rng = np.random.default_rng(seed)
    one_hot = np.eye(4)[rng.integers(4, size=5000)]
    y = one_hot @ [-3, -1, 1, 3] + 0.1 * rng.normal(size=5000) + np.cos(0.7 * TIME[:5000])
    assert find(one_hot, y)[0] == pytest.approx([0.7 / (2 * np.pi)], abs=1e-5)


def test_a_model_draws_its_tone_at_a_new_phase_and_keeps_its_density(quick_fit):
    rng = np.random.default_rng(2)
    x = gaussian(2 * ROWS, rng)
    wave = np.exp(-0.7j * np.arange(2 * ROWS))
    y = x + 0.05 * gaussian(2 * ROWS, rng) + 0.3 * wave
    model = quick_fit(x[:ROWS], y[:ROWS])
    assert not model.time_varying
    tones = [np.mean((model.sample(x[:ROWS], seed=seed) - x[:ROWS]) * wave[:ROWS].conj()) for seed in range(40)]
    np.testing.assert_allclose(np.abs(tones), 0.3, rtol=0.02)
    assert abs(np.mean(tones)) < 0.15  # Three standard errors.
    # The entropy of the Gaussian noise alone. With the tone left in it, this would be 3.6 lower.
    assert model.log_prob(x[ROWS:], y[ROWS:]).mean() == pytest.approx(-np.log(np.pi * np.e * 0.05**2), abs=0.03)
    assert np.isfinite(model.log_prob(x[:1], y[:1])).all()
