"""What a fitted model promises: seeds, gradients, chunks, densities, and its file."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

import channel_gan

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def model(request, model_name):
    """A fitted model, with its own noise rewound, since other tests share it."""
    model = request.getfixturevalue(model_name)
    model.epsilon.seed_generator.state.assign([0, 0])
    return model


def inputs_for(model, rows):
    return model.x_layout.from_real(np.random.default_rng(0).uniform(-1, 1, (rows, model.x_layout.width)))


def test_sampling_in_blocks_equals_one_call(model):
    x = inputs_for(model, 140_000)  # More than one block.
    noise = np.random.default_rng(3).standard_normal((len(x), model.noise_width), np.float32)
    whole = model.y_layout.from_real(model.generate(model.x_layout.to_real(x), noise))
    np.testing.assert_allclose(model.sample(x, seed=3), whole, atol=1e-4)
    np.testing.assert_array_equal(np.concatenate(list(model.sample_chunks(x, seed=3))), model.sample(x, seed=3))
    assert not np.array_equal(model.sample(x), model.sample(x))
    assert model.sample(x[:0]).shape == (0,)


@pytest.mark.parametrize("model_name", ["flow_memory_model"])
def test_sequences_of_a_batch_are_independent_and_predict_keeps_them_whole(model):
    x, noise = np.random.default_rng(0).standard_normal((2, 3, 100, 2), np.float32)
    np.testing.assert_allclose(model.generate(x, noise)[1], model.generate(x[1], noise[1]), atol=1e-5)
    mean = model.y_layout.to_real(model.mean(x[0] / 2))
    # The noise has a deviation of 0.06; a cut at a batch's edge would lose an echo of about 0.4.
    assert np.abs(model.predict(x[0] / 2, batch_size=2) - mean).std() < 0.08


def test_predict_draws_fresh_noise_in_the_calls_layout(model):
    x = tf.constant(model.x_layout.to_real(inputs_for(model, 200_000)), tf.float32)
    first, second, called = model.predict(x), model.predict(x), model(x).numpy()
    assert (first.shape, first.dtype) == (called.shape, called.dtype) == (model.predict(x[None])[0].shape, "float32")
    # Bursts vary most: these rows hold a thousand, which leaves the ratio a deviation of 1.4%.
    assert np.std(first - second) == pytest.approx(np.std(first - called), rel=0.1)


def test_noise_is_fresh_under_xla_and_gradients_reach_x(model):
    @tf.function(jit_compile=True)
    def draw(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = model(x)
        return y, tape.gradient(y, x)

    x = tf.constant(np.pad(model.x_layout.to_real(inputs_for(model, 9)), [(0, 1), (0, 0)]), tf.float32)
    (first, gradient), (second, _) = draw(x), draw(x)
    assert not np.array_equal(first, second)
    assert np.isfinite(gradient).all() and np.abs(gradient).max() > 0
    np.testing.assert_array_equal(model(x, seed=1), model(x, seed=1))


def test_mean_is_the_average_of_draws(gan_model, flow_model):
    for model in (gan_model, flow_model):
        draws = model.sample(np.ones(100_000), seed=0)
        assert model.mean([1.0])[0] == pytest.approx(draws.mean(), abs=0.03 * draws.std())


@pytest.mark.parametrize("model_name", ["flow_memory_model", "flow_long_memory_model"])
def test_log_prob_is_the_change_of_variables_of_generate(model):
    x, noise = np.random.default_rng(0).standard_normal((2, 12, 2), np.float32) / np.float32([[[2]], [[1]]])
    noise = tf.constant(noise)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(noise)
        y = model.generate(x, noise)
    jacobian = np.reshape(tape.jacobian(y, noise, experimental_use_pfor=False), (24, 24))
    expected = -0.5 * np.sum(np.square(noise) + np.log(2 * np.pi)) - np.linalg.slogdet(jacobian)[1]
    assert model.log_prob(x @ [1, 1j], y.numpy() @ [1, 1j]).sum() == pytest.approx(expected, abs=0.01)


def test_misuse_is_named(flow_model, gan_model, flow_memory_model):
    for action, message in [
        (lambda: flow_model.sample(np.ones((5, 2))), "wrong width"),
        (lambda: flow_model.sample(np.ones(5, complex)), "wrong width"),
        (lambda: flow_memory_model.mean(np.ones((5, 3))), "wrong width"),
        (lambda: flow_model.sample(np.r_[np.ones(140_000), np.nan]), "NaN.*row 140000"),
        (lambda: flow_model(np.ones((5, 2))), "wrong shape"),
        (lambda: flow_model.generate(np.ones((5, 1)), np.ones((4, 1))), "noise has the wrong shape"),
        (lambda: flow_model.log_prob([1.0], [1.0, 2.0]), "same length"),
        (lambda: gan_model.log_prob([1.0], [1.0]), "flow"),
    ]:
        with pytest.raises(ValueError, match=message):
            action()
    with pytest.warns(UserWarning, match="leaves the range"):
        assert np.isfinite(flow_model.sample([50.0])).all()


def test_a_saved_model_loads_in_a_fresh_process(flow_memory_model, gan_model, tmp_path):
    flow_memory_model.save(tmp_path / "2.keras")
    gan_model.save(tmp_path / "1.keras")
    script = """
