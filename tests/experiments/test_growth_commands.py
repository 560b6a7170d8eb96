import errno
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import growth_ae
from experiments import growth, growth_studies
from experiments.benchmarks.growth import timings
from experiments.benchmarks.growth_baseline import build_baseline
from experiments.cli.growth import main, png_names
from experiments.running.growth_run import train_in_folder
from growth_ae.evaluation.pixels import psnr
from growth_ae.pca import fit_pca

FIXTURES = Path(__file__).parents[1] / "growth_ae" / "fixtures"
DATA, MODEL = FIXTURES / "discs.npz", FIXTURES / "tuned_v1.keras"


@pytest.fixture
def tiny(monkeypatch):
    monkeypatch.setattr(growth_ae, "build", runpy.run_path(FIXTURES / "tiny.py")["build"])


def run(*arguments, command=main, exit_code=0):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def start_training(out, *arguments, **environment):
    command = [sys.executable, FIXTURES / "tiny.py", "train", DATA, "--out", out, *arguments]
    return subprocess.Popen(command, env=os.environ | environment, stdout=-1, stderr=-1, text=True)


def history(folder):
    return json.loads((folder / "training.json").read_text())["history"]


def test_help_does_not_import_tensorflow():
    modules = "experiments.cli.growth, experiments.growth, experiments.growth_studies, experiments.benchmarks.growth"
    code = f"import sys, {modules}; print({{'tensorflow', 'numpy'}} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_a_folder_like_celeba_trains_encodes_and_decodes(tmp_path):
    folder = tmp_path / "img_align_celeba"
    folder.mkdir()
    for index, pixels in enumerate(np.load(DATA)["x_test"]):
        Image.fromarray(pixels).resize((178, 218)).save(folder / f"{index:06d}.jpg")
    (folder / "broken.jpg").touch()
    output = run("train", folder, "--out", tmp_path / "run", "--epochs", 1, "--width", 12)
    assert output.count("Warning: Skipped") == 1 and "broken.jpg" in output

    model = tmp_path / "run" / "growth.keras"
    assert "24 images of 240 bytes" in run("encode", model, folder, "--out", tmp_path / "codes.npz")
    run("decode", model, tmp_path / "codes.npz", "--out", tmp_path / "decoded")
    decoded = growth_ae.open_images(tmp_path / "decoded")
    assert decoded.names == [f"{index:06d}.png" for index in range(24)]
    assert psnr(growth_ae.open_images(folder).take(range(24)), decoded.take(range(24))) > 25
    assert "different model" in run("decode", MODEL, tmp_path / "codes.npz", "--out", tmp_path / "x", exit_code=1)


def test_decoded_names_stay_in_the_folder_and_apart():
    assert png_names(["../a.jpg", "cats/b.c.JPG"]) == [".._a.png", "cats_b.c.png"]
    assert png_names(["a.jpg", "A.png"]) == ["000000_a.png", "000001_A.png"]


@pytest.mark.parametrize(
    ("arguments", "tiles"),
    [(["reconstruct", MODEL, DATA], (12, 4)), (["interpolate", MODEL, DATA], (4, 4)), (["sample", MODEL], (8, 8))],
)
def test_pictures_are_drawn_and_never_overwritten(tmp_path, small_load, arguments, tiles):
    run(*arguments, "--out", tmp_path / "picture.png")
    assert Image.open(tmp_path / "picture.png").size == tuple(66 * count - 2 for count in tiles)
    assert "--force" in run(*arguments, "--out", tmp_path / "picture.png", exit_code=1)


@pytest.fixture(scope="module")
def loaded():
    return growth_ae.load(MODEL)


@pytest.fixture
def small_load(loaded, monkeypatch):
    """Saves loading and tracing the same model in every test."""
    monkeypatch.setattr(growth_ae, "load", lambda _: loaded)


def test_evaluate_puts_pca_beside_the_model(tmp_path, small_load, loaded):
    output = run("evaluate", MODEL, DATA, "--out", tmp_path, "--samples", 4, "--fid-samples", 0)
    scores, originals = json.loads((tmp_path / "metrics.json").read_text()), growth_ae.open_images(DATA, "test").draw(4)
    assert scores["model"]["psnr_db"] == pytest.approx(psnr(originals, loaded.reconstruct(originals)))
    assert abs(scores["model"]["psnr_db"] - scores["model_from_bytes"]["psnr_db"]) < 0.1
    assert scores["pca"]["components"] == 8 and "lossless, 4 images" in output


