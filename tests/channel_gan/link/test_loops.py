"""A transmitter that plays one waveform in a loop."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import channel_gan
from channel_gan import Capture
from channel_gan.dataset.pairs import Pairs
from channel_gan.link.memory import find_memory


def waveform(rows, rng, band=0.3):
    x = signal.fftconvolve(rng.normal(size=(rows + 1000, 2)) @ [1, 1j], signal.firwin(1001, band), "valid")
    return x / x.std()


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(110, 5000), st.floats(2, 6), st.sampled_from([0.05, 0.9]), st.integers(0, 1000))
def test_no_place_in_a_loop_is_both_trained_on_and_held_out(period, repeats, band, seed):
    rng = np.random.default_rng(seed)
    # The second recording starts anywhere, and is weaker.
    lengths, starts = (int(repeats * period) + 5000, period // 2), rng.integers(period, size=2)
    places = np.concatenate(
        [(start + np.arange(length)) % period for start, length in zip(starts, lengths, strict=True)]
    )
    x = waveform(period, rng, band)[places] * np.repeat([1, 0.8], lengths)
    pairs = Pairs.prepare(Capture(x, x, breaks=lengths[:1]))
    train, held_out = (set(places[rows]) for rows in pairs.rows())
    assert pairs.loop.period == period and not train & held_out
    assert len(held_out) == pytest.approx(period / 10, rel=0.25)


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.choice([-1.0, 1.0], 300),
        lambda rng: waveform(20_000, rng, 0.005) * np.exp(0.8j * np.arange(20_000)),
        lambda rng: np.linspace(0, 1, 20_000),
        lambda rng: np.repeat([-1.0, 1.0], 10_000),
        lambda rng: np.where(np.arange(20_000) % 500 < 100, np.cos(np.arange(20_000) % 500), rng.normal(size=20_000)),
    ],
    ids=["short", "narrow-band", "sweep", "step", "preamble"],
)
def test_other_inputs_are_no_loop(make):
    x = make(np.random.default_rng(0))
    assert Pairs.prepare(Capture(x, x)).loop is None


def test_a_short_list_of_symbols_is_trained_on_whole():
    x = np.tile(np.arange(16.0), 500)
    assert set(x[Pairs.prepare(Capture(x, x)).rows()[0]]) == set(x)


@pytest.mark.parametrize("burst", [1, 150])
def test_a_looped_pulse_or_burst_is_both_trained_on_and_held_out(burst):
    x = np.tile(np.r_[np.zeros(125), np.random.default_rng(0).normal(size=burst), np.zeros(875 - burst)], 31)
    pairs = Pairs.prepare(Capture(x, x))
    assert pairs.loop.period == 1000 and 0.03 < pairs.is_held_out[x != 0].mean() < 0.2


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_echo_is_found_from_a_short_loop(seed):
    rng = np.random.default_rng(seed)
    x = np.tile(rng.normal(size=500), 40)
    y = np.roll(x, 1) + 0.5 * np.roll(x, 3) + 0.05 * np.roll(x, 30) + 0.01 * rng.normal(size=len(x))
    assert 30 <= find_memory(Pairs.prepare(Capture(x, y)), None).linear <= 48


def test_a_model_of_a_loop_holds_for_another_waveform_and_the_report_says_how_well():
    rng = np.random.default_rng(0)

    def amplifier(x):
        filtered = np.convolve(x, [0.2, 0.7, 0.2], "same")
        return np.convolve(filtered / (1 + np.abs(filtered) ** 4) ** 0.25, [1, 0.3j, 0.1])[: len(x)]

    x, other = np.resize(waveform(400, rng), 20_000), waveform(5000, rng) * 0.6
    train, test = channel_gan.hold_out(x, amplifier(x) + rng.normal(size=(len(x), 2)) @ [0.002, 0.002j])
    model = channel_gan.fit(train.x, train.y, epochs=1)
    # A filter as long as the loop repeats it exactly, and gives about 0 dB here.
    error = np.var((model.mean(other) - amplifier(other))[50:-50]) / np.var(amplifier(other))
    assert model.memory < 20 and 10 * np.log10(error) < -35
    note = channel_gan.evaluate(model, test.x, test.y, train=train).notes[0]
    assert -55 < float(re.search(r"every 400 rows.*NMSE is (\S+) dB", note)[1]) < -35
