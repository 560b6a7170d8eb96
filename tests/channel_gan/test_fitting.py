"""`fit` from end to end. Each tolerance is a few times the sampling error of the pairs that were fitted."""

import numpy as np
import pytest
from scipy.signal import lfilter

import channel_gan
from channel_gan import channels
from channel_gan.dataset.capture import Capture
from channel_gan.dataset.pairs import Pairs
from channel_gan.dsp.correlation import autocorrelation
from channel_gan.dsp.distances import ks_distance
from channel_gan.dsp.least_squares import NormalEquations
from channel_gan.dsp.signals import real_columns
from channel_gan.link.memory import Memories, find_memory
from channel_gan.link.parts.noise.polar import follows_phase
from channel_gan.post.adversarial import Gan
from channel_gan.training.stopping import Schedule, StoppingRule
from experiments.benchmarks.hardware import amplifier_rows


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def test_the_flow_gets_the_shape_of_fading(flow_model):
    draws = flow_model.sample(np.ones(200_000), seed=0)
    # 9,000 pairs a symbol allow about 0.01. A Gaussian with the right moments scores 0.057, with 8% outside.
    assert ks_distance(draws, lambda y: channels.UniformFading().cdf(y, 1.0)) < 0.025
    assert np.mean((draws < 0) | (draws > 1)) < 0.01
    assert flow_model.context == (0, 0) and not flow_model.time_varying


def test_memory_distortion_and_noise_colour_are_learned(flow_memory_model, amplifier, rng):
    x = channels.draw_symbols(channels.square_qam(64), 50_000, rng)
    mean = flow_memory_model.mean(x)
    measured, drawn = amplifier(x, rng) - mean, flow_memory_model.sample(x, seed=0) - mean
    noise_power = 0.03**2 * 4 * (1 + 0.8**2 + 0.3**2)
    assert flow_memory_model.memory >= 1
    assert [np.mean(np.abs(measured) ** 2), np.var(drawn)] == pytest.approx([noise_power] * 2, rel=0.15)
    np.testing.assert_allclose(*(autocorrelation(each, range(5 + 1)) for each in (drawn, measured)), atol=0.05)


def test_a_gain_that_sags_with_power_and_the_arc_of_phase_noise_are_learned(flow_long_memory_model, warming_link, rng):
    model, x = flow_long_memory_model, channels.draw_symbols(channels.square_qam(16), 20_000, rng)
    assert "polar_noise" in model.parts and 32 <= model.memory <= 256
    truth = np.mean([warming_link(x, rng) for _ in range(200)], axis=0)
    # A steady gain is off by 0.05 on these symbols.
    assert np.std(model.mean(x) - truth) < 0.015
    # Two true draws differ in amplitude by 0.004. Gaussian noise along the tangent would make that 0.012.
    assert np.std(np.abs(model.sample(x, seed=0)) - np.abs(model.sample(x, seed=1))) < 0.009


@pytest.mark.parametrize(("is_complex", "duty"), [(False, 1), (True, 1), (True, 0.4)])
def test_thermal_memory_is_found_only_where_past_power_moves_the_gain(is_complex, duty, rng, quick_fit):
    x = rng.normal(size=(40_000, 2)) @ [1, 1j * is_complex] * np.repeat(rng.random(100) < duty, 400)
    x = x if is_complex else x.real
    heat, unrelated = (lfilter([0.02], [1, -0.98], np.abs(each) ** 2 - np.var(x)) for each in (x, rng.permutation(x)))
    warm, other = (x * (1 - 0.2 * slow) + 0.01 * rng.normal(size=len(x)) for slow in (heat, unrelated))
    model = quick_fit(x, warm)
    assert "thermal_memory" in model.parts and 100 <= model.memory <= 512 and not model.time_varying
    assert np.std((model.mean(x) - warm)[600:]) < 0.011  # The model starts cold, and this link does not.
    assert "thermal_memory" not in quick_fit(x, other, forbid=["common_gain", "fading"]).parts


@pytest.mark.parametrize(
    ("make", "follows"),
    [
        (lambda x, draws: x * (np.exp(0.3j * draws[0]) - 0.95), True),
        (lambda x, draws: draws[0] + 1j * draws[1], False),
        (lambda x, draws: np.sign(draws[0]) + 1j * np.sign(draws[1]), False),
    ],
)
def test_only_noise_that_turns_with_the_signal_is_turned(make, follows, rng):
    x = channels.draw_symbols(channels.square_qam(4), 2000, rng)
    assert follows_phase(real_columns(make(x, rng.normal(size=(2, len(x))))), real_columns(x)) == follows


def test_real_columns_that_fade_apart_are_not_taken_for_i_and_q(rng):
    x = rng.normal(size=(5000, 2))
    assert "polar_noise" not in channel_gan.fit(x, x * rng.rayleigh(size=x.shape), epochs=1).parts


