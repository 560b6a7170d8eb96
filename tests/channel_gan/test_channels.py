"""Each analytic channel against theory."""

import numpy as np
import pytest
from keras import ops
from scipy import special, stats

from channel_gan import channels
from channel_gan.dsp import fading_statistics
from channel_gan.dsp.correlation import autocorrelation
from channel_gan.dsp.distances import CellDistance, conditional_w1, ks_distance, sliced_w1

N = 200_000
# The KS distance that a right sample of N passes once in a thousand times.
KS_LIMIT = 1.95 / N**0.5


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("symbol", [-1.0, 1.0])
@pytest.mark.parametrize(
    "channel",
    [channels.Awgn(), channels.ChiSquared(3), channels.UniformFading(), channels.TwoMode(), channels.Laplace()],
)
def test_scalar_draws_follow_their_cdf(channel, symbol, rng):
    assert ks_distance(channel(np.full(N, symbol), rng), lambda y: channel.cdf(y, symbol)) < KS_LIMIT


def test_a_gaussian_with_the_right_moments_is_not_fading(rng):
    assert ks_distance(rng.normal(0.5, 12**-0.5, N), lambda y: channels.UniformFading().cdf(y, 1.0)) > 0.05


def test_rayleigh_gain_has_unit_power(rng):
    gain = channels.Rayleigh(deviation=0)(np.ones(N), rng)
    assert ks_distance(gain, stats.rayleigh(scale=0.5**0.5).cdf) < KS_LIMIT


def test_sspa_has_gain_five_and_saturates_at_one_and_a_half(rng):
    y = channels.Sspa(deviation=0)(np.array([1e-3j, 0.3, -100]), rng)
    np.testing.assert_allclose(y, [5e-3j, 1.5 / 2 ** (1 / 6), -1.5], rtol=1e-6)


def test_block_fading_spreads_an_impulse_cyclically(rng):
    y = channels.BlockFading(deviation=0)(np.tile([0, 1 + 0j, 0, 0], (N, 1)), rng)
    np.testing.assert_allclose(np.mean(np.abs(y) ** 2, axis=0), [0.08, 0.72, 0.2, 0], rtol=5 / N**0.5)


def test_phase_noise_widens_a_point_along_its_circle(rng):
    link = channels.NonlinearLink()
    y = link(np.full(N, 1.3 + 0j), rng)
    turned = y * np.exp(-1j * np.angle(y.mean()))
    assert turned.imag.var() - turned.real.var() == pytest.approx((abs(y.mean()) * link.phase_deviation) ** 2, rel=0.05)


@pytest.mark.parametrize("channel", [*(pair[0] for pair in channels.PUBLISHED.values()), channels.NonlinearLink()])
def test_numpy_and_keras_give_the_same_output(channel, rng):
    x, noise = (rng.standard_normal((50, width), np.float32) for width in (8, channel.noise_width(8)))
    tensor = channel.apply(ops.convert_to_tensor(x), ops.convert_to_tensor(noise), ops)
    np.testing.assert_allclose(tensor, channel.apply(x, noise, np), atol=1e-5)


def test_doppler_fading_follows_clarke(rng):
    x, doppler, level = np.ones(1_000_000, complex), 0.01, 0.1**0.5
    gain = fading_statistics.estimate_gain(x, channels.DopplerFading(doppler, snr_db=40)(x, rng))
    # There are about 20,000 independent fades, so each statistic is good to a percent or two.
    expected = special.j0(2 * np.pi * doppler * np.arange(151))
    np.testing.assert_allclose(autocorrelation(gain, range(150 + 1)), expected, atol=0.03)
    rate = (2 * np.pi) ** 0.5 * doppler * level * np.exp(-(level**2))
    assert fading_statistics.fades(gain) == pytest.approx((rate, (1 - np.exp(-(level**2))) / rate), rel=0.05)


def test_rician_k_and_tap_powers(rng):
    x = channels.draw_symbols(channels.square_qam(4), N, rng)
    assert fading_statistics.k_factor_db(channels.DopplerFading(snr_db=60, k_db=5)(x, rng) / x) == pytest.approx(
        5, abs=0.3
    )
    impulses = np.tile([1 + 0j, 0, 0, 0], N // 4)
    y = channels.DopplerFading(0.05, 60, powers=(0.6, 0.3, 0.1))(impulses, rng).reshape(-1, 4)
    np.testing.assert_allclose(np.mean(np.abs(y) ** 2, axis=0), [0.6, 0.3, 0.1, 0], rtol=0.05, atol=1e-4)


def test_wiener_phase_variance_grows_with_the_lag(rng):
    gain = channels.PhaseNoise(0.01, snr_db=80)(np.ones(N, complex), rng)
    np.testing.assert_allclose(fading_statistics.phase_increment_variance(gain, [1, 100]), [1e-4, 1e-2], rtol=0.1)


def test_quasi_static_and_log_normal_gains(rng):
    blocks = channels.QuasiStaticFading(10, snr_db=np.inf)(np.ones(N, complex), rng).reshape(-1, 10)
    assert np.ptp(np.abs(blocks), axis=1).max() == 0 and blocks[:, 0].var() == pytest.approx(1, rel=0.05)
    gain = channels.LogNormalFading(4, doppler=0.1, snr_db=np.inf)(np.ones(N, complex), rng)
    assert np.std(20 * np.log10(gain.real)) == pytest.approx(4, rel=0.03)


def test_software_radios_give_only_leaks_and_a_spur_when_nothing_is_sent(rng):
    radios = channels.SoftwareRadios()
    spectrum = np.abs(np.fft.fft(radios(np.zeros(1000, complex), rng))) / 1000
    assert spectrum[207] == pytest.approx(radios.spur, rel=0.1) and np.delete(spectrum, 207)[20:-20].max() < 0.003


def test_conditional_distances_see_what_the_marginal_one_misses(rng):
    def truth(x):
        return x + 0.5 * rng.normal(size=x.shape)

    def blind(x):
        return truth(rng.normal(size=x.shape))

    x = rng.normal(size=(20_000, 2))
    assert sliced_w1(truth(x), blind(x), rng, 8) < 0.03
    assert conditional_w1(truth, truth, x[:2], rng, 2000) < 0.04 < 0.3 < conditional_w1(truth, blind, x[:2], rng, 2000)
    cells = CellDistance(x, truth(x), rng)
    assert cells.to(truth(x)) < 0.04 < 0.3 < cells.to(blind(x))