import channel_gan, keras, numpy as np
for width in (1, 2):
    model = keras.models.load_model(f"{width}.keras", safe_mode=True)
    np.save(f"{width}.npy", model(np.ones((9, width)), seed=5))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for width, model in ((1, gan_model), (2, flow_memory_model)):
        np.testing.assert_allclose(np.load(tmp_path / f"{width}.npy"), model(np.ones((9, width)), seed=5), atol=1e-6)
        assert channel_gan.load(tmp_path / f"{width}.keras").record == model.record


@pytest.mark.parametrize(
    "name",
    [
        "flow_v1",
        "vector_v1",
        "drift_v1",
        "gan_v1",
        "turned_envelope_v2",
        "cascade_v2",
        "transmitter_bursts_v2",
        "tones_receiver_v2",
        "blocks_modulator_v2",
        "new_parts_v3",
    ],
)
def test_models_of_each_format_still_give_their_outputs(name, tmp_path):
    model, stored = keras.models.load_model(FIXTURES / f"{name}.keras"), np.load(FIXTURES / f"{name}.npz")
    model.save(tmp_path / "again.keras")
    for each in (model, channel_gan.load(tmp_path / "again.keras")):
        np.testing.assert_allclose(each.generate(stored["x"], stored["noise"]), stored["y"], atol=1e-3)


def test_an_old_model_inside_a_users_own_still_gives_its_outputs_and_stays_frozen():
    outer, stored = keras.models.load_model(FIXTURES / "inside_v2.keras"), np.load(FIXTURES / "inside_v2.npz")
    channel = outer.layers[-1]
    assert channel.weights and not channel.trainable_weights and outer(stored["x"][None]).shape == (1, 300, 2)
    np.testing.assert_allclose(channel.generate(stored["x"], stored["noise"]), stored["y"], atol=1e-4)
    np.testing.assert_allclose(channel.mean(stored["x"]), stored["mean"], atol=1e-4)
    np.testing.assert_allclose(channel.log_prob(stored["x"], stored["y"]), stored["log_prob"], atol=0.01)


def test_the_density_at_rest_undoes_the_receiver():
    model = channel_gan.load(FIXTURES / "tones_receiver_v2.keras").at_rest()
    model.generator.parts[-1].amplitudes.assign(0 * model.generator.parts[-1].amplitudes)
    model.generator.parts[-2].kernel.assign([[1.3, 0.2], [0.1, 0.9]])
    x = np.ones(200_000, complex)
    y = model.sample(x, seed=0)
    gaussian = stats.multivariate_normal([y.real.mean(), y.imag.mean()], np.cov(y.real, y.imag))
    assert "receiver_iq" in model.parts
    assert model.log_prob(x, y).mean() == pytest.approx(gaussian.logpdf(np.c_[y.real, y.imag]).mean(), abs=0.002)


def test_the_density_of_tensors_has_gradients_in_a_graph_of_any_length(flow_burst_model):
    @tf.function(input_signature=[tf.TensorSpec((None, 1))] * 2, autograph=False)
    def density(x, y):
        with tf.GradientTape() as tape:
            tape.watch(y)
            total = tf.reduce_sum(flow_burst_model.log_prob(x, y))
        return total, tape.gradient(total, y)

    x = np.ones(37)
    y, step = flow_burst_model.sample(x, seed=0), 1e-3 * np.random.default_rng(0).normal(size=37)
    total, gradient = density(x[:, None], y[:, None])
    lower, middle, upper = (flow_burst_model.log_prob(x, y + side * step).sum() for side in (-1, 0, 1))
    assert float(total) == pytest.approx(middle, abs=1e-3)
    assert step @ gradient.numpy()[:, 0] == pytest.approx((upper - lower) / 2, rel=0.05)


@pytest.mark.parametrize("name", ["tones_receiver_v2", "blocks_modulator_v2"])
def test_tones_and_held_gains_run_on_from_one_block_of_samples_to_the_next(name):
    model = channel_gan.load(FIXTURES / f"{name}.keras")
    x = inputs_for(model, 60_000) / 2
    noise = np.random.default_rng(3).standard_normal((len(x), model.noise_width), np.float32)
    whole = model.y_layout.from_real(model.generate(model.x_layout.to_real(x), noise))
    np.testing.assert_allclose(model.sample(x, seed=3), whole, atol=2e-3)


def test_damaged_foreign_newer_and_code_bearing_files_are_refused(gan_model, tmp_path):
    good, path, marker = tmp_path / "good.keras", tmp_path / "bad.keras", tmp_path / "ran"
    gan_model.save(good)

    def edited(change):
        with zipfile.ZipFile(good) as source, zipfile.ZipFile(path, "w") as copy:
            for name in source.namelist():
                copy.writestr(name, change(source.read(name).decode()) if name == "config.json" else source.read(name))

    def with_code(text):
        config = json.loads(text)
        layers = config["config"]["generator"]["config"]["network"]["config"]["layers"]
        code = keras.layers.Lambda(lambda _, name=str(marker): open(name, "w"))  # noqa: SIM115, PTH123
        next(layer for layer in layers if layer["name"] == "z")["config"]["function"] = code.get_config()["function"]
        return json.dumps(config)

    for spoil, message in [
        (lambda: path.write_bytes(good.read_bytes()[:2000]), "cannot be opened"),
        (lambda: keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]).save(path), "another kind"),
        (lambda: edited(lambda text: text.replace('"format_version": ', '"format_version": 9')), "newer"),
        (lambda: edited(with_code), "cannot be opened"),
        (path.unlink, "does not exist"),
    ]:
        spoil()
        with pytest.raises(ValueError, match=message):
            channel_gan.load(path)
    assert not marker.exists()
