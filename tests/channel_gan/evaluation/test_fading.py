"""The verdict on channels with a hidden state."""

import numpy as np
import pytest

from channel_gan.channels import ComplexAwgn, DopplerFading, PhaseNoise, draw_symbols, square_qam
from channel_gan.evaluation import evaluate
from channel_gan.report import write_report

X = draw_symbols(square_qam(4), 20_000, np.random.default_rng(0))
TAPS = DopplerFading(0.005, powers=(0.6, 0.3, 0.1))


def judge(stand_in, truth, model, time_varying=True):
    y = truth(X, np.random.default_rng(1))
    return evaluate(stand_in(model, np.zeros_like, X, time_varying=time_varying), X, y)


def failed(evaluation):
    return {check.name for check in evaluation.checks if not check.passed}


@pytest.mark.parametrize("channel", [TAPS, PhaseNoise()], ids=["taps", "phase"])
def test_another_trajectory_of_the_true_channel_passes_whatever_its_nmse(stand_in, channel):
    result = judge(stand_in, channel, channel)
    assert failed(result) == set()
    assert result.test.nmse_db == pytest.approx(0) and "NMSE does not judge" in result.notes[0]
    assert result.test.log_likelihood is None
    if channel is TAPS:
        assert result.fading.model.path_powers_db == pytest.approx(10 * np.log10(TAPS.powers), abs=1)


def through_a_receiver(x, rng, image=0.08):
    turned = PhaseNoise(0.01, snr_db=34)(x, rng)
    return turned + image * turned.conj()


def in_blocks(x, rng):
    gains = np.repeat(rng.normal(size=(len(x), 2)) @ [1, 1j], 60)[rng.integers(60) :][: len(x)]
    return ComplexAwgn(30)(x * gains, rng)


@pytest.mark.parametrize("channel", [through_a_receiver, in_blocks])
def test_neither_a_receivers_image_nor_the_start_of_blocks_gives_a_trajectory_away(stand_in, channel):
    assert failed(judge(stand_in, channel, channel)) == set()


@pytest.mark.parametrize(
    ("truth", "model", "names"),
    [
        (DopplerFading(0.01), DopplerFading(0.006), {"Fading speed", "Fades"}),
        (DopplerFading(0.01, k_db=5), DopplerFading(0.01), {"Fading depth"}),
        (PhaseNoise(0.03), PhaseNoise(0.015), {"Phase wander"}),
        (DopplerFading(0.005), DopplerFading(0.005, snr_db=17), {"Noise power"}),
        (TAPS, DopplerFading(0.005), {"Path powers"}),
        (through_a_receiver, lambda x, rng: through_a_receiver(x, rng, image=0), {"Noise power"}),
    ],
)
def test_each_fault_in_the_fading_is_named(stand_in, truth, model, names):
    assert names <= failed(judge(stand_in, truth, model))


def test_a_model_that_fades_each_row_on_its_own_fails_and_the_page_shows_the_fading(stand_in, tmp_path):
    def independent(x, rng):
        return x * (rng.standard_normal((len(x), 2)) @ [1, 1j]) / np.sqrt(2)

    result = judge(stand_in, DopplerFading(0.01), independent, time_varying=False)
    assert {"Gain over time", "Noise bursts"} <= failed(result) and "Noise shape" not in failed(result)
    # Rice's formula for the crossings of a level 10 dB below the RMS.
    rice = np.sqrt(2 * np.pi * 0.1) * 0.01 * np.exp(-0.1)
    assert result.metrics()["fading"]["measured"]["crossing_rate"] == pytest.approx(rice, rel=0.2)
    write_report(result, tmp_path / "report.html")
    assert "Mean fade duration" in (tmp_path / "report.html").read_text(encoding="utf-8")
