"""Hidden states: each kind is found, taken out of the noise, and drawn with its own statistics."""

import numpy as np
import pytest

from channel_gan import Capture, channels
from channel_gan.channels.time_varying import jakes_gain
from channel_gan.dataset.pairs import Pairs
from channel_gan.dsp import fading_statistics
from channel_gan.dsp.correlation import autocorrelation

NOISE = 0.03
ROWS = 40_000


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def x(rng):
    return channels.draw_symbols(channels.square_qam(16), ROWS, rng)


@pytest.fixture
def learn(quick_fit, part_of):
    """The model, and the deviation of its noise."""

    def learn(x, y, **options):
        model = quick_fit(x, y, forbid=["noise_bursts", "noise_colour"], **options)
        return model, np.linalg.norm(part_of(model, "covariance").root.numpy() * np.c_[list(model.y_layout.scale)])

    return learn


def gaussian(rows, rng):
    return rng.normal(size=(rows, 2)) @ [1, 1j] / np.sqrt(2)


def wiener_phase(rows, rng, step=0.003):
    return np.exp(1j * np.cumsum(step * rng.normal(size=rows)))


def drawn_gain(model, rows=50_000, draws=8):
    """The response to a steady input of one, without noise: (draws, rows)."""
    noise = np.zeros((draws, rows, model.noise_width), np.float32)
    noise[:, 0, 2:] = np.random.default_rng(0).normal(size=(draws, model.noise_width - 2))
    return model.generate(np.tile(np.float32([1, 0]), (draws, rows, 1)), noise).numpy() @ [1, 1j]


def step_variance(gain, lag):
    phase = np.unwrap(np.angle(gain))
    return np.var(phase[:, lag:] - phase[:, :-lag])


def quantiles_db(gain):
    return 20 * np.log10(np.quantile(np.abs(gain), [0.02, 0.5, 0.98]) / np.abs(gain).mean())


def test_doppler_fading_keeps_its_time_structure(rng, learn):
    x, gain = channels.draw_symbols(channels.square_qam(4), 100_000, rng), jakes_gain(100_000, 0.01, rng)
    model, noise = learn(x, y := x * gain + 0.1 * gaussian(len(x), rng))
    (drawn,) = drawn_gain(model, 200_000, 1)
    np.testing.assert_allclose(autocorrelation(drawn, range(140)), autocorrelation(gain, range(140)), atol=0.05)
    assert fading_statistics.fades(drawn) == pytest.approx(fading_statistics.fades(gain), rel=0.1)
    assert model.parts == ["filter", "covariance", "fading"] and noise == pytest.approx(0.1, rel=0.03)
    with pytest.raises(ValueError, match="hidden"):
        model.log_prob(x, y)


