"""The `channel-gan` command. Most tests hand it a model that is already fitted, in place of training a new one."""

import copy
import errno
import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.io import savemat

import channel_gan
import channel_gan.report
from channel_gan.capture import read_signal, write_signal
from channel_gan.evaluation.signal_quality import ChannelPlan, aclr_db
from experiments.cli.channel import main
from experiments.running import channel_fit


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def refused(result, *words):
    return result.exit_code == 1 and result.output.count("Error:") == 1 and all(word in result.output for word in words)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, amplifier, flow_memory_model):
    """A new capture of the amplifier, and its model, in the working folder."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(5)
    x = (rng.normal(size=(3000, 2)) @ [1, 1j] / np.sqrt(2)).astype(np.complex64)
    y = amplifier(x, rng)
    np.save("tx.npy", x)
    np.save("rx.npy", y)
    flow_memory_model.save("model.keras")
    return x, y


@pytest.fixture
def trained(monkeypatch, flow_memory_model):
    """Replace training by the fitted model, and collect the rows that training was given."""
    given = []
    monkeypatch.setattr(flow_memory_model, "record", copy.copy(flow_memory_model.record))
    monkeypatch.setattr(
        channel_fit, "fit_with_progress", lambda capture, **_: given.append(capture.x) or flow_memory_model
    )
    return given


@pytest.fixture
def earlier_run(tmp_path):
    (tmp_path / "run").mkdir()
    for name in ("channel.keras", "metrics.json", "report.html"):
        (tmp_path / "run" / name).write_text("earlier")
    return contents(tmp_path / "run")


def test_help_imports_nothing_heavy():
    script = (
        "import sys\n"
        "from experiments import image_link, modem\n"
        "from experiments.benchmarks import modem as benchmark\n"
        "from experiments.cli.channel import main\n"
        "for command in (main, *main.commands.values(), image_link.main, modem.main, benchmark.main):\n"
        "    command(['--help'], standalone_mode=False)\n"
        "assert not {'tensorflow', 'keras', 'numpy'} & set(sys.modules)"
    )
    assert (
        "--rx-columns"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, text=True).stdout
    )


def test_the_commands_offer_every_method():
    assert tuple(channel_fit.METHOD.choices) == channel_gan.METHODS


def test_fit_aligns_one_file_s_two_signals_and_fails_a_barely_trained_model(files, tmp_path):
    x, y = files
    savemat("<both>.mat", {"sent": x, "received": np.concatenate([0.01 * y[:37].conj(), y])})
    keys = ("--tx-key", "sent", "--rx-key", "received")
    result = run("fit", "<both>.mat", "<both>.mat", *keys, "--method", "mse", "--epochs", 200, "--out", "run")
    assert result.exit_code == 0 and "Fail: " in result.stdout and result.stderr == ""
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["alignment"]["delay"] == pytest.approx(37, abs=1) and metrics["alignment"]["cfo"] == 0
    assert metrics["verdict"]["status"] == metrics["verdict"]["response"]["status"] == "fail"
    assert metrics["verdict"]["passed"] is False and metrics["baseline"]["nmse_db"] < -20
    assert "&lt;both&gt;.mat" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert channel_gan.load("run/channel.keras").method == "mse"


def test_fit_never_shows_the_learner_the_test_rows_and_force_replaces_a_run(files, trained, earlier_run, tmp_path):
    assert refused(run("fit", "tx.npy", "rx.npy", "--out", "run"), "--force") and trained == []
    assert run("fit", "tx.npy", "rx.npy", "--no-align", "--out", "run", "--force").exit_code == 0
    assert np.array_equal(trained[0], files[0][:2400])
    now = contents(tmp_path / "run")
    assert now.keys() == earlier_run.keys() and b"earlier" not in now.values()


def test_an_unwritable_folder_is_refused_before_training(trained):
    assert refused(run("fit", "tx.npy", "rx.npy", "--out", "tx.npy/run"), "Cannot write") and trained == []


def test_ctrl_c_saves_the_model_and_spares_an_earlier_run(trained, flow_memory_model, earlier_run, tmp_path):
    flow_memory_model.record.interrupted = True
    assert run("fit", "tx.npy", "rx.npy", "--out", "new").exit_code == 130
    assert channel_gan.load("new/channel.keras").record.interrupted
    result = run("fit", "tx.npy", "rx.npy", "--out", "run", "--force")
    assert result.exit_code == 130 and "unfinished-1.keras" in result.stderr
    assert earlier_run.items() < contents(tmp_path / "run").items()


def test_a_disk_that_fills_during_the_report_loses_nothing(trained, earlier_run, tmp_path, monkeypatch):
    def half_written(_, path, **__):
        path.write_text("<html")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(channel_gan.report, "write_report", half_written)
    assert refused(run("fit", "tx.npy", "rx.npy", "--out", "run", "--force"), "No space left", "unfinished-1.keras")
    now = contents(tmp_path / "run")
    assert now.pop("unfinished-1.keras") and now == earlier_run


def test_evaluate_scores_a_new_capture_and_can_match_its_carrier_phase(files, flow_memory_model, tmp_path):
    x, y = files
    np.save("turned.npy", 1j * y)
    expected = 10 * np.log10(np.sum(np.abs(y - flow_memory_model.mean(x)) ** 2) / np.sum(np.abs(y) ** 2))
    for options, nmse_db in ((["--out", "strict"], 3), (["--out", "matched", "--match-link"], expected)):
        assert run("evaluate", "model.keras", "tx.npy", "turned.npy", *options).exit_code == 0
        metrics = json.loads((tmp_path / options[1] / "metrics.json").read_text())
        assert metrics["test"]["nmse_db"] == pytest.approx(nmse_db, abs=0.3)
        assert ("--match-link" in " ".join(metrics["verdict"]["findings"])) == (options[1] == "strict")


def test_the_channel_plan_sets_the_aclr_and_is_checked_before_training(files, trained, tmp_path):
    plan = "--bandwidth", 4e6, "--carriers", 2, "--channel-spacing", 3e6
    assert refused(run("fit", "tx.npy", "rx.npy", *plan, "--out", "run"), "--sample-rate") and trained == []
    assert run("fit", "tx.npy", "rx.npy", "--carriers", 2, "--out", "run").exit_code == 2
    assert (
        run("evaluate", "model.keras", "tx.npy", "rx.npy", *plan, "--sample-rate", 20e6, "--out", "run").exit_code == 0
    )
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    expected = aclr_db(files[1], ChannelPlan(0.2, carriers=2, spacing=0.15))
    assert metrics["measured"]["aclr_sides_db"] == pytest.approx(expected, abs=0.5)
    assert "2 MHz wide" in (tmp_path / "run/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("suffix", [".npy", ".cf32", ".sigmf-meta", ".mat", ".csv"])
def test_sample_writes_what_python_draws_in_one_piece(files, flow_memory_model, monkeypatch, suffix):
    monkeypatch.setattr(channel_gan, "load", lambda _: flow_memory_model)  # Its sampler is already compiled.
    x = np.tile(files[0], 25)
    x.tofile("long.cf32")
    result = run("sample", "model.keras", "long.cf32", "--seed", 3, "--out", f"out/y{suffix}")
    assert result.exit_code == 0 and result.stderr == ""
    assert np.allclose(read_signal(f"out/y{suffix}")[:], flow_memory_model.sample(x, seed=3), rtol=0, atol=1e-6)


@pytest.mark.filterwarnings("default")
def test_sample_gives_the_mean_and_warns_once_outside_the_valid_range(files, flow_memory_model):
    np.save("loud.npy", 5 * files[0])
    result = run("sample", "model.keras", "loud.npy", "--mean", "--out", "y.npy")
    assert result.exit_code == 0 and result.stderr.count("Warning:") == 1
    with pytest.warns(UserWarning, match="range"):
        assert np.array_equal(np.load("y.npy"), flow_memory_model.mean(5 * files[0]))


def test_a_bad_row_late_in_the_input_leaves_the_earlier_output(files, tmp_path):
    np.save("bad.npy", np.append(np.tile(files[0], 25), np.nan))
    (tmp_path / "y.npy").write_text("earlier")
    before = contents(tmp_path)
    assert refused(run("sample", "model.keras", "bad.npy", "--out", "y.npy"), "bad.npy", "NaN")
    assert contents(tmp_path) == before


def test_export_replaces_its_own_output_only(gan_model, tmp_path):
    gan_model.save("gan.keras")
    for _ in range(2):
        result = run("export", "gan.keras", "--format", "savedmodel", "--out", "saved")
        assert result.exit_code == 0 and "matches the Keras model" in result.stdout
    assert (tmp_path / "saved/saved_model.pb").is_file()
    assert refused(run("export", "gan.keras", "--format", "savedmodel", "--out", "saved/variables"), "did not write")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("sample model.keras tx.npy --out tx.npy", "overwrite the input tx.npy"),
        ("sample model.keras tx.npy --out link.npy", "overwrite the input tx.npy"),
        ("sample model.keras tx.sigmf-meta --out tx.sigmf-data", "overwrite the input"),
        ("export model.keras --format onnx --out model.keras", "overwrite the input"),
        ("export model.keras --format savedmodel --out .", "overwrite the input"),
        ("sample model.keras tx.npy --out y.xlsx", "y.xlsx names no format"),
        ("sample model.keras real.npy --out y.npy", "--tx-columns"),
        ("sample tx.npy tx.npy --out y.npy", "tx.npy cannot be opened as a channel model"),
        ("evaluate model.keras tx.npy real.npy --no-align --out run", "--rx-columns"),
        ("fit tx.npy missing.npy --out run", "missing.npy does not exist"),
        ("fit short.npy short.npy --no-align --out run", "short.npy as y: Too few rows"),
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(files, tmp_path, arguments, words):
    x, _ = files
    np.save("real.npy", x.real)
    np.save("short.npy", x[:300])
    write_signal("tx.sigmf-meta", [x], len(x))
    (tmp_path / "link.npy").symlink_to("tx.npy")
    before = contents(tmp_path)
    assert refused(run(*arguments.split()), words)
    assert {path.name: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
