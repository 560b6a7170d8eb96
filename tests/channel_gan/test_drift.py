"""Hidden states: each kind is found, taken out of the noise, and drawn with its own statistics."""

import numpy as np
import pytest

import channel_gan
from channel_gan import channels
from channel_gan.channels.time_varying import jakes_gain
from channel_gan.dataset.pairs import Pairs
from channel_gan.dsp import fading_statistics
from channel_gan.dsp.correlation import autocorrelation
from channel_gan.layers.oscillators import SEED_WIDTH
from channel_gan.learning.drift import find_drift
from channel_gan.learning.sinusoids import wander_lines

NOISE = 0.03


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def x(rng):
    return channels.draw_symbols(channels.square_qam(16), 60_000, rng)


def gaussian(rows, rng):
    return rng.normal(size=(rows, 2)) @ [1, 1j] / np.sqrt(2)


def wiener_phase(rows, rng, step=0.003):
    return np.exp(1j * np.cumsum(step * rng.normal(size=rows)))


def learn(x, y, rng):
    """The layers, and the deviation of what a line in x leaves of y once they are taken out."""
    pairs = Pairs.prepare(x, y)
    design = np.column_stack([pairs.x, np.ones(len(x))])

    def line(y):
        return (design @ np.linalg.lstsq(design, y)[0]).astype(np.float32)

    drift, receiver, rest = find_drift(pairs, line(pairs.y), rng).improve(line(pairs.y))
    return drift, receiver, np.sqrt(np.var((rest.y - line(rest.y)) * pairs.y_layout.scale, axis=0).sum())


def drawn_gain(drift, rng, rows=400_000):
    one = np.tile(np.float32([1, 0]), (1, rows + 2 * drift.reach, 1))
    static = one[:, :rows] * (not drift.paths)
    state = drift.start(rng.standard_normal((1, SEED_WIDTH), np.float32))
    return np.array(drift(one, static, 0 * static, state))[0] @ [1, 1j]


def step_variance(drift, lag):
    frequencies, amplitudes = drift.frequencies.numpy()[-2], drift.amplitudes.numpy()[-2]
    return np.sum(amplitudes**2 * (1 - np.cos(2 * np.pi * frequencies * lag)))


def test_doppler_fading_keeps_its_time_structure(rng):
    x, channel = channels.draw_symbols(channels.square_qam(4), 100_000, rng), channels.DopplerFading(0.01)
    y = channel(x, rng)
    model = channel_gan.fit(x, y, epochs=1)
    drawn = model.sample(x, seed=3)
    measured, learned = (fading_statistics.estimate_gain(x, each) for each in (y, drawn))
    np.testing.assert_allclose(*(autocorrelation(gain, range(140 + 1)) for gain in (learned, measured)), atol=0.08)
    assert fading_statistics.fades(learned) == pytest.approx(fading_statistics.fades(measured), rel=0.2)
    noise = np.random.default_rng(3).standard_normal((len(x), model.noise_width), np.float32)
    np.testing.assert_allclose(drawn, np.array(model.generate(model.x_layout.to_real(x), noise)) @ [1, 1j], atol=2e-3)
    with pytest.raises(ValueError, match="hidden"):
        model.log_prob(x, y)


@pytest.mark.parametrize(("compression", "inverted"), [(0.0, False), (0.5, False), (0.5, True)])
def test_distortion_ahead_of_fading_is_not_left_in_the_noise(compression, inverted, rng):
    x, noise = rng.normal(size=(2, 30_000, 2)) @ [1, 1j] / np.sqrt(2)
    sent = x / np.sqrt(1 + compression * np.abs(x) ** 2) * np.exp(0.3j * compression * np.abs(x))
    pairs = Pairs.prepare(x, jakes_gain(len(x), 0.002, rng) * (sent.conj() if inverted else sent) + 0.02 * noise)
    drift, _, steady = find_drift(pairs, 0 * pairs.y, rng).improve(0 * pairs.y)
    assert bool(drift.transmitter) == bool(compression)
    # Linear paths alone leave 0.1.
    assert np.std(pairs.y_layout.restore(steady.y) @ [1, 1j]) == pytest.approx(0.02, rel=0.2)
    if compression:
        learned = (pairs.x + drift.transmitter(pairs.x[None])[0].numpy()) @ [1, 1j]
        assert np.std(learned * np.vdot(learned, sent) / np.vdot(learned, learned) - sent) < 0.01


