"""The verdict on channels with a hidden state."""

import re

import numpy as np
import pytest

from channel_gan.channels import ComplexAwgn, DopplerFading, FadingAmplifier, PhaseNoise, draw_symbols, square_qam
from channel_gan.dataset.capture import Capture
from channel_gan.evaluation import evaluate, hold_out
from channel_gan.report import write_report
from experiments.studies.planted_faults import FAULTS, LINKS, oversampled

X = draw_symbols(square_qam(4), 20_000, np.random.default_rng(0))
TAPS = DopplerFading(0.005, powers=(0.6, 0.3, 0.1))


def verdict(stand_in, truth, model, time_varying=True):
    y = truth(X, np.random.default_rng(1))
    return evaluate(stand_in(model, np.zeros_like, X, time_varying=time_varying), X, y)


def failed(evaluation):
    return {check.name for check in evaluation.checks if check.failed}


@pytest.mark.parametrize("channel", [TAPS, PhaseNoise()], ids=["taps", "phase"])
def test_another_trajectory_of_the_true_channel_passes_whatever_its_nmse(stand_in, channel):
    result = verdict(stand_in, channel, channel)
    assert result.passed
    assert result.test.nmse_db == pytest.approx(0) and "hidden state" in result.notes[0]
    assert result.test.log_likelihood is None
    if channel is TAPS:
        assert result.fading.model.path_powers_db == pytest.approx(10 * np.log10(TAPS.powers), abs=1)


def through_a_receiver(x, rng, image=0.08):
    turned = PhaseNoise(0.01, snr_db=34)(x, rng)
    return turned + image * turned.conj()


def shifted(x, rng):
    return DopplerFading(0.005)(x, rng) * np.exp(2j * np.pi * 0.002 * np.arange(len(x)))


def scintillating(x, rng):
    return PhaseNoise(0.01, snr_db=30)(x * (1 + 0.1 * np.sin(np.arange(len(x)) / 100)), rng)


def with_weak_echo(x, rng):
    return DopplerFading(0.005, snr_db=30)(x, rng) + 0.08 * DopplerFading(0.005, snr_db=99)(np.roll(x, 200), rng)


def in_blocks(x, rng):
    gains = np.repeat(rng.normal(size=(len(x), 2)) @ [1, 1j], 60)[rng.integers(60) :][: len(x)]
    return ComplexAwgn(30)(x * gains, rng)


@pytest.mark.parametrize("channel", [through_a_receiver, in_blocks])
def test_neither_a_receivers_image_nor_the_start_of_blocks_gives_a_trajectory_away(stand_in, channel):
    assert failed(verdict(stand_in, channel, channel)) == set()


@pytest.mark.parametrize(
    ("truth", "model", "names"),
    [
        (DopplerFading(0.01), DopplerFading(0.006), {"Fading speed", "Fades"}),
        (DopplerFading(0.01, k_db=5), DopplerFading(0.01), {"Fading depth"}),
        (PhaseNoise(0.03), PhaseNoise(0.015), {"Phase wander"}),
        (DopplerFading(0.005), DopplerFading(0.005, snr_db=17), {"Noise power"}),
        (TAPS, DopplerFading(0.005), {"Path powers"}),
        (through_a_receiver, lambda x, rng: through_a_receiver(x, rng, image=0), {"I/Q image"}),
        (DopplerFading(0.005), shifted, {"Doppler spectrum"}),
        (PhaseNoise(0.01, snr_db=30), scintillating, {"Amplitude"}),
        (with_weak_echo, DopplerFading(0.005, snr_db=30), {"Weak paths"}),
        (lambda x, rng: TAPS(np.roll(x, 20), rng), TAPS, {"Timing"}),
    ],
)
def test_each_fault_in_the_fading_is_named(stand_in, truth, model, names):
    assert names <= failed(verdict(stand_in, truth, model))


def test_a_model_that_fades_each_row_on_its_own_fails_and_the_page_shows_the_fading(stand_in, tmp_path):
    def independent(x, rng):
        return x * (rng.standard_normal((len(x), 2)) @ [1, 1j]) / np.sqrt(2)

    result = verdict(stand_in, DopplerFading(0.01), independent, time_varying=False)
    assert "Gain over time" in failed(result) and result.topics["noise"].status == "inconclusive"
    # Rice's formula for the crossings of a level 10 dB below the RMS.
    rice = np.sqrt(2 * np.pi * 0.1) * 0.01 * np.exp(-0.1)
    assert result.metrics()["fading"]["measured"]["crossing_rate"] == pytest.approx(rice, rel=0.2)
    write_report(result, tmp_path / "report.html")
    assert "Mean fade duration" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_phase_noise_is_called_phase_noise_and_has_no_k_factor(stand_in, tmp_path):
    result = verdict(stand_in, PhaseNoise(), PhaseNoise())
    assert result.fading.kind == "phase noise" and result.metrics()["fading"]["measured"]["k_factor_db"] is None
    write_report(result, tmp_path / "report.html")
    page = re.sub(r"base64,[^\"]*", "", (tmp_path / "report.html").read_text(encoding="utf-8")).lower()
    assert "phase noise" in page and "rician" not in page and "fad" not in page


