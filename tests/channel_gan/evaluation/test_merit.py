"""Figures of merit against signals whose answers are known."""

import numpy as np
import pytest

from channel_gan.dsp.spectra import occupied_band
from channel_gan.evaluation.merit import aclr_db, evm_percent, nmse_db

ROWS = 1 << 15


def noise_between(low, high, density, seed):
    frequencies = np.fft.fftfreq(ROWS)
    white = np.random.default_rng(seed).standard_normal((ROWS, 2)) @ [1, 1j] / np.sqrt(2)
    return np.fft.ifft(np.fft.fft(white) * np.sqrt(density) * ((frequencies >= low) & (frequencies < high)))[:, None]


def test_nmse_is_error_power_over_received_power():
    y = noise_between(-0.5, 0.5, 1, 0)
    assert nmse_db(y, 0.9 * y) == pytest.approx(-20)


def test_evm_counts_noise_but_not_gain_delay_or_an_inverted_spectrum():
    x, error = noise_between(-0.5, 0.5, 1, 0), noise_between(-0.5, 0.5, 0.01, 1)
    assert evm_percent(x, 3j * (np.roll(x, 2).conj() + error)) == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize("centre", [0, 0.1])
def test_aclr_is_that_of_the_worse_side(centre):
    x = noise_between(centre - 0.1, centre + 0.1, 1, 0)
    y = x + noise_between(centre + 0.1, 0.5, 1e-3, 1) + noise_between(-0.5, centre - 0.1, 1e-4, 2)
    band = occupied_band(x)
    assert (band.low, band.high) == pytest.approx((centre - 0.1, centre + 0.1), abs=0.005)
    assert aclr_db(band, y) == pytest.approx(30, abs=0.3)


def test_a_signal_at_one_sample_a_symbol_has_no_adjacent_channel():
    assert occupied_band(noise_between(-0.5, 0.5, 1, 0)) is None
