"""What belongs to the channel stays, and what cannot be learned is refused."""

import numpy as np
import pytest
from scipy import signal

from channel_gan.alignment import align
from channel_gan.capture import Signal, read_signal
from channel_gan.dataset.alignment import Alignment

N = 20_000
ALIGNED = {
    "bpsk": lambda b: (x := b.bpsk(), b.noisy(x, 0)),
    "uniform gain": lambda b: (x := b.bpsk(), x * b.rng.random(N)),
    "only the variance depends on x": lambda b: (x := b.bpsk(), (2 + x) * b.rng.normal(size=N)),
    "square law": lambda b: (x := b.gaussian().real, b.noisy(x * x, 20)),
    "new fade every row": lambda b: (x := b.gaussian(), b.noisy(x * b.gaussian(), 20)),
    "block fading in wide rows": lambda b: (
        (x := b.gaussian((N, 4))).view(float),
        b.noisy(np.fft.ifft(np.fft.fft(x) * np.fft.fft(b.gaussian((N, 4)) / 2)), 7).view(float),
    ),
    "snr column": lambda b: (
        np.c_[snr := np.repeat(np.linspace(-15, 25, 10), N // 10), x := b.bpsk()],
        b.noisy(x, snr),
    ),
    "no noise": lambda b: (x := b.shaped(), x - 0.1 * x * abs(x) ** 2),
    "late strongest path": lambda b: (x := b.qpsk(), b.noisy(signal.lfilter([0.4, 0.3j, 1, 0.2], 1, x), 30)),
    "periodic": lambda b: (x := np.tile(b.qpsk(500), 40), b.noisy(x, 20)),
    "two tones": lambda b: (x := b.turned(np.ones(N), 0.01) + b.turned(np.ones(N), -0.013), b.noisy(x, 40)),
    "power sweep": lambda b: (x := np.linspace(0, 1, N), b.noisy(np.tanh(3 * x), 40)),
    "silence around": lambda b: (x := np.pad(b.qpsk(), 3000), b.noisy(x, 30)),
    "coarse converter": lambda b: (x := b.shaped(), np.round(2 * b.noisy(x, 20))),
    "noise bursts": lambda b: (x := b.qpsk(), b.noisy(x, np.repeat(b.rng.choice([20] * 9 + [-20], N // 100), 100))),
    "fast fading": lambda b: (x := b.qpsk(), b.noisy(x * b.jakes(0.01), 20)),
    "slow fading": lambda b: (x := b.qpsk(), b.noisy(x * b.jakes(0.0005), 10)),
    "moving line of sight": lambda b: (x := b.qpsk(), b.noisy(2 * b.turned(x, 0.007) + x * b.jakes(0.01), 20)),
    "fading taps": lambda b: (x := b.qpsk(), b.noisy(sum(np.roll(x, k) * b.jakes(0.0005) for k in range(3)), 20)),
    "fading packets": lambda b: (x := b.qpsk() * (np.arange(N) % 1000 < 700), b.noisy(x * b.jakes(0.001), 20)),
    "phase noise on packets": lambda b: (x := b.qpsk() * (np.arange(N) % 1000 < 700), b.noisy(x * b.wiener(0.01), 20)),
    "a new fade for each packet": lambda b: (
        x := b.qpsk() * (np.arange(N) % 1000 < 700),
        b.noisy(x * np.repeat(b.gaussian(N // 1000), 1000), 20),
    ),
    "compression at stepped powers": lambda b: (
        x := b.gaussian() * np.repeat([0.3, 1, 2, 0.5], N // 4),
        b.noisy(x / np.sqrt(1 + abs(x) ** 2), 40),
    ),
    "short pulses": lambda b: (x := b.gaussian() * (np.arange(N) % 500 < 30), b.noisy(x, 15)),
    "two packets far apart": lambda b: (x := b.qpsk() * (np.arange(N) % 18_000 < 1000), b.noisy(x, 30)),
    "reverberation": lambda b: (x := b.qpsk(), signal.lfilter(b.gaussian(300) * np.exp(-np.arange(300) / 200), 1, x)),
    "phase noise": lambda b: (x := b.qpsk(), b.noisy(x * b.wiener(0.01), 20)),
}


def assert_untouched(x, y):
    pair = align(x, y)
    assert pair.alignment == Alignment(rows_used=len(x), rows_available=len(x))
    np.testing.assert_array_equal(pair.x, x, strict=True)
    np.testing.assert_array_equal(pair.y, y, strict=True)


@pytest.mark.parametrize("channel", ALIGNED)
def test_an_aligned_pair_is_untouched(bench, channel):
    assert_untouched(*ALIGNED[channel](bench))


def test_the_measured_captures_are_untouched_and_their_unrelated_parts_refused(shared):
    for amplifier in ("APA", "DPA"):
        folder = shared / f"captures/opendpd/{amplifier}_200MHz"
        x = read_signal(folder / "train_input.csv")[:]
        assert_untouched(x, read_signal(folder / "train_output.csv")[:])
        with pytest.raises(ValueError, match="unrelated"):
            align(x, read_signal(folder / "test_output.csv"))
    y, x = read_signal(shared / "captures/mmwave/10km_16QAM_28_3.mat")[:].T
    assert_untouched(x, y)
    with pytest.raises(ValueError, match="swapped"):
        align(y, x)


def test_unrelated_and_swapped_pairs_are_refused_unless_told_otherwise(bench):
    symbols = bench.qpsk()
    for x, y, message in [
        (bench.bpsk(), bench.gaussian().real, "unrelated"),
        (bench.shaped(), bench.noisy(bench.shaped(), 20), "unrelated"),
        (bench.gaussian().real.cumsum(), bench.gaussian().real.cumsum(), "unrelated"),
        (bench.noisy(bench.turned(symbols, 0.001), 15), symbols, "swapped"),
    ]:
        with pytest.raises(ValueError, match=f"{message}.*`correct=False`"):
            align(x, y)
        np.testing.assert_array_equal(align(x, y, correct=False).y, y)


def test_clipping_is_flagged_and_kept(bench):
    x = bench.shaped()
    parts = np.clip(bench.noisy(x, 30).view(float), -0.95, 0.95)
    found = align(x, parts.view(complex)).alignment
    assert found.clipped == pytest.approx(np.mean((abs(parts) == 0.95).reshape(-1, 2).any(axis=1)))
    assert "clipped" in found.notes[0]


def test_bad_input_names_the_signal():
    x = np.random.default_rng(0).normal(size=1000)
    both = Signal.from_array(x, "both.mat")
    for tx, rx, correct, message in [
        (x, np.where(np.arange(1000) == 7, np.nan, x), False, "RX holds NaN.*row 7"),
        (x, x[:900], False, "1,000 rows.*900.*`correct=False`"),
        (x, np.ones(1000), True, "RX is constant"),
        (x[:5], x, True, "TX has too few rows"),
        (both, both, True, "both.mat.*`columns`"),
    ]:
        with pytest.raises(ValueError, match=message):
            align(tx, rx, correct=correct)