def test_the_experiment_draws_the_papers_figures(tmp_path, small_load, tiny):
    sizes = ["--samples", 2, "--curve-samples", 2, "--fid-samples", 0]
    run(DATA, "--out", tmp_path, "--preset", "tuned", "--epochs", 1, *sizes, command=growth.main)
    assert [point["step"] for point in json.loads((tmp_path / "metrics.json").read_text())["along_training"]] == [3, 14]
    figures = {path.stem for path in tmp_path.glob("*.png")}
    assert figures == {"along_training", "reconstructions", "interpolation", "samples_uniform", "samples_fitted"}


def test_the_studies_compare_every_setting(tmp_path, tiny):
    images = growth_ae.open_images(DATA)
    scores = growth_studies.train_and_score(images, images.draw(24), fit_pca(images.draw(100), 8), 1e-3)
    assert scores["disturbed_psnr_db"] < scores["psnr_db"]
    with mock.patch.object(growth_studies, "train_and_score", return_value=scores) as train:
        run(DATA, "--out", tmp_path, "--seeds", 1, "--radius", 0.2, command=growth_studies.main)
    settings = [{"noise_radius": 0.2}, {"growth": True, "seed": 0}, {"growth": False, "seed": 0}]
    assert [call.kwargs for call in train.call_args_list] == settings
    assert (tmp_path / "studies.png").exists()


def test_the_benchmark_times_the_same_network_and_every_feature(tiny):
    assert sum(np.prod(weight.shape) for weight in build_baseline().trainable_weights) == 851_616
    assert set(timings(8)) == {"train", "encode", "decode"}


def test_an_unwritable_folder_is_reported_before_the_data_is_read(tmp_path):
    (tmp_path / "file").touch()
    assert "Cannot write to" in run("train", "absent.npz", "--out", tmp_path / "file" / "run", exit_code=1)


def test_ctrl_c_saves_a_model_and_neither_a_full_disk_nor_another_run_replaces_it(tmp_path, tiny):
    def interrupt(trainer):
        if trainer.step == 3:
            signal.raise_signal(signal.SIGINT)

    with mock.patch(
        "experiments.cli.growth.train_in_folder", lambda **kw: train_in_folder(**kw, callbacks=[interrupt])
    ):
        assert "again to resume" in run("train", DATA, "--out", tmp_path, exit_code=130)
    assert growth_ae.load(tmp_path / "growth.keras").prior.is_fitted
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    assert "different seed" in run("train", DATA, "--out", tmp_path, "--seed", 1, exit_code=1)
    with mock.patch("os.fsync", side_effect=OSError(errno.ENOSPC, "No space left on device")):
        assert "No space left" in run("train", DATA, "--out", tmp_path, exit_code=1)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_killed_run_resumes(tmp_path, tiny):
    arguments = ["--epochs", "7", "--batch-size", "4"]
    process = start_training(tmp_path, *arguments)
    while not (tmp_path / "checkpoint.npz").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    process.kill()
    process.communicate()
    assert not (tmp_path / "growth.keras").exists()
    assert "Resuming from epoch" in run("train", DATA, "--out", tmp_path, *arguments)
    assert [report["step"] for report in history(tmp_path)] == [0, 250, 500, 750, 756]


def test_two_workers_match_one_and_only_the_chief_writes(tmp_path, tiny):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
    configs = [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in (0, 1)]
    workers = [start_training(tmp_path / str(index), TF_CONFIG=config) for index, config in enumerate(configs)]
    try:
        run("train", DATA, "--out", tmp_path / "alone")
        outputs = [worker.communicate(timeout=300) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0], outputs
    assert not (tmp_path / "1").exists() and outputs[1][0] == ""
    # Only the latent noise and the batch statistics differ.
    assert history(tmp_path / "0")[-1]["psnr_db"] == pytest.approx(history(tmp_path / "alone")[-1]["psnr_db"], abs=0.2)
    test = growth_ae.open_images(DATA, "test").draw(24)
    together, alone = (growth_ae.load(tmp_path / name / "growth.keras").reconstruct(test) for name in ("0", "alone"))
    assert psnr(test, together) == pytest.approx(psnr(test, alone), abs=0.2)
