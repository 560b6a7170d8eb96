"""Figures of merit against signals whose answers are known."""

import numpy as np
import pytest

from channel_gan.dsp.spectra import occupied_band
from channel_gan.evaluation.signal_quality import ChannelPlan, aclr_db, evm_percent, nmse_db, unequalised_evm_db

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
def test_aclr_is_given_for_each_side(centre):
    x = noise_between(centre - 0.1, centre + 0.1, 1, 0)
    y = x + noise_between(centre + 0.1, 0.5, 1e-3, 1) + noise_between(-0.5, centre - 0.1, 1e-4, 2)
    band = occupied_band(x)
    assert (band.low, band.high) == pytest.approx((centre - 0.1, centre + 0.1), abs=0.005)
    assert aclr_db(y, ChannelPlan.around(band)) == pytest.approx([40, 30], abs=0.3)


def test_a_signal_at_one_sample_a_symbol_has_no_adjacent_channel():
    assert occupied_band(noise_between(-0.5, 0.5, 1, 0)) is None


def test_evm_counts_an_image_but_not_a_carrier_leak_or_error_outside_the_channel():
    x, outside = noise_between(-0.1, 0.1, 1, 0), noise_between(0.12, 0.5, 0.1, 1)
    y = x + 0.03 * x.conj() + outside + 0.5
    assert evm_percent(x, y, ChannelPlan(20e6, sample_rate=100e6)) == pytest.approx(3, rel=0.1)
    assert evm_percent(x, y) > 40


def test_aclr_follows_the_plan_s_carriers_and_spacing_as_far_as_nyquist():
    carriers = noise_between(-0.1, 0, 1, 0) + noise_between(0, 0.1, 2, 1)
    y = carriers + noise_between(0.1, 0.2, 2e-2, 2) + noise_between(0.2, 0.5, 2e-4, 3)
    assert aclr_db(y, ChannelPlan(0.2, carriers=2))[1] == pytest.approx(20, abs=1)
    assert aclr_db(y, ChannelPlan(0.2, carriers=2, spacing=0.45))[1] == pytest.approx(40, abs=0.4)
    assert np.isnan(aclr_db(y, ChannelPlan(0.2, spacing=0.7))).all()


def test_the_jumps_between_separate_segments_are_no_leakage():
    y = np.vstack([noise_between(-0.09, 0.09, 1, seed) for seed in range(3)])
    assert aclr_db(y, ChannelPlan(0.2), segment=ROWS).min() > 100 > aclr_db(y, ChannelPlan(0.2)).max()


def test_unequalised_evm_counts_a_wrong_gain():
    x = noise_between(-0.1, 0.1, 1, 0)[:, 0]
    assert unequalised_evm_db(1.1 * x, x, ChannelPlan(0.2, carriers=5), 3000) == pytest.approx(-20)


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ({"bandwidth": 20e6}, "sample_rate"),
        ({"bandwidth": 0.2, "spacing": 0.1}, "overlaps"),
        ({"bandwidth": 0.2, "carriers": 0}, "carriers"),
    ],
)
def test_an_impossible_plan_is_refused(plan, words):
    with pytest.raises(ValueError, match=words):
        ChannelPlan(**plan)


def test_the_amplifier_has_the_aclr_that_opendpd_publishes(shared):
    y = np.loadtxt(shared / "captures/opendpd/APA_200MHz/test_output.csv", delimiter=",", skiprows=1) @ [1, 1j]
    plan = ChannelPlan(200e6, carriers=5, sample_rate=983.04e6)
    assert -aclr_db(y, plan, segment=19_662).mean() == pytest.approx(-27.7, abs=0.1)