def test_frames_that_fade_apart_keep_the_speed_of_their_fading(x, rng, learn):
    gain = np.concatenate([jakes_gain(400, 0.001, rng) for _ in range(ROWS // 400)])
    y = x * gain + NOISE * gaussian(ROWS, rng)
    model, noise = learn(x, y, breaks=range(0, ROWS, 400))
    # The power of a step sets the error floor of differential detection. The jumps would make it 250 times as large.
    assert np.mean(np.abs(np.diff(drawn_gain(model))) ** 2) == pytest.approx(2 * (np.pi * 0.001) ** 2, rel=0.3)
    assert noise == pytest.approx(NOISE, rel=0.05)


@pytest.mark.parametrize("gain", [lambda rng: jakes_gain(ROWS, 0.005, rng), lambda rng: wiener_phase(ROWS, rng, 0.01)])
def test_held_out_rows_do_not_shape_a_hidden_state(gain, x, rng, learn):
    y = x * gain(rng) + NOISE * gaussian(ROWS, rng)
    is_held_out = Pairs.prepare(Capture(x, y)).is_held_out
    first, second = (learn(x, each)[0] for each in (y, np.where(is_held_out, 1.2j * y, y)))
    assert first.time_varying and first.parts == second.parts
    np.testing.assert_allclose(drawn_gain(first, 2000), drawn_gain(second, 2000), atol=0.005)


@pytest.mark.parametrize(("compression", "inverted"), [(0.0, False), (0.5, False), (0.5, True)])
def test_distortion_ahead_of_fading_is_not_left_in_the_noise(compression, inverted, rng, learn):
    x = gaussian(30_000, rng)
    sent = x / np.sqrt(1 + compression * np.abs(x) ** 2) * np.exp(0.3j * compression * np.abs(x))
    gain = jakes_gain(len(x), 0.002, rng)
    model, noise = learn(x, gain * (sent.conj() if inverted else sent) + 0.02 * gaussian(len(x), rng))
    # Linear paths alone leave 0.1.
    assert ("transmitter" in model.parts) == bool(compression) and noise == pytest.approx(0.02, rel=0.1)


def test_phase_noise_is_found_as_a_common_phase(x, rng, learn):
    model, noise = learn(x, channels.PhaseNoise(0.02)(x, rng))
    assert model.parts == ["filter", "covariance", "common_gain"] and noise == pytest.approx(0.1, rel=0.05)
    assert step_variance(drawn_gain(model), 200) == pytest.approx(200 * 0.02**2, rel=0.2)


def test_a_slight_slow_wander_is_drawn_slowly_and_leaves_a_useful_mean(x, rng, learn):
    phase = 0.05 * jakes_gain(ROWS, 4e-4, rng).real
    model, noise = learn(x, x * np.exp(1j * phase) + 0.06 * gaussian(ROWS, rng))
    drawn = np.angle(drawn_gain(model))
    assert noise == pytest.approx(0.06, rel=0.03) and np.std(model.mean(x) - x) < 0.01
    assert drawn.std() == pytest.approx(phase.std(), rel=0.25) and autocorrelation(drawn[0], [100]) > 0.9


def test_phase_noise_is_followed_on_real_i_and_q_columns_and_across_pauses(x, rng, learn):
    x = x * (np.arange(ROWS) % 2000 < 800)
    y = x * wiener_phase(ROWS, rng, 0.01) * np.exp(0.005j * np.arange(ROWS)) + NOISE * gaussian(ROWS, rng)
    model, noise = learn(*(np.column_stack([each.real, each.imag]) for each in (x, y)))
    assert "fading" not in model.parts and noise == pytest.approx(NOISE, rel=0.15)
    gain = drawn_gain(model)
    # Straight lines across the pauses would leave 0.4 of this, and would lose the carrier's turns in them.
    assert step_variance(gain, 100) == pytest.approx(100 * 0.01**2, rel=0.25)
    assert np.angle(np.vdot(gain[:, :-1], gain[:, 1:])) == pytest.approx(0.005, rel=0.1)


@pytest.mark.parametrize("gain", [lambda rows, rng: wiener_phase(rows, rng) * np.exp(2e-4j * np.arange(rows)), None])
def test_a_receivers_imbalance_and_offset_stay_put_while_the_signal_turns(gain, x, rng, learn, part_of):
    turned = x * (gain(ROWS, rng) if gain else jakes_gain(ROWS, 0.002, rng)) + NOISE * gaussian(ROWS, rng)
    model, noise = learn(x, turned + (0.06 + 0.04j) * turned.conj() + 0.1)
    np.testing.assert_allclose(part_of(model, "receiver_iq").kernel, [[1.06, 0.04], [0.04, 0.94]], atol=0.005)
    # The image alone would leave 0.07.
    assert noise == pytest.approx(NOISE, rel=0.1)
    assert model.sample(np.zeros(ROWS, complex), seed=0).mean() == pytest.approx(0.1, abs=0.005)


def test_a_transmitters_imbalance_and_leak_fade_with_the_signal(x, rng, learn):
    model, noise = learn(x, (x + 0.08j * x.conj() + 0.1) * jakes_gain(ROWS, 0.002, rng) + NOISE * gaussian(ROWS, rng))
    assert "transmitter" in model.parts and noise == pytest.approx(NOISE, rel=0.1)


def test_an_amplifier_with_multipath_under_phase_noise_is_learned_down_to_the_noise(rng, learn):
    x = gaussian(ROWS, rng)
    steady = np.convolve(x / np.sqrt(1 + 0.3 * np.abs(x) ** 2), [1, 0, 0.5j])[:ROWS]
    model, _ = learn(x, steady * wiener_phase(ROWS, rng, 0.002) + 0.01 * gaussian(ROWS, rng))
    # The phase does not show in the amplitude, where the noise has a deviation of 0.007.
    assert np.std(np.abs(model.sample(x, seed=0)) - np.abs(steady)) < 0.011
    still = model.at_rest()
    assert model.time_varying and not still.time_varying and still.at_rest() is still
    mean = still.mean(x)
    assert np.std(mean * np.sign(np.vdot(mean, steady)) - steady) < 0.005
    assert np.std(still.sample(x, seed=0) - mean) == pytest.approx(0.01, rel=0.2)


def test_compression_of_an_oversampled_signal_is_not_taken_for_a_wandering_gain(rng, learn):
    x = np.convolve(gaussian(ROWS, rng), np.full(4, 0.5), "same")
    model, _ = learn(
        x, x / np.sqrt(1 + 0.4 * np.abs(x) ** 2) * wiener_phase(ROWS, rng, 0.01) + 0.01 * gaussian(ROWS, rng)
    )
    # The gain that follows the local power varies by about 0.06.
    assert "common_gain" in model.parts and np.log(np.abs(drawn_gain(model)[:, 50:-50])).std() < 0.01


@pytest.mark.parametrize(("length", "first", "taps"), [(10, 0, 1), (64, 17, 3), (777, 400, 1)])
def test_block_fading_keeps_its_blocks(length, first, taps, x, rng, learn, part_of):
    block = (np.arange(ROWS) + length - first) // length
    y = sum(np.roll(x, tap) * gaussian(ROWS, rng)[block] for tap in range(taps)) + NOISE * gaussian(ROWS, rng)
    model, noise = learn(x, y)
    fading = part_of(model, "fading")
    assert (fading.hold, fading.paths) == (length, taps) and noise == pytest.approx(NOISE, rel=0.1)
    gain = drawn_gain(model, 20 * length, 1)[0]
    changes = np.flatnonzero(np.abs(np.diff(gain[model.memory : len(gain) - model.memory])) > 1e-4) + 1 + model.memory
    assert changes.tolist() == list(range(length, 20 * length, length))


@pytest.mark.parametrize(("k_db", "snr_db"), [(-np.inf, 20), (-np.inf, 45), (8, 20)])
def test_gaussian_fading_is_one_plain_path(k_db, snr_db, x, rng, learn, part_of):
    model, _ = learn(x, channels.DopplerFading(0.005, snr_db, k_db)(x, rng))
    assert model.parts == ["filter", "covariance", "fading"] and part_of(model, "fading").paths == 1


@pytest.mark.parametrize(
    ("amplitude", "parts"),
    [
        (lambda wave: np.exp(0.6 * wave(0.003).real), ["common_gain"]),
        (lambda wave: np.linalg.norm([wave(0.003), wave(0.003)], axis=0), ["common_gain"]),
        (lambda wave: wave(0.02) * np.exp(0.7 * wave(0.0004).real), ["fading", "shadowing"]),
    ],
    ids=["log-normal", "Nakagami", "shadowed"],
)
def test_fading_that_is_not_gaussian_keeps_its_depth(amplitude, parts, x, rng, learn):
    gain = amplitude(lambda doppler: jakes_gain(ROWS, doppler, rng))
    model, _ = learn(x, x * gain + NOISE * gaussian(ROWS, rng))
    assert model.parts == ["filter", "covariance", *parts]
    gaussian_alike = gain.mean() + gain.std() * gaussian(ROWS, rng)
    np.testing.assert_allclose(quantiles_db(drawn_gain(model)), quantiles_db(gain), atol=1.0)
    assert np.abs(quantiles_db(gaussian_alike) - quantiles_db(gain)).max() > 1.5


def test_rician_fading_under_phase_noise_keeps_its_line_of_sight(x, rng, learn):
    gain = (1.5 + jakes_gain(ROWS, 0.01, rng)) * wiener_phase(ROWS, rng, 0.015)
    drawn = drawn_gain(learn(x, x * gain + NOISE * gaussian(ROWS, rng))[0])
    np.testing.assert_allclose(quantiles_db(drawn), quantiles_db(gain), atol=1.2)
    assert np.abs(quantiles_db(gain.mean() + gain.std() * gaussian(ROWS, rng)) - quantiles_db(gain)).max() > 2
    assert np.mean(np.abs(drawn) ** 2) == pytest.approx(np.mean(np.abs(gain) ** 2), rel=0.1)


def test_blockage_keeps_its_depth_its_share_and_its_duration(x, rng, learn):
    is_blocked = np.searchsorted(np.cumsum(rng.geometric([1 / 600, 1 / 150], (200, 2))), np.arange(ROWS)) % 2 == 1
    model, noise = learn(x, x * np.where(is_blocked, 0.1, 1) + NOISE * gaussian(ROWS, rng))
    gain = np.abs(drawn_gain(model))
    assert np.unique(gain.round(2)).tolist() == [0.1, 1.0] and noise == pytest.approx(NOISE, rel=0.03)
    assert np.mean(gain < 0.5) == pytest.approx(is_blocked.mean(), rel=0.15)
    assert np.diff(gain < 0.5).mean() == pytest.approx(np.diff(is_blocked).mean(), rel=0.15)


@pytest.mark.parametrize("exponent", [0, 1])
def test_noise_follows_the_gain_only_if_it_is_added_ahead_of_it(exponent, x, rng, learn, part_of):
    gain = np.exp(0.5 * jakes_gain(ROWS, 0.001, rng).real)
    model, _ = learn(x, x * gain + NOISE * gain**exponent * gaussian(ROWS, rng))
    assert part_of(model, "common_gain").noise_exponent == pytest.approx(exponent, abs=0.1)
