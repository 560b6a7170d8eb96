import numpy as np
import pytest

from channel_gan.dataset.capture import Capture
from channel_gan.evaluation.baseline import MAX_ROWS, fit_baseline
from channel_gan.evaluation.signal_quality import nmse_db


def signal(rows, seed):
    return np.random.default_rng(seed).standard_normal((rows, 1, 2)) @ [1, 1j] / 4


def amplifier(x):
    late = np.roll(x, 1)
    return x - 0.2 * late * np.abs(late) ** 2 + 0.1j * np.roll(x, -2).conj() + 0.3


def test_it_recovers_a_memory_polynomial_with_conjugate_and_dc_terms_over_any_length():
    x, fresh = signal(4000, 0), np.clip(signal(MAX_ROWS + 500, 1).view(float), -0.5, 0.5).view(complex)
    baseline = fit_baseline(Capture(x, amplifier(x) + 1e-4 * signal(4000, 2)))
    assert baseline.memory >= 2
    assert nmse_db(amplifier(fresh)[2:-2], baseline.mean(fresh)[2:-2]) < -90


def test_it_finds_no_memory_where_there_is_none_and_draws_the_noise_s_covariance():
    rng = np.random.default_rng(0)
    x, covariance = rng.standard_normal((5000, 1)), [[1, 0.6], [0.6, 2]]
    baseline = fit_baseline(Capture(x, x + rng.multivariate_normal([0, 0], covariance, 5000)))
    assert baseline.memory == 0
    assert np.cov(baseline.draw_noise(20_000, rng).T) == pytest.approx(np.array(covariance), abs=0.12)
