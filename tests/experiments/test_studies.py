import json
import pkgutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import channel_gan
import experiments
from channel_gan import channels
from experiments import awgn, doppler, qam16, sampling_layer
from experiments.running.runs import prepare_folder, staged


def run(command, out, *options):
    result = CliRunner().invoke(command, [*options, "--out", str(out)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads((out / "metrics.json").read_text())


def test_the_posts_full_schedule_draws_its_figures(tmp_path):
    metrics = run(awgn.main, tmp_path, "--method", "gan", "--no-early-stop", "--pairs", "5000")
    assert metrics["gan"]["best_epoch"] == 1000 and 0 < metrics["gan"]["ks"] < 0.6
    figures = {"distributions.png", "training.png", "evolution.gif", "snapshot_300.png"}
    assert {path.name for path in tmp_path.iterdir()} == {"gan.keras", "metrics.json", *figures}
    assert channel_gan.load(tmp_path / "gan.keras").record.epochs[-1] == 1000


def test_a_constellation_study_scores_the_spread(tmp_path):
    metrics = run(qam16.main, tmp_path, "--method", "flow", "--epochs", "600", "--pairs", "30000")
    assert metrics["flow"]["tangential_error"] < 0.15  # One deviation for all points would be off by 0.25.
    assert (tmp_path / "densities.png").is_file()


def test_the_sweep_draws_each_design(tmp_path):
    designs = {"flow": [0.004], "floor": [0.002], "gaussian 4": [0.1, 0.2], "uniform 4": [0.3, 0.1]}
    sampling_layer.draw({"AWGN": designs, "fading": designs}, (4,), tmp_path / "sweep.png")
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")


def test_no_command_needs_tensorflow_to_give_help():
    modules = [module.name for module in pkgutil.walk_packages(experiments.__path__, "experiments.")]
    root = Path(experiments.__file__).parent.parent
    commands = [
        name
        for name in modules
        if (path := root / f"{name.replace('.', '/')}.py").is_file() and "\ndef main(" in path.read_text()
    ]
    script = f"""
import importlib, sys
for name in {commands}:
    importlib.import_module(name).main(["--help"], standalone_mode=False)
    assert not {{"tensorflow", "keras"}} & set(sys.modules), name
"""
    assert len(commands) > 10
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)


def test_a_failed_write_leaves_the_earlier_result(tmp_path):
    (tmp_path / "result").write_text("old")
    with pytest.raises(OSError, match="disk full"), staged(tmp_path) as folder:
        (folder / "result").write_text("half")
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    with pytest.raises(ValueError, match="--force"):
        prepare_folder(tmp_path, ["result"])
    with pytest.raises(ValueError, match="Cannot write"):
        prepare_folder(tmp_path / "result" / "below")


@pytest.fixture(scope="module")
def rician_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("doppler")
    run(doppler.main, out, "--channel", "rician", "--symbols", "50000", "--draws", "1", "--epochs", "1")
    return out


def test_the_doppler_study_learns_a_rician_channel(rician_run):
    learned = json.loads((rician_run / "metrics.json").read_text())["rician"]["learned"]
    # 50,000 symbols hold about 1,000 independent fades.
    assert learned["k_db"] == pytest.approx(5, abs=0.8) and learned["autocorrelation_error"] < 0.12


@pytest.mark.parametrize(("doppler_shift", "trusted"), [(0.01, True), (0.002, False)])
def test_the_verdict_trusts_the_learned_fading_only_at_its_own_speed(rician_run, doppler_shift, trusted):
    rng = np.random.default_rng(1)
    x = channels.draw_symbols(channels.square_qam(4), 50_000, rng)
    y = channels.DopplerFading(doppler_shift, k_db=5.0)(x, rng)
    result = channel_gan.evaluate(channel_gan.load(rician_run / "rician.keras"), x, y)
    assert result.passed == trusted, result.checks


def test_the_learned_fading_exports_to_onnx(rician_run):
    pytest.importorskip("onnxruntime")
    assert channel_gan.export_onnx(channel_gan.load(rician_run / "rician.keras"), rician_run / "rician.onnx") < 1e-4