def test_outputs_that_share_a_gain_are_drawn_together(rng, part_of):
    x = rng.normal(size=(20_000, 3))
    model = channel_gan.fit(x, rng.normal(size=(len(x), 1)) * x + 0.2 * rng.normal(size=x.shape), epochs=900)
    probe = np.array([1.0, -1.0, 0.5])
    covariance = np.cov(model.sample(np.tile(probe, (50_000, 1)), seed=0).T)
    np.testing.assert_allclose(covariance, np.outer(probe, probe) + 0.04 * np.eye(3), atol=0.12)
    assert part_of(model, "shared_gains").loadings.shape[0] == 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("order", [np.asarray, np.sort])
def test_independent_rows_show_no_memory_colour_or_hidden_state(seed, order, quick_fit):
    rng = np.random.default_rng(seed)
    x = order(rng.normal(size=20_000))
    y = np.tanh(2 * x) + 0.1 * (1 + np.abs(x)) * rng.laplace(size=len(x))
    assert find_memory(Pairs.prepare(Capture(x, y)), None) == Memories()
    # Without its networks, the model takes noise that follows a sweep for bursts.
    model = quick_fit(x, y, forbid=["noise_bursts"])
    assert model.context == (0, 0) and not model.time_varying


@pytest.mark.parametrize(
    ("respond", "least"),
    [
        (lambda x: x + 0.2 * np.roll(x, 70), 70),
        (lambda x: x + 0.2 * np.roll(x, -2) ** 2, 2),
        (lambda x: x * np.roll(x, 1), 1),
    ],
)
def test_memory_of_any_kind_is_found(respond, least, rng):
    x = rng.normal(size=20_000)
    assert (
        least
        <= find_memory(Pairs.prepare(Capture(x, respond(x) + 0.1 * rng.normal(size=len(x)))), None).longest
        <= 2 * least
    )


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e3), (1e-3, 1e6)])
def test_units_do_not_reach_the_learner(fading_pairs, scale, offset):
    x, y = fading_pairs
    pairs = Pairs.prepare(Capture(x, y * scale + offset))
    np.testing.assert_allclose(pairs.y, Pairs.prepare(Capture(x, y)).y, atol=1e-5)
    np.testing.assert_allclose((pairs.y_layout.restore(pairs.y)[:, 0] - offset) / scale, y, atol=1e-5)


def test_least_squares_survives_huge_features_that_repeat_each_other(rng):
    feature = np.r_[rng.normal(size=999), 1e6]
    table = np.outer(feature, rng.normal(size=20))
    weights = NormalEquations(table.__getitem__, feature[:, None], np.arange(1000)).solve()
    np.testing.assert_allclose(table @ weights[:, 0], feature, atol=1e-3)


def test_scaling_ignores_held_out_rows_and_windows_stop_at_breaks(fading_pairs):
    x, y = fading_pairs
    pairs = Pairs.prepare(Capture(x, y, breaks=[500]))
    assert Pairs.prepare(Capture(x, np.where(pairs.is_held_out, 1e3, y))).y_layout == pairs.y_layout
    assert np.setdiff1d(np.arange(len(x)), np.concatenate(pairs.rows(1))).tolist() == [0, 499, 500, len(x) - 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: {"x": x, "y": np.where(x > 0, np.inf, y)}, "y holds NaN or infinite"),
        (lambda x, y: {"x": x[1:], "y": y}, "same length"),
        (lambda x, y: {"x": x[:20], "y": y[:20]}, "Too few rows"),
        (lambda x, y: {"x": 0 * x + 0.1, "y": y}, "x is constant"),
        (lambda x, y: {"x": x, "y": 0 * y}, "y is constant"),
        (lambda x, y: {"x": x.astype(str), "y": y}, "numbers"),
        (lambda x, y: {"x": x.reshape(-1, 1, 1, 1), "y": y}, "shape"),
        (lambda x, y: {"x": x, "y": y, "method": "vae"}, "method must be"),
        (lambda x, y: {"x": x, "y": y, "memory": -1}, "memory must be"),
        (lambda x, y: {"x": x, "y": y, "memory": 10_000}, "too long"),
        (lambda x, y: {"x": x}, "y is missing"),
        (lambda x, y: {"x": Capture(x, y), "y": y}, "holds its own y"),
        (lambda x, y: {"x": x, "y": y, "breaks": [-1]}, "breaks must be"),
        (lambda x, y: {"x": x, "y": y, "forbid": ["drift"]}, "'drift'.*fading"),
        (lambda x, y: {"x": x, "y": y, "forbid": "spurs", "force": ["spurs"]}, "both"),
        (lambda x, y: {"x": x, "y": y, "force": ["spurs"], "method": "gan"}, "Only the flow"),
        (lambda x, y: {"x": x, "y": y, "epochs": 0}, "epochs must be"),
    ],
)
def test_bad_input_is_named(fading_pairs, change, message):
    with pytest.raises(ValueError, match=message):
        channel_gan.fit(**change(*fading_pairs))


