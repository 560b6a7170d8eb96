"""Predistorters are designed through a fitted model, and judged on the true amplifier with a new signal."""

import csv
import json
from pathlib import Path

import keras
import numpy as np
import pytest
from click.testing import CliRunner
from scipy.io import loadmat

import channel_gan
from channel_gan.capture import read_signal
from channel_gan.channels import ComplexAwgn, DopplerFading, PhaseNoise
from channel_gan.channels.amplifiers import crest_reduced, doherty
from channel_gan.dsp.signals import delayed
from channel_gan.evaluation.signal_quality import ChannelPlan, aclr_db, nmse_db
from channel_gan.predistortion import files, network, predistorter, suitability
from channel_gan.predistortion.layers import TermSum
from channel_gan.predistortion.polynomial import CANDIDATES
from channel_gan.predistortion.prediction import predict
from experiments.cli.channel import main

BAND, DRIVE, DELAY = 0.25, 300.0, 7
PLAN, INNER = ChannelPlan(BAND, spacing=1.1 * BAND), slice(100, -100)
X, NEW = (DRIVE * crest_reduced(rows, BAND, np.random.default_rng(rows)) for rows in (8000, 4000))


def link(sent):
    """With units, a delay and a carrier phase of its own."""
    return 2e-3 * np.exp(2j) * delayed(doherty(sent / DRIVE), DELAY)


def received(sent, through=link):
    y = through(sent)
    return y.std() * ComplexAwgn(50.0)(y / y.std(), np.random.default_rng(0))


def true_nmse_db(designed):
    return nmse_db(designed.gain * NEW[INNER], link(designed.apply(NEW))[INNER])


