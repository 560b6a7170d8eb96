"""The Python examples in the docs, run as written, each beside a fitted `channel.keras`."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from channel_gan.capture import read_signal
from channel_gan.export import export_onnx, export_saved_model

DOCS = Path(__file__).parents[1] / "docs"


def example(page, containing):
    blocks = re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    (code,) = (block for block in blocks if containing in block)
    return code


def run(page, containing):
    names = {}
    exec(example(page, containing), names)
    return names


def run_in_a_new_process(page, containing, check):
    subprocess.run([sys.executable, "-c", f"{example(page, containing)}\nimport sys\n{check}"], check=True)


@pytest.fixture
def model(flow_memory_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flow_memory_model.save("channel.keras")
    return flow_memory_model


def test_a_keras_model_trains_through_the_frozen_channel(model):
    names = run("export.md", "link.fit")
    losses = names["history"].history["loss"]
    assert losses[-1] < losses[0] / 2
    assert all(map(np.array_equal, names["channel"].get_weights(), model.get_weights(), strict=True))


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_pytorch_gets_gradients(model):
    run_in_a_new_process("export.md", "import torch", "assert gradient.isfinite().all() and gradient.mean() > 0")


def test_onnx_runtime_needs_no_tensorflow(model):
    pytest.importorskip("onnxruntime")
    export_onnx(model, "channel.onnx")
    run_in_a_new_process(
        "export.md", "import onnxruntime", "assert 'tensorflow' not in sys.modules\nnp.savez('r', tx, rx)"
    )
    tx, rx = np.load("r.npz").values()
    assert 0.01 < np.std(rx - model.mean(tx)) / np.std(rx) < 0.2


def test_the_saved_model_samples(model):
    export_saved_model(model, "channel_saved")
    y = run("export.md", "saved_model.load")["y"].numpy()[0].view(np.complex64)
    assert y.mean() == pytest.approx(model.mean(np.full(1000, 0.2 + 0.2j)).mean(), abs=0.02)


def test_a_streamed_signal_equals_one_sampled_whole(model):
    tx = run("export.md", "sample_chunks")["tx"]
    assert np.array_equal(read_signal("rx.sigmf-meta")[:], model.sample(tx[:], seed=1).astype(np.complex64))


def test_the_report_fails_a_model_without_noise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    evaluation = run("report.md", "write_report")["evaluation"]
    assert "noise power" in evaluation.headline
    assert evaluation.headline in Path("report.html").read_text(encoding="utf-8")


def test_a_modem_trained_through_a_model_works_on_the_true_channel(model, amplifier):
    modem = run("modem.md", "train_modem")["modem"]
    messages = np.random.default_rng(0).integers(modem.code.messages, size=2000)
    assert np.mean(modem.decode(amplifier(modem.encode(messages), np.random.default_rng(1))) != messages) < 0.01


def test_the_example_of_a_part_is_the_module_that_ships():
    code = example("architecture.md", "PeriodicNoise")
    assert code == (DOCS.parent / "channel_gan/link/parts/noise/periodic.py").read_text(encoding="utf-8")
    assert len(code.splitlines()) < 60
