"""What x still explains in the residual is found and named, even where the model's noise makes up for it."""

import re

import numpy as np
import pytest
from scipy import signal

from channel_gan.dataset.capture import Capture
from channel_gan.dsp.signals import delayed
from channel_gan.evaluation import evaluate
from experiments.studies.planted_faults import oversampled, real, stand_in, white

ROWS = 6000
RNG = np.random.default_rng(0)
WHITE, NARROW, REAL = (waveform(ROWS, RNG) for waveform in (white, oversampled, real))
TAIL = np.append(1, 0.05 * white(700, RNG) * np.exp(-np.arange(700) / 400))


def verdict(x, y, mean, memory=0, **capture):
    """On a model that calls all that it misses white noise, as a fitted one would."""
    spread, noise = np.std(y - mean(x), axis=0), white if np.iscomplexobj(y) else real

    def channel(x, rng):
        return mean(x) + spread * noise(x.size if y.ndim > 1 else len(x), rng).reshape(len(x), *y.shape[1:])

    return evaluate(stand_in(channel, mean, x, memory=memory), Capture(x, y, **capture))


def noisy(y):
    return y + 0.01 * (white if np.iscomplexobj(y) else real)(y.size, np.random.default_rng(1)).reshape(y.shape)


def tone(frequency):
    return np.exp(2j * np.pi * frequency * np.arange(ROWS))


@pytest.mark.parametrize(
    ("x", "missed", "name", "words"),
    [
        (
            WHITE,
            0.5 * delayed(WHITE, 312),
            "Echoes",
            r"An echo at 312 samples \(312 µs\) is not in the model.* -7.\d dB",
        ),
        (NARROW, 0.02j * delayed(NARROW, 40), "Echoes", "An echo at 40 samples"),
        (REAL, -0.02 * delayed(REAL, 1500), "Echoes", r"An echo at 1,500 samples \(1.5 ms\)"),
        (NARROW, signal.lfilter(TAIL, 1, NARROW) - NARROW, "Echoes", r"Echoes from \d\d? to [3-6]\d\d samples"),
        (NARROW, 0.02 * NARROW.conj(), "I/Q image", r"image.* -3(3.9|4.\d) dB"),
        (NARROW, 0.01 * NARROW * (np.abs(NARROW) ** 2 - 2), "Nonlinearity", "envelope"),
        (WHITE, 0.02 * WHITE * (np.abs(delayed(WHITE, 1)) ** 2 - 1), "Nonlinearity", "envelope"),
        (REAL, 0.02 * (REAL**2 - 1), "Nonlinearity", "envelope"),
        (WHITE, 0.02 * WHITE * tone(0.0123), "Frequency offset", "offset by 12.3 kHz"),
        (NARROW, NARROW * (tone(-0.002) - 1), "Frequency offset", "offset by -2 kHz"),
        (NARROW, delayed(NARROW, 77) - NARROW, "Gain, phase and timing", "a lag of 77 samples"),
    ],
)
def test_each_fault_gets_its_own_name_and_the_noise_is_not_blamed(x, missed, name, words):
    result = verdict(x, noisy(x + missed), lambda x: x, sample_rate=1e6)
    assert result.status == "fail" and re.search(words, " ".join(result.findings[:2]))
    assert [check.name for check in result.checks if check.failed][0] == name
    assert result.topics["noise"].status == "inconclusive"


def test_two_faults_are_both_named():
    y = noisy(WHITE + 0.1 * delayed(WHITE, 9) + 0.05 * WHITE.conj())
    assert {check.name for check in verdict(WHITE, y, lambda x: x).checks if check.failed} == {"Echoes", "I/Q image"}


def test_an_echo_far_below_the_noise_is_no_fault():
    assert verdict(WHITE, noisy(WHITE + 0.003 * delayed(WHITE, 50)), lambda x: x).passed


def test_an_echo_between_antennas_is_named_with_its_column():
    x = np.column_stack([WHITE, NARROW])
    y = noisy(x + np.outer(delayed(WHITE, 30), [0, 0.1]))
    assert "An echo at 30 samples is not in the model in column 1" in verdict(x, y, lambda x: x).findings[0]


def test_an_error_at_one_peak_is_caught_by_the_baseline():
    peak = np.abs(WHITE).max()
    result = verdict(WHITE, noisy(WHITE), lambda x: np.where(np.abs(x) < peak, x, 0))
    assert [check.name for check in result.checks if check.failed] == ["Predictable signal"]
    assert f"reaches {peak:.3g}" in result.findings[0]


def test_arrays_that_were_never_aligned_fail_with_their_lag():
    result = verdict(WHITE, noisy(delayed(WHITE, 300)), np.zeros_like)
    assert "y lags x by 300 samples" in result.findings[0]
    assert result.headline.startswith("Fail: it explains almost nothing of y")


def test_a_model_of_an_unrelated_signal_fails_and_one_of_a_very_noisy_link_is_inconclusive():
    other = white(ROWS, np.random.default_rng(2))
    unrelated = verdict(WHITE, other, np.zeros_like)
    assert [check.name for check in unrelated.checks if check.failed] == ["Unexplained power"]
    faint = verdict(WHITE, 0.2 * WHITE + other, lambda x: 0.2 * x)
    assert {finding.status for finding in faint.topics.values()} == {"inconclusive"}
    assert "explains almost nothing" in faint.findings[0]


@pytest.mark.parametrize("time_varying", [False, True])
def test_silent_test_rows_are_inconclusive(time_varying):
    model = stand_in(lambda x, rng: x + 0.01 * white(len(x), rng), lambda x: x, WHITE, time_varying=time_varying)
    result = evaluate(model, 0 * WHITE, noisy(0 * WHITE))
    assert result.headline.startswith("Inconclusive: the test samples hold no signal; its noise matches")
    assert result.topics["variation"].status == "inconclusive"


def test_a_long_echo_that_the_model_has_is_tested_only_where_its_source_was_recorded():
    def mean(x):
        return x + 0.5 * delayed(x, 4000)

    earlier = white(ROWS, np.random.default_rng(2))
    y = noisy(mean(np.append(earlier, WHITE))[ROWS:])
    model = stand_in(lambda x, rng: mean(x) + 0.01 * white(len(x), rng), mean, WHITE, memory=4096)
    result = evaluate(model, WHITE, y)
    assert result.passed and result.test.nmse_db == pytest.approx(-41, abs=0.3)


def test_an_outage_is_named():
    result = evaluate(stand_in(lambda x, _: noisy(x), lambda x: x, WHITE), WHITE, 0 * WHITE)
    assert result.status == "fail" and result.findings == ["y is constant on the test samples, as in an outage."]