def run(*arguments):
    return CliRunner().invoke(main, ["predistort", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def model(quick_fit):
    return quick_fit(X, received(X))


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    """The command's results are in its `out`."""
    folder = tmp_path_factory.mktemp("predistortion")
    model.save(folder / "model.keras")
    np.save(folder / "<b>tx.npy", X)
    np.save(folder / "rx.npy", received(X))
    options = "--parameters", 201, "--format", "cf32", "--rx", folder / "rx.npy"
    result = run(folder / "model.keras", folder / "<b>tx.npy", "--out", folder / "out", *options)
    assert result.exit_code == 0 and "(predicted)" in result.output and "Back off" not in result.output
    return folder


@pytest.fixture(scope="module")
def designed(folder):
    return keras.models.load_model(folder / "out" / "predistorter.keras")


@pytest.fixture(scope="module")
def trained(model):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "ROUNDS", 250)
        return channel_gan.predistort(model, X[:3000], parameters=300, kind="network")


@pytest.fixture
def every_term():
    """Random coefficients on a sample of every sort of term."""
    rng = np.random.default_rng(0)
    used = [CANDIDATES[index] for index in rng.permutation(len(CANDIDATES))[:150]] + list(CANDIDATES[49:80:2])
    core = TermSum(*zip(*dict.fromkeys(used), strict=True))
    core.set_weights([rng.normal(0, 0.1, core.coefficients.shape)])
    return channel_gan.Predistorter(core, gain=1.0, peak=0.9 * DRIVE, limit=DRIVE, lead=-3)


def test_it_linearises_the_true_amplifier(designed):
    assert designed.parameters == 200
    assert designed.gain == pytest.approx(np.abs(link(X)).max() / DRIVE, rel=0.01)
    assert true_nmse_db(designed) < -48
    assert aclr_db(link(designed.apply(NEW))[INNER], PLAN).min() > aclr_db(link(NEW)[INNER], PLAN).min() + 20


def test_so_does_the_network(trained, tmp_path):
    assert trained.parameters <= 300 and true_nmse_db(trained) < -38
    trained.save(tmp_path / "network.keras")
    assert np.array_equal(keras.models.load_model(tmp_path / "network.keras").apply(NEW), trained.apply(NEW))
    files.write_coefficients(trained, tmp_path / "network.mat")
    assert loadmat(tmp_path / "network.mat")["value"].size == trained.parameters


def test_the_output_stays_where_the_model_is_known(designed, model):
    assert np.abs(designed.apply(10 * NEW)).max() <= 1.05 * model.input_range.peak[0]
    assert not model.input_band.is_left_by(designed.apply(NEW)[:, None])


def test_a_gain_out_of_reach_gets_the_back_off_that_reaches_it(designed, model):
    with pytest.warns(UserWarning, match="Back off by"):
        greedy = channel_gan.predistort(model, X, designed.gain * 10 ** (3 / 20), parameters=20)
    # The limit is a third of a decibel over the capture's peak.
    assert 2.4 <= greedy.back_off_db <= 3.5


def test_the_command_writes_what_the_predistorter_gives(folder, designed):
    assert np.allclose(read_signal(folder / "out" / "predistorted.cf32")[:], designed.apply(X), atol=1e-5 * DRIVE)
    predicted = json.loads((folder / "out" / "metrics.json").read_text())["predicted"]
    assert predicted["before"]["aclr_db"] == pytest.approx(aclr_db(link(X)[INNER], PLAN).min(), abs=1)
    assert predicted["after"]["nmse_db"] < -48 and predicted["second_model"]["nmse_db"] < -35
    page = (folder / "out" / "report.html").read_text(encoding="utf-8")
    assert "is a prediction" in page and "fitted to the capture" in page and "&lt;b&gt;tx" in page


def test_the_command_replaces_no_results_unasked(folder):
    result = run(folder / "model.keras", folder / "<b>tx.npy", "--out", folder / "out")
    assert result.exit_code == 1 and "--force" in result.output


def test_a_capture_of_another_amplifier_makes_the_models_disagree(designed, model):
    with pytest.warns(UserWarning, match="disagree"):
        predicted = predict(designed, model, NEW, channel_gan.Capture(X, received(X, lambda x: x)))
    assert predicted.scores["second_model"].aclr_db < 40 and "disagree" in predicted.warnings[0]


def test_the_documented_equation_gives_the_output_from_either_file(every_term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "coefficients.csv", "coefficients.mat":
        files.write_coefficients(every_term, name)
    page = (Path(__file__).parents[2] / "docs" / "predistortion.md").read_text(encoding="utf-8")
    (code,) = (block.partition("```")[0] for block in page.split("```python\n") if block.startswith("import numpy"))
    exec(code, names := {})
    assert np.allclose(names["predistorted"](NEW), every_term.apply(NEW), atol=1e-4 * DRIVE)
    rows, variables = (
        list(csv.DictReader(Path("coefficients.csv").read_text().splitlines())),
        loadmat("coefficients.mat"),
    )
    assert all(np.allclose([float(row[name]) for row in rows], variables[name].ravel()) for name in rows[0])


def test_blocks_join_without_a_seam(every_term, trained, monkeypatch):
    whole = [each.apply(NEW) for each in (every_term, trained)]
    monkeypatch.setattr(predistorter, "BLOCK_ROWS", 1500)
    assert np.allclose([each.apply(NEW) for each in (every_term, trained)], whole, atol=1e-4 * DRIVE)


@pytest.mark.parametrize("name", ["designed", "trained"])
def test_onnx_gives_the_same_waveform(name, request, tmp_path):
    onnxruntime, each = pytest.importorskip("onnxruntime"), request.getfixturevalue(name)
    files.export_onnx(each, tmp_path / "predistorter.onnx")
    x = NEW.astype(np.complex64).view(np.float32).reshape(1, -1, 2)
    (sent,) = onnxruntime.InferenceSession(tmp_path / "predistorter.onnx").run(["sent"], {"x": x})
    assert np.allclose(sent.ravel().view(np.complex64), each.apply(NEW), atol=1e-4 * DRIVE)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"x": X.real}, "complex samples"),
        ({"x": X[:100]}, "at least"),
        ({"x": 0 * X}, "some power"),
        ({"x": X * np.exp(1j * np.arange(len(X)))}, "capture had none"),
        ({"gain": -1}, "positive"),
        ({"parameters": 10, "kind": "network"}, "or more for a network"),
        ({"kind": "table"}, "one of"),
    ],
)
def test_bad_arguments_are_named(model, change, words):
    with pytest.raises(ValueError, match=words):
        channel_gan.predistort(model, **{"x": X, **change})


@pytest.mark.parametrize(
    ("channel", "words"),
    [
        (lambda x, rng: ComplexAwgn(20.0)(np.column_stack([x, 1j * x]), rng), "2 complex column"),
        (lambda x, rng: ComplexAwgn(0.0)(0 * x, rng), "hardly follows x"),
        (DopplerFading(0.002, snr_db=30.0), "fades"),
    ],
)
def test_a_link_that_cannot_be_predistorted_is_refused(quick_fit, channel, words):
    x = X / X.std()
    with pytest.raises(ValueError, match=words):
        channel_gan.predistort(quick_fit(x, channel(x, np.random.default_rng(0)), forbid=["wiener_hammerstein"]), x)


def test_a_wandering_carrier_phase_is_not_fading(quick_fit):
    x = X / X.std()
    model = quick_fit(x, PhaseNoise(0.01, snr_db=35.0)(x, np.random.default_rng(0)), forbid=["wiener_hammerstein"])
    assert model.time_varying and not suitability.held_still(model, x).time_varying