def test_a_few_fades_are_inconclusive_and_the_training_rows_count_as_evidence(stand_in):
    slow = DopplerFading(2e-4)
    result = verdict(stand_in, slow, slow)
    assert result.status == "inconclusive"
    assert re.search(r"only \d deep fades.* times as much", " ".join(result.topics["variation"].reasons))

    channel = DopplerFading(0.002)
    model = stand_in(channel, np.zeros_like, X, time_varying=True)
    train, test = hold_out(X, channel(X, np.random.default_rng(1)), fraction=0.1)
    assert evaluate(model, test).topics["variation"].status == "inconclusive"
    assert evaluate(model, test, train=train).topics["variation"].status == "pass"


def test_every_stretch_between_breaks_counts_and_the_jumps_at_them_do_not(stand_in):
    rng, channel = np.random.default_rng(1), PhaseNoise(0.01, snr_db=30)
    y = np.concatenate([channel(part, rng) for part in np.split(X, 20)])
    model = stand_in(channel, np.zeros_like, X, time_varying=True)
    result = evaluate(model, Capture(X, y, breaks=range(0, len(X), 1000)))
    assert result.passed and result.fading.rows > 0.9 * len(X)


def test_a_slight_wander_keeps_its_nmse_and_a_wrong_phase_is_not_tracked_away(stand_in):
    def wandering(x, rng):
        return ComplexAwgn(30)(x * np.exp(0.06j * DopplerFading(0.004, 99)(np.ones(len(x)), rng).real), rng)

    model, y = stand_in(wandering, lambda x: x, X, time_varying=True), wandering(X, np.random.default_rng(1))
    right = evaluate(model, X, y)
    assert right.passed and re.search(r"to -2[56].\d dB, and to -(29|30).\d dB once", right.headline)
    assert failed(evaluate(model, X, np.exp(0.2j) * y)) == {"Mean gain"}
    assert evaluate(model, X, np.exp(0.2j) * y, match_link=True).passed


def between_samples(snr_db):
    def channel(x, rng):
        lags = np.arange(-6, 15)
        paths = (np.convolve(x, np.sinc(lags - delay))[6 : 6 + len(x)] for delay in (0, 0.7, 1.4, 2.5, 5.3))
        return ComplexAwgn(snr_db)(sum(0.45 * DopplerFading(0.001, 99)(path, rng) for path in paths), rng)

    return channel


def behind_an_amplifier(snr_db):
    return FadingAmplifier(DopplerFading(0.003, snr_db))


@pytest.mark.parametrize("channel", [between_samples, behind_an_amplifier])
def test_tracking_reaches_the_noise_so_that_a_fault_in_it_shows(stand_in, channel):
    x = oversampled(15_000, np.random.default_rng(0))
    result = evaluate(
        stand_in(channel(23), np.zeros_like, x, time_varying=True), x, channel(25)(x, np.random.default_rng(1))
    )
    assert float(re.match(r"Its noise is (\S+) dB stronger", result.findings[0])[1]) == pytest.approx(2, abs=0.4)


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_of_the_benchmark_is_the_first_finding_on_a_fading_link(stand_in, fault):
    rng, link = np.random.default_rng(0), LINKS["Rayleigh"]
    (truth, words), x = FAULTS[fault](link, rng), link.waveform(12_000, rng)
    result = evaluate(stand_in(link, link.mean, x, time_varying=True), x, truth(x, rng))
    assert result.status == "fail" and re.search(words, result.findings[0])


def test_a_link_that_was_sounded_with_a_plain_carrier_gets_a_result(stand_in):
    x, channel = np.exp(0.3j * np.arange(8000)), DopplerFading(0.01)
    model, y = stand_in(channel, np.zeros_like, x, time_varying=True), channel(x, np.random.default_rng(1))
    assert evaluate(model, x, y).passed
    assert failed(evaluate(model, x, 2 * y)) == {"Path powers"}


def test_stretches_too_short_to_follow_a_gain_in_are_refused(stand_in):
    with pytest.raises(ValueError, match="unbroken runs"):
        evaluate(stand_in(TAPS, np.zeros_like, X, time_varying=True), X[:700], X[:700], breaks=range(0, 700, 7))
