"""What every part promises, checked on a small chain round it, with random weights."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import channel_gan
from channel_gan.dataset.input_range import InputRange
from channel_gan.dataset.layout import Layout
from channel_gan.export import export_onnx
from channel_gan.link import plan
from channel_gan.link.chain import Chain
from channel_gan.link.part import Stage
from channel_gan.training.record import Record

PART = {step.kind: step.part for step in plan.PLAN}
GIVEN = [1, True, True], 9
EXAMPLES = {
    "filter": [(2, 2, (5, -1))],
    "polynomial": [([([(1, 1, 0), (0, 2, 0)], -1, 2), ([(1, 2, -2)], 0, 1)], [1.5], [6, 6], 2)],
    "wiener_hammerstein": [(2, 2, [2, 2, 23], 1, 2)],
    "network": [((2, 0), [2, 2], [[1, 0, 2]], [True] * 3, 8)],
    "thermal_memory": [([3, 3], True, 2, 40)],
    "echoes": [(2, 2, (900, 3), False), (2, 2, (30, -4), True)],
    "noise_shape": [(*GIVEN, [[0, 3], [9, 1]], 8, 4)],
    "covariance": [(2,)],
    "shared_gains": [(*GIVEN, 2, 1)],
    "polar_noise": [()],
    "noise_bursts": [([1.0, 3.0], [0.7, 0.3], 0.2)],
    "periodic_noise": [(4096,)],
    "noise_colour": [(6, 40, 2)],
    "transmitter": [([1, 2, 23],)],
    "fading": [(2, 2, True, 1, 2, 7, 16)],
    "common_gain": [(True, 1, np.linspace(-1, 1, 25).tolist(), 0.5, 16)],
    "shadowing": [(True,)],
    "blockage": [([0.1, 1.0], 0.3)],
    "receiver_iq": [(2,)],
    "spurs": [([2048, 4096], 2)],
    "clipping": [([-0.8, -1e4], [0.7, 0.9], [0.1, 0.1])],
}


def with_random_weights(part, rng):
    for weight in part.weights:
        values = rng.normal(size=weight.shape) / (3 * np.sqrt(np.prod(weight.shape[:-1]) + weight.shape[-1]))
        fixed = {"frequencies": rng.uniform(0.003, 0.01, weight.shape), "scrambler": 4 * rng.normal(size=weight.shape)}
        if weight.name in ("root", "kernel"):
            values = (np.tril(values) + np.eye(2)) / (10 if weight.name == "root" else 1)
        weight.assign(fixed.get(weight.name, values))
    if part.kind == "noise_colour":
        return type(part).of(np.concatenate([np.diag([1.0, 2.0])[None], part.response.numpy()[1:]]))
    if part.kind == "periodic_noise":
        # Its phase is read from its fundamental, which an estimator fits with no phase of its own.
        part.log_level.assign(0.2 * part.log_level + (np.arange(48) == 0)[:, None])
    return part


@pytest.fixture(
    scope="module", params=[(kind, each) for kind in EXAMPLES for each in EXAMPLES[kind]], ids=lambda p: p[0]
)
def model(request):
    (kind, arguments), rng = request.param, np.random.default_rng(0)
    others = ["filter", "covariance", *(["fading"] if kind == "transmitter" else [])]
    parts = [with_random_weights(PART[name](*EXAMPLES[name][0]), rng) for name in others if name != kind]
    own = with_random_weights(PART[kind](*arguments), rng)
    parts.insert(1 if kind in ("noise_shape", "covariance") else len(parts), own)
    layouts = (Layout(name, "complex128", True, (0.0, 0.0), (2.0, 2.0)) for name in "xy")
    chain = Chain(sorted(parts, key=lambda part: part.stage), 2)
    model = channel_gan.ChannelModel("flow", chain, *layouts, InputRange((-20, -20), (20, 20), (30,)), Record())
    model.tested = kind
    return model


def inputs(model, rows):
    x = 2 * np.random.default_rng(1).standard_normal((rows, 2), np.float32)
    return x, np.random.default_rng(3).standard_normal((rows, model.noise_width), np.float32)


def test_there_is_an_example_of_every_part():
    assert EXAMPLES.keys() == PART.keys()


def test_it_is_saved_whole(model, tmp_path):
    model.save(tmp_path / "part.keras")
    loaded = keras.models.load_model(tmp_path / "part.keras")
    assert loaded.parts == model.parts
    np.testing.assert_array_equal(loaded.generate(*inputs(model, 300)), model.generate(*inputs(model, 300)))


def test_it_changes_the_output_and_passes_gradients(model):
    x, noise = map(tf.constant, inputs(model, 1200))
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = model.generate(x, noise)
        loss = tf.reduce_sum(tf.sin(y))
    own = next(part for part in model.generator.parts if part.kind == model.tested)
    for gradient in tape.gradient(loss, [x, *(weight.value for weight in own.trainable_weights)]):
        assert np.isfinite(gradient := tf.convert_to_tensor(gradient)).all() and np.any(gradient)
    rest = Chain([part for part in model.generator.parts if part is not own], 2)
    without = rest(np.pad(x / 2, [rest.context, (0, 0)])[None], noise[None, :, : rest.noise_width])[0] * 2
    assert np.abs(y - without).max() > 1e-3


def test_blocks_join_into_one_call(model):
    x, noise = inputs(model, 70_000)
    error = np.abs(model.sample(x @ [1, 1j], seed=3) - model.generate(x, noise).numpy() @ [1, 1j])
    # One call counts time in float32, so a blockage may begin a row apart.
    assert np.quantile(error, 0.995 if model.tested == "blockage" else 1) < 5e-3


def test_it_exports(model, tmp_path):
    pytest.importorskip("onnxruntime")
    assert export_onnx(model, tmp_path / "part.onnx") < 1e-4


def test_its_mean_is_the_average_of_draws(model):
    if PART[model.tested].stage == Stage.NOISE:
        pytest.skip("noise has no mean of its own")
    x = np.tile(inputs(model, 8)[0], (4000, 1, 1))
    draws = model.generate(x, np.random.default_rng(0).standard_normal((4000, 8, model.noise_width), np.float32))
    # Four standard errors, and a little for clipping, whose mean takes the noise as uncorrelated.
    limit = 4 * np.std(draws, axis=0) / np.sqrt(4000) + 0.01
    assert (np.abs(np.mean(draws, axis=0) - model.y_layout.to_real(model.mean(x[0] @ [1, 1j]))) < limit).all()


def test_its_density_is_that_of_its_draws(model):
    """The mean log density of draws is minus their entropy, which a change of variables gives."""
    x, noise = inputs(model, 20_000)
    if model.time_varying:
        with pytest.raises(ValueError, match="hidden"):
            model.log_prob(x, x)
        return
    y = model.generate(x, noise).numpy()
    arrays = model.log_prob(x @ [1, 1j], y @ [1, 1j])
    with tf.GradientTape() as tape:
        tape.watch(given := tf.constant(y))
        tensors = model.log_prob(tf.constant(x), given)
    gradient = tape.gradient(tensors, given).numpy()
    assert np.abs(arrays - tensors).mean() < 5e-3
    # Stein's identity, E[(y - mean) · score] = -1 in each column, holds only for the true density.
    centred, is_free = y - model.y_layout.to_real(model.mean(x @ [1, 1j])), model.tested != "clipping"
    assert not is_free or np.mean(centred * gradient) == pytest.approx(-1, abs=0.04 if model.tested != "spurs" else 0.2)
    if is_free and not (PART[model.tested].has_state or PART[model.tested].noise_columns):
        few = tf.constant(noise[:8])
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(few)
            drawn = model.generate(x[:8], few)
        jacobian = np.reshape(tape.jacobian(drawn, few, experimental_use_pfor=False), (16, 16))
        expected = -0.5 * np.sum(np.square(few) + np.log(2 * np.pi)) - np.linalg.slogdet(jacobian)[1]
        assert model.log_prob(x[:8], drawn).numpy().sum() == pytest.approx(expected, abs=0.01)
