"""Packets of any length, with any pauses, offset and interference, are never paired wrongly."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import signal

from channel_gan.alignment import align


@dataclass
class Drawn:
    x: np.ndarray
    y: np.ndarray
    snr_db: float
    rows_heard: int
    recipe: dict


def draw(bench):
    """A static link that sends packets. RX's interference lies outside TX's band, or else is one tone."""
    rng = bench.rng
    recipe = {
        "oversampling": rng.choice([1, 2, 4]),
        "packet": int(rng.choice([150, 400, 1000, 3000])),
        "tx_pause": rng.choice([0, 30, 300, 2000]),
        "rx_pause": rng.choice(["as sent", "jittered", "its own"]),
        "preamble": rng.random() < 0.3,
        "missed": rng.choice([0, 0, 0.15]),
        "own_phase": rng.random() < 0.5,
        "cfo": rng.choice([0, 1e-4, 0.01, 0.2]) * rng.uniform(-1, 1),
        "interference": rng.choice(["none", "none", "spur", "rumble"]),
        "snr_db": rng.choice([10, 20, 35]),
    }
    over, taps = recipe["oversampling"], np.r_[1, 0.3 * bench.gaussian(2)]
    preamble, sent, heard, rows_heard = bench.qpsk(40), [], [np.zeros(rng.integers(2000))], 0
    for _ in range(np.clip(20_000 // (recipe["packet"] * over), 4, 24)):
        symbols = bench.qpsk(int(recipe["packet"] * rng.uniform(0.7, 1.3)))
        packet = signal.resample_poly(np.r_[preamble[: 40 * recipe["preamble"]], symbols], over, 1)
        pause = {
            "as sent": recipe["tx_pause"],
            "jittered": max(recipe["tx_pause"] + rng.integers(-8, 9), 0),
            "its own": rng.integers(1500),
        }[recipe["rx_pause"]]
        sent.append(np.pad(packet, (0, recipe["tx_pause"])))
        if rng.random() >= recipe["missed"]:
            heard.append(np.pad(packet, (0, pause)) * np.exp(2j * np.pi * rng.random() * recipe["own_phase"]))
            rows_heard += len(packet)
    y = bench.turned(signal.lfilter(taps, 1, np.concatenate(heard)), recipe["cfo"])
    if recipe["interference"] == "spur":
        y += 2 * bench.turned(np.ones(len(y)), rng.uniform(-0.5, 0.5))
    elif recipe["interference"] == "rumble" and over > 1:
        rumble = signal.resample(bench.gaussian(len(y) // 100), len(y))
        y += 5 * bench.turned(rumble, recipe["cfo"] + 0.48)
    return Drawn(np.concatenate(sent), bench.noisy(y, recipe["snr_db"]), recipe["snr_db"], rows_heard, recipe)


def worst_error(pair, drawn):
    """What one filter leaves of the worst 64 rows, in units of the noise and a twentieth of the signal."""
    taps = np.stack([np.roll(pair.x, lag) for lag in range(-6, 7)], axis=1)
    y = pair.y.copy()
    if drawn.recipe["interference"] != "none":
        # Interference is narrow, so each stretch loses its strongest few frequencies, in x and y alike.
        residual = y - taps @ np.linalg.lstsq(taps, y)[0]
        frequencies, density = signal.welch(residual, nperseg=256, return_onesided=False, detrend=False)
        notch = signal.firwin(65, 0.1, pass_zero=False, window=("kaiser", 9))
        notch = notch * np.exp(2j * np.pi * frequencies[np.argmax(density)] * np.arange(-32, 33))
        y, taps = signal.convolve(y, notch, "same"), signal.convolve(taps, notch[:, None], "same")
    inside = pair.inner_rows(8 if drawn.recipe["interference"] == "none" else 36)
    taps, y = taps[inside], y[inside]
    error = abs(y - taps @ np.linalg.lstsq(taps, y)[0]) ** 2
    noise = 10 ** (-drawn.snr_db / 10)
    return np.convolve(error, np.ones(64) / 64).max() / (noise + 0.05), error.mean() / (noise + 1e-3)


@pytest.mark.parametrize("seed", range(30))
def test_random_packets_are_paired_rightly(make_bench, seed):
    drawn = draw(make_bench(seed))
    pair = align(drawn.x, drawn.y)
    worst, mean = worst_error(pair, drawn)
    assert worst < 2.5, drawn.recipe
    assert mean < 1.3, drawn.recipe
    assert np.count_nonzero(pair.x) > 0.85 * drawn.rows_heard, drawn.recipe
