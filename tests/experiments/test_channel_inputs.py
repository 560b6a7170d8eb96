"""What the commands do with their input files: find them, name the right option, and never overwrite them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from experiments.cli.channel import main

FIXTURES = Path(__file__).parents[1] / "channel_gan" / "fixtures"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()
    shutil.copy(FIXTURES / "flow_v1.keras", "run/channel.keras")
    np.save("tx.npy", np.load(FIXTURES / "flow_v1.npz")["x"])


def run(command):
    return CliRunner().invoke(main, command.split(), catch_exceptions=False)


def test_a_run_folder_stands_for_its_model_and_may_take_new_files():
    assert run("sample run tx.npy --seed 1 --out run/y.npy").exit_code == 0
    assert run("sample run/channel.keras tx.npy --seed 1 --out y.npy").exit_code == 0
    np.testing.assert_array_equal(np.load("run/y.npy"), np.load("y.npy"))
    assert "channel.keras does not exist" in run("sample . tx.npy --out y.npy").output


@pytest.mark.parametrize("output", ["onnx --out run/channel.keras", "savedmodel --out run", "savedmodel --out ."])
def test_the_model_in_a_run_folder_is_not_overwritten(output):
    assert "would overwrite the input run/channel.keras" in run(f"export run --format {output}").output
