"""Other runtimes against TensorFlow, on the same noise."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import channel_gan
from channel_gan.export import check_export, export_onnx, export_saved_model

TOLERANCE = 1e-4
ON_ANOTHER_BACKEND = """
import sys, keras, numpy as np, channel_gan
for name in sys.argv[1:]:
    model, (x, noise) = channel_gan.load(name + ".keras"), np.load(name + ".npz").values()
    if keras.backend.backend() == "torch":
        import torch
        y = model.generate(x := torch.tensor(x, requires_grad=True), torch.tensor(noise))
        y.sum().backward()
        gradient = x.grad
    else:
        import jax
        total = lambda x: ((y := model.generate(x, noise)).sum(), y)
        gradient, y = jax.jit(jax.grad(total, has_aux=True))(x)
    log_prob = jax.jit(model.log_prob) if keras.backend.backend() == "jax" else model.log_prob
    density = log_prob(x, y) if model.parts and not model.time_varying else 0 * y
    np.savez(name + "-other.npz", *map(keras.ops.convert_to_numpy, (y, gradient, density)))
"""


def inputs(model, batch=2, rows=700):
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, (batch, rows, model.x_layout.width)).astype("float32")
    return x, rng.standard_normal((batch, rows, model.noise_width), "float32")


def error(received, expected):
    return np.abs(received - np.asarray(expected)).max() / np.std(expected)


def test_onnx_runtime_agrees_on_a_new_shape_and_in_overlapping_pieces(request, tmp_path, model_name):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = request.getfixturevalue(model_name)
    assert (model.memory > 0) == ("memory" in model_name)
    assert export_onnx(model, tmp_path / "channel.onnx") < TOLERANCE

    session = onnxruntime.InferenceSession(tmp_path / "channel.onnx")
    x, noise = inputs(model)
    (y,) = session.run(["y"], {"x": x, "noise": noise})
    assert error(y, model.generate(x, noise)) < TOLERANCE

    metadata = session.get_modelmeta().custom_metadata_map
    before, after = int(metadata["context_before"]), int(metadata["context_after"])
    rows = slice(400 - before, 450 + after)
    (piece,) = session.run(["y"], {"x": x[:, rows], "noise": noise[:, rows]})
    assert error(piece[:, before : before + 50], y[:, 400:450]) < TOLERANCE


@pytest.mark.parametrize("name", ["flow_v1", "transmitter_bursts_v2", "tones_receiver_v2", "blocks_modulator_v2"])
def test_stored_models_with_a_polynomial_or_a_hidden_state_export_too(tmp_path, name):
    pytest.importorskip("onnxruntime")
    model = channel_gan.load(Path(__file__).parents[1] / "fixtures" / f"{name}.keras")
    assert export_onnx(model, tmp_path / "channel.onnx") < TOLERANCE


def test_a_saved_model_agrees_and_draws_fresh_noise(flow_model, tmp_path):
    export_saved_model(flow_model, tmp_path / "saved")
    loaded = tf.saved_model.load(tmp_path / "saved")
    x, noise = inputs(flow_model)
    y = loaded.signatures["serving_default"](x=tf.constant(x), noise=tf.constant(noise))["y"].numpy()
    assert error(y, flow_model.generate(x, noise)) < TOLERANCE
    assert error(loaded.sample(x)["y"].numpy(), loaded.sample(x)["y"]) > 0.1
    with pytest.raises(ValueError, match="already exists"):
        export_saved_model(flow_model, tmp_path / "saved")


@pytest.mark.parametrize("fault", [lambda y: y * 1.001, lambda y: y * np.nan])
def test_the_check_refuses_an_export_that_is_slightly_or_wholly_wrong(gan_model, fault):
    with pytest.raises(ValueError, match="differs from the Keras model"):
        check_export(gan_model, lambda x, noise: fault(gan_model.generate(x, noise).numpy()))


@pytest.mark.parametrize("export", [export_onnx, export_saved_model])
def test_an_export_that_fails_its_check_leaves_nothing(gan_model, tmp_path, monkeypatch, export):
    pytest.importorskip("onnxruntime")
    monkeypatch.setattr(channel_gan.export, "TOLERANCE", -1.0)
    with pytest.raises(ValueError, match="not written"):
        export(gan_model, tmp_path / "channel")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("backend", ["torch", "jax"])
def test_other_backends_give_the_same_outputs_gradients_and_densities(request, tmp_path, model_names, backend):
    if not importlib.util.find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    expected, stored = {}, ["tones_receiver_v2", "new_parts_v3"]
    for name in [*model_names, *stored]:
        if name in stored:
            model = channel_gan.load(shutil.copy(Path(__file__).parents[1] / "fixtures" / f"{name}.keras", tmp_path))
        else:
            (model := request.getfixturevalue(name)).save(tmp_path / f"{name}.keras")
        x, noise = inputs(model, rows=200)
        np.savez(tmp_path / f"{name}.npz", x, noise)
        with tf.GradientTape() as tape:
            tape.watch(x := tf.constant(x))
            y = model.generate(x, noise)
        expected[name] = (
            y,
            tape.gradient(y, x),
            model.log_prob(x, y) if model.parts and not model.time_varying else 0 * y,
        )
    environment = os.environ | {"KERAS_BACKEND": backend}
    subprocess.run([sys.executable, "-c", ON_ANOTHER_BACKEND, *expected], cwd=tmp_path, env=environment, check=True)
    for name, (y, gradient, density) in expected.items():
        other_y, other_gradient, other_density = np.load(tmp_path / f"{name}-other.npz").values()
        assert error(other_y, y) < TOLERANCE, name
        assert np.abs(other_gradient - gradient).max() < 10 * TOLERANCE * np.sqrt(np.mean(gradient**2)), name
        assert np.abs(other_density - density).mean() < 1e-3, name