def test_phase_noise_is_found_as_a_common_phase(rng):
    x = channels.draw_symbols(channels.square_qam(16), 100_000, rng)
    pairs = Pairs.prepare(x, channels.PhaseNoise(0.02)(x, rng))
    drift, _, steady = find_drift(pairs, 0 * pairs.y, rng).improve(0 * pairs.y)
    assert (drift.paths, drift.common) == (0, True)
    assert step_variance(drift, 200) == pytest.approx(200 * 0.02**2, rel=0.2)
    assert np.linalg.lstsq(pairs.x, steady.y)[1].mean() / len(x) == pytest.approx(0.01, rel=0.1)


def test_phase_noise_is_followed_on_real_i_and_q_columns_and_across_pauses(x, rng):
    x = x * (np.arange(len(x)) % 2000 < 800)
    y = x * wiener_phase(len(x), rng, 0.01) * np.exp(0.005j * np.arange(len(x))) + NOISE * gaussian(len(x), rng)
    drift, _, noise = learn(*(np.column_stack([each.real, each.imag]) for each in (x, y)), rng)
    assert (drift.paths, drift.is_complex) == (0, True) and noise == pytest.approx(NOISE, rel=0.15)
    # Straight lines across the pauses would leave 0.4 of this, and would lose the carrier's turns in them.
    assert step_variance(drift, 100) == pytest.approx(100 * 0.01**2, rel=0.25)
    assert 2 * np.pi * drift.frequencies.numpy()[-1, 0] == pytest.approx(0.005, rel=0.1)


def test_noise_on_a_steady_series_is_not_taken_for_a_slow_wander(rng):
    series = 0.01 * rng.normal(size=20_000)
    series[[0, -1]] = -0.05, 0.05
    assert not wander_lines(series, lambda frequencies: np.full_like(frequencies, 0.01**2))[1].any()


@pytest.mark.parametrize("gain", [lambda rows, rng: wiener_phase(rows, rng) * np.exp(2e-4j * np.arange(rows)), None])
def test_a_receivers_imbalance_and_offset_stay_put_while_the_signal_turns(gain, x, rng):
    turned = x * (gain(len(x), rng) if gain else jakes_gain(len(x), 0.002, rng)) + NOISE * gaussian(len(x), rng)
    _, receiver, noise = learn(x, turned + (0.06 + 0.04j) * turned.conj() + 0.1, rng)
    np.testing.assert_allclose(receiver.kernel, [[1.06, 0.04], [0.04, 0.94]], atol=0.005)
    # The image alone would leave 0.07.
    assert noise == pytest.approx(NOISE, rel=0.1)


def test_a_transmitters_imbalance_and_leak_fade_with_the_signal(x, rng):
    y = (x + 0.08j * x.conj() + 0.1) * jakes_gain(len(x), 0.002, rng) + NOISE * gaussian(len(x), rng)
    drift, _, noise = learn(x, y, rng)
    assert drift.modulator and noise == pytest.approx(NOISE, rel=0.1)


def test_an_amplifier_with_multipath_under_phase_noise_is_learned_down_to_the_noise(rng):
    x = gaussian(40_000, rng)
    steady = np.convolve(x / np.sqrt(1 + 0.3 * np.abs(x) ** 2), [1, 0, 0.5j])[: len(x)]
    model = channel_gan.fit(x, steady * wiener_phase(len(x), rng, 0.002) + 0.01 * gaussian(len(x), rng), epochs=1)
    # The phase does not show in the amplitude, where the noise has a deviation of 0.007.
    assert np.std(np.abs(model.sample(x, seed=0)) - np.abs(steady)) < 0.011
    still = model.at_rest()
    assert model.time_varying and not still.time_varying and still.at_rest() is still
    mean = still.mean(x)
    assert np.std(mean * np.sign(np.vdot(mean, steady)) - steady) < 0.005
    assert np.std(still.sample(x, seed=0) - mean) == pytest.approx(0.01, rel=0.2)


