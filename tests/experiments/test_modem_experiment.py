import json

import keras
import pytest
from click.testing import CliRunner

from experiments import modem
from experiments.benchmarks import modem as benchmark
from experiments.studies.modem_links import Link

QUICK = ["--pairs", "5000", "--channel-epochs", "200", "--steps", "200", "--errors", "300"]


def run(command, out, *arguments):
    result = CliRunner().invoke(command, [*QUICK, "--out", str(out), *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output, json.loads((out / "metrics.json").read_text())


def test_errors_are_counted_on_the_true_channel_so_a_wrong_model_shows(tmp_path, monkeypatch, gan_memory_model):
    monkeypatch.setattr(Link, "learn", lambda *_: gan_memory_model)  # A model of some other channel.
    output, metrics = run(modem.main, tmp_path)
    modems = metrics["modems"]
    assert "Measured on the true channel" in output and metrics["predicted"] is False
    assert list(modems) == ["Through the flow", "Through the true channel", "Through the GAN", "Square QAM"]
    assert [entry["power"] for entry in modems.values()] == pytest.approx([1] * 4, rel=0.01)
    assert modems["Through the true channel"]["high"] < 0.02 and modems["Square QAM"]["high"] < 0.02
    assert modems["Through the flow"]["low"] > 0.5
    assert (tmp_path / "modem.png").stat().st_size > 10_000


def test_a_user_s_model_gives_predictions_and_a_modem_inside_its_range(tmp_path, gan_model):
    gan_model.save(tmp_path / "channel.keras")
    output, metrics = run(modem.main, tmp_path, "--model", tmp_path / "channel.keras", "--messages", 4, "--uses", 2)
    assert "Predicted by the model, not measured" in output and metrics["predicted"] is True
    assert abs(keras.models.load_model(tmp_path / "modem.keras").codebook).max() <= 1 + 1e-6


def test_the_benchmark_finds_the_flow_as_good_as_the_true_channel_on_awgn(tmp_path):
    _, metrics = run(benchmark.main, tmp_path, "--channel", "awgn", "--seeds", 1)
    assert metrics["awgn"]["median_ratio"] == pytest.approx(1, abs=0.3)  # 300 errors leave 8% of sampling error.
    assert metrics["awgn"]["runs"][0]["true"]["rate"] < 0.01