def test_the_rule_waits_then_cools_then_stops():
    rule = StoppingRule(Schedule(10_000, patience=200, tolerance=0.01, cooldown=500), early_stop=True)
    kept = [rule.keeps(100 * (check + 1), value) for check, value in enumerate([1.0, 0.5, 0.6, 0.495, 0.52, 0.7])]
    assert kept == [True, True, False, True, True, False]
    assert (rule.end, rule.rate(400), rule.rate(650), rule.rate(900)) == (900, 1, 0.5, 0)
    assert "not improved" in rule.reason


@pytest.mark.parametrize(("slope", "end"), [(1e-6, 1000), (1e-3, 4000)])
def test_the_limit_stretches_only_while_gains_are_brisk(slope, end):
    schedule = Schedule(1000, patience=10_000, cooldown=100, brisk=0.02, most_epochs=4000)
    rule, epoch = StoppingRule(schedule, early_stop=True), 0
    while epoch < rule.end:
        rule.keeps(epoch := epoch + 50, -slope * epoch)
    assert (epoch, rule.cooling_from) == (end, end // 2)


def weights_at(fading_pairs, **options):
    """The fitted weights, the record, and the weights at each check."""
    seen = {}
    callbacks = [lambda progress: seen.update({progress.epoch: progress.model.generator.get_weights()})]
    model = channel_gan.fit(*fading_pairs, method="gan", callbacks=callbacks, **options)
    return model.generator.get_weights(), model.record, seen


def test_the_best_weights_are_kept_and_a_seed_repeats_them(fading_pairs, gan_model):
    weights, record, seen = weights_at(fading_pairs, epochs=200)
    assert record.best_epoch == record.epochs[np.argmin(record.distances)]
    np.testing.assert_equal(weights, seen[record.best_epoch])
    np.testing.assert_equal(weights, gan_model.generator.get_weights())
    assert not np.array_equal(weights[0], weights_at(fading_pairs, epochs=200, seed=1)[0][0])
    assert weights_at(fading_pairs, epochs=25, early_stop=False)[1].epochs == [10, 20, 25]


def test_divergence_keeps_the_last_good_weights(fading_pairs, monkeypatch):
    distances = iter([0.3, np.nan, np.nan])
    monkeypatch.setattr(Gan, "distance", lambda _: next(distances))
    weights, record, seen = weights_at(fading_pairs, epochs=500)
    assert "diverged" in record.stop_reason
    np.testing.assert_equal(weights, seen[10])
    with pytest.raises(ValueError, match="diverged"):
        weights_at(fading_pairs, epochs=500)


def test_ctrl_c_gives_the_best_model_so_far(fading_pairs):
    def interrupt(progress):
        if progress.epoch == 100:
            raise KeyboardInterrupt

    with pytest.raises(channel_gan.Interrupted) as caught:
        channel_gan.fit(*fading_pairs, method="gan", callbacks=[interrupt])
    assert caught.value.model.record.interrupted and caught.value.model.record.best_epoch <= 100


def test_mse_learns_the_mean_and_no_variance(fading_pairs):
    draws = channel_gan.fit(*fading_pairs, method="mse", epochs=3000).sample(np.ones(1000), seed=0)
    assert draws.mean() == pytest.approx(0.5, abs=0.02) and draws.std() < 0.25 * 12**-0.5


def test_a_measured_amplifier(shared):
    model = channel_gan.fit(*amplifier_rows(shared, "DPA_200MHz", "train", "val"), epochs=1500)
    x, y = amplifier_rows(shared, "DPA_200MHz", "test")
    assert 10 * np.log10(np.mean(np.abs(model.mean(x) - y) ** 2) / np.mean(np.abs(y) ** 2)) < -35.0
    assert not model.time_varying


@pytest.mark.parametrize(("method", "epochs"), [("gan", 4000), ("wgan", None), ("mse", 1000)])
def test_the_adversarial_methods_learn_noise_and_mse_does_not(method, epochs, rng):
    x = channels.draw_symbols(channels.bpsk(), 100_000, rng)
    y = channels.Awgn()(x, rng)

    def distance(epochs):
        model = channel_gan.fit(x, y, method, epochs=epochs, memory=0)
        draws = {symbol: model.sample(np.full(20_000, symbol), seed=0) for symbol in (-1.0, 1.0)}
        return max(ks_distance(draws[sent], lambda y, sent=sent: channels.Awgn().cdf(y, sent)) for sent in draws)

    # A generator that ignores x scores 0.38 at best, and one without noise 0.5.
    assert distance(epochs) > 0.3 if method == "mse" else distance(epochs) < 0.15 < 0.3 < distance(1)
