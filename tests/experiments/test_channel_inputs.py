"""What the commands do with their input files: find them, name the right option, and never overwrite them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from channel_gan import write_signal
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


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("fit swapped.cs16 tx.npy", "Give --tx-dtype as ci16_be"),
        ("fit tx.npy swapped.cs16", "Give --rx-dtype as ci16_be"),
        ("fit link.npz link.npz --tx-key tx", "Choose one with --rx-key."),
        ("fit tx.npy tx.npy --rx-columns 7", "Choose with --rx-columns."),
        ("fit tx.npy wrapped.bin --rx-dtype int8", "Check --rx-dtype."),
    ],
)
def test_errors_and_warnings_name_the_option_of_the_right_side(arguments, words):
    noise = np.random.default_rng(0).normal(size=4000)
    (500 * noise).astype(">i2").tofile("swapped.cs16")
    (128 + 20 * noise).astype("u1").tofile("wrapped.bin")
    np.savez("link.npz", tx=noise, rx=noise)
    output = run(f"{arguments} --no-align --out new").output
    assert words in output
    assert "`" not in output


def test_the_files_that_a_collection_names_are_not_overwritten():
    x = np.load("tx.npy")
    write_signal("tx.sigmf-meta", [x], len(x))
    meta = json.loads(Path("tx.sigmf-meta").read_text())
    meta["global"]["core:dataset"] = Path("tx.sigmf-data").rename("samples.cf32").name
    Path("tx.sigmf-meta").write_text(json.dumps(meta))
    Path("link.sigmf-collection").write_text(json.dumps({"collection": {"core:streams": [{"name": "tx"}]}}))
    command = "sample run link.sigmf-collection --tx-key tx --out"
    for out in ("tx.sigmf-data", "samples.cf32"):
        assert "would overwrite the input" in run(f"{command} {out}").output
    assert run(f"{command} y.sigmf-meta").exit_code == 0