def test_compression_of_an_oversampled_signal_is_not_taken_for_a_wandering_gain(rng):
    x = np.convolve(gaussian(40_000, rng), np.full(4, 0.5), "same")
    y = x / np.sqrt(1 + 0.4 * np.abs(x) ** 2) * wiener_phase(len(x), rng, 0.01) + 0.01 * gaussian(len(x), rng)
    drift, _, _ = learn(x, y, rng)
    # The gain that follows the local power varies by about 0.06.
    assert drift.common and np.linalg.norm(drift.amplitudes[-3]) / np.sqrt(2) < 0.01


@pytest.mark.parametrize(("length", "first", "taps"), [(10, 0, 1), (64, 17, 3), (777, 400, 1)])
def test_block_fading_keeps_its_blocks(length, first, taps, x, rng):
    block = (np.arange(len(x)) + length - first) // length
    y = sum(np.roll(x, tap) * gaussian(len(x), rng)[block] for tap in range(taps)) + NOISE * gaussian(len(x), rng)
    drift, _, noise = learn(x, y, rng)
    assert (drift.hold, drift.paths) == (length, taps) and noise == pytest.approx(NOISE, rel=0.1)
    changes = np.flatnonzero(np.abs(np.diff(drawn_gain(drift, rng, 20 * length))) > 1e-4) + 1
    assert changes.tolist() == list(range(length, 20 * length, length))


@pytest.mark.parametrize("k_db", [-np.inf, 8])
def test_gaussian_fading_is_one_plain_path(k_db, x, rng):
    drift, receiver, _ = learn(x, channels.DopplerFading(0.005, k_db=k_db)(x, rng), rng)
    assert (drift.paths, drift.common, drift.hold, drift.transmitter, receiver) == (1, False, 1, None, None)


@pytest.mark.parametrize(
    ("amplitude", "paths"),
    [
        (lambda wave: np.exp(0.6 * wave(0.003).real), 0),
        (lambda wave: np.linalg.norm([wave(0.003), wave(0.003)], axis=0), 0),
        (lambda wave: wave(0.01) * np.exp(0.7 * wave(0.0002).real), 1),
    ],
    ids=["log-normal", "Nakagami", "shadowed"],
)
def test_fading_that_is_not_gaussian_keeps_its_depth(amplitude, paths, x, rng):
    gain = amplitude(lambda doppler: jakes_gain(len(x), doppler, rng))
    drift, _, _ = learn(x, x * gain + NOISE * gaussian(len(x), rng), rng)
    assert (drift.paths, drift.common) == (paths, True)

    def quantiles_db(gain):
        return 20 * np.log10(np.quantile(np.abs(gain), [0.02, 0.5, 0.98]) / np.abs(gain).mean())

    gaussian_alike = gain.mean() + gain.std() * gaussian(len(x), rng)
    np.testing.assert_allclose(quantiles_db(drawn_gain(drift, rng)), quantiles_db(gain), atol=1.0)
    assert np.abs(quantiles_db(gaussian_alike) - quantiles_db(gain)).max() > 1.5


@pytest.mark.parametrize("exponent", [0, 1])
def test_noise_follows_the_gain_only_if_it_is_added_ahead_of_it(exponent, x, rng):
    gain = np.exp(0.5 * jakes_gain(len(x), 0.001, rng).real)
    drift, _, _ = learn(x, x * gain + NOISE * gain**exponent * gaussian(len(x), rng), rng)
    assert drift.noise_exponent == pytest.approx(exponent, abs=0.1)
