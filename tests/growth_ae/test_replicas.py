import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def runs(saved):
    script = Path(__file__).with_name("train_on_replicas.py")
    finished = subprocess.run([sys.executable, script, saved / "discs.npz"], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_replicas_draw_differently_learn_and_end_alike(runs, recipe):
    run = runs[recipe]
    assert run["batches"][0] != run["batches"][1]
    assert run["noise"][0] != run["noise"][1]
    assert run["psnr_db"][-1] > run["psnr_db"][0]
    assert run["same_weights"]


def test_two_replicas_match_one_device(runs):
    assert runs["tuned"]["batches"][0] + runs["tuned"]["batches"][1] == runs["one_device"]["batches"][0]
    # Only the latent noise and the batch statistics differ.
    assert runs["tuned"]["psnr_db"][-1] == pytest.approx(runs["one_device"]["psnr_db"][-1], abs=0.2)
