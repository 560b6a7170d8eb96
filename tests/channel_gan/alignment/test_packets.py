"""Captures as radios make them: in packets, under interference, and with signals that are hard to place."""

import dataclasses

import numpy as np
import pytest
from scipy import signal

from channel_gan.alignment import align
from channel_gan.alignment.trend import steady_slope
from channel_gan.capture import Signal
from channel_gan.dataset.capture import Capture

PACKETS, PACKET = 12, 1000


def spaced(packets, pauses):
    pauses = np.broadcast_to(pauses, len(packets))
    return np.concatenate([np.pad(packet, (0, pause)) for packet, pause in zip(packets, pauses, strict=True)])


def echoed(x):
    return signal.lfilter([1, 0.4j, -0.2], 1, x) / np.sqrt(1.2)


def own_phases(bench, packets):
    return packets * np.exp(2j * np.pi * bench.rng.random((len(packets), 1)))


def error_db(bench, pair, noise_db):
    """How far above the noise a static filter leaves the pair."""
    return bench.error_db(pair) + 10 * np.log10(np.var(pair.y)) - noise_db


@pytest.mark.parametrize(("tx_pause", "jitter"), [(200, 1), (200, 5), (200, 50), (0, 0), (0, 50)])
def test_each_packet_gets_its_own_delay(bench, tx_pause, jitter):
    packets = bench.gaussian((PACKETS, PACKET))
    x = spaced(packets, tx_pause)
    y = bench.noisy(echoed(spaced(packets, 200 + bench.rng.integers(-jitter, jitter + 1, PACKETS))), 20)
    pair = align(x, y)
    assert np.count_nonzero(pair.x) > 0.98 * packets.size
    assert error_db(bench, pair, -20) < 0.3
    assert error_db(bench, Capture(x[: 10 * PACKET], y[: 10 * PACKET]), -20) > 3  # negative control


@pytest.mark.parametrize("tx_pause", [0, 200])
@pytest.mark.parametrize("cfo", [0, 0.01])
def test_packets_are_brought_to_one_phase(bench, tx_pause, cfo):
    packets = bench.gaussian((PACKETS, PACKET))
    y = bench.turned(echoed(spaced(own_phases(bench, packets), tx_pause)), cfo)
    pair = align(spaced(packets, tx_pause), bench.noisy(y + 0.05 * y.conj() + 0.3, 30))
    assert (pair.alignment.cfo, pair.alignment.dropped) == (pytest.approx(cfo, abs=1e-5), 0)
    assert error_db(bench, pair, -30) < 0.5


def test_packets_with_fractional_delays_and_drift(bench):
    packets = [bench.shaped(PACKET) for _ in range(PACKETS)]
    late = [bench.delayed(packet, bench.rng.uniform(50, 150)) for packet in own_phases(bench, np.array(packets))]
    pair = align(spaced(packets, 200), bench.noisy(bench.delayed(np.concatenate(late), 0, 150), 35))
    assert pair.alignment.drift_ppm == pytest.approx(150, abs=20)
    assert error_db(bench, pair, -35) < 1


def test_fading_stays_in_packets_that_get_their_own_delays(bench):
    packets, pauses = bench.qpsk((16, PACKET)), bench.rng.integers(190, 210, 16)
    heard = spaced(packets, pauses)
    gain = bench.jakes(3e-4)[: len(heard)]
    pair = align(spaced(packets, 200), bench.noisy(gain * heard, 60))
    # Only where a row answers its own symbol does the gain change smoothly.
    sent = (pair.x != 0) & pair.inner_rows(1)
    found = pair.y[sent] / pair.x[sent]
    assert np.mean(abs(np.diff(found)) > 0.05) < 2 * len(packets) / len(found)
    assert np.std(abs(found)) == pytest.approx(np.std(abs(gain[heard != 0])), rel=0.1)


def test_a_looped_packet_with_pauses_in_rx(bench):
    packets = np.tile(bench.gaussian(PACKET), (PACKETS, 1))
    pair = align(packets.ravel(), bench.noisy(echoed(spaced(packets, 200)), 20))
    assert (pair.alignment.delay, len(pair.breaks)) == (0, PACKETS - 1)
    assert error_db(bench, pair, -20) < 0.3


def test_frequent_losses(bench):
    x = bench.gaussian()
    pair = align(x, bench.noisy(bench.turned(echoed(x), 2e-4)[np.arange(len(x)) % 500 < 480], 25))
    assert (len(pair.breaks), len(pair) > 0.93 * len(x)) == (39, True)
    assert error_db(bench, pair, -25) < 0.3


@pytest.mark.parametrize("kind", ["on-off keying", "AM", "rare bursts"])
def test_an_offset_on_a_signal_with_a_carrier_or_long_silences(bench, kind):
    x = {
        "on-off keying": np.repeat(bench.rng.integers(2, size=400), 50) + 0j,
        "AM": 1 + 0.5 * signal.resample(bench.gaussian(400), bench.rows).real + 0j,
        "rare bursts": bench.gaussian(40_000) * (np.arange(40_000) % 5000 < 250),
    }[kind]
    pair = align(x, bench.noisy(np.pad(bench.turned(echoed(x), 0.009), (120, 0)), 25))
    found = pair.alignment
    assert (found.delay, found.cfo) == (pytest.approx(120, abs=1), pytest.approx(0.009, abs=2e-7))
    assert (len(pair), found.inverted, found.ambiguous) == (len(x), False, False)


def test_an_offset_under_a_stronger_spur(bench):
    x = bench.shaped()
    y = np.pad(bench.turned(echoed(x), 0.03), (120, 0))
    found = align(x, bench.noisy(y + 2 * bench.turned(np.ones(len(y)), 0.11), 25)).alignment
    assert (found.delay, found.cfo, found.dropped) == (120, pytest.approx(0.03, abs=2e-7), 0)


def test_one_burst_under_rumble(bench):
    x = bench.turned(signal.resample(bench.gaussian(300), 10_000), 0.05).real
    y = bench.noisy(10 * signal.resample(bench.gaussian(600), 90_000).real, 20)
    y[31_234:41_234] += x
    found = align(x, y).alignment
    assert (found.delay, found.rows_used, len(found.notes)) == (31_234, len(x), 1)


@pytest.mark.parametrize("kind", ["chirp", "Zadoff-Chu"])
def test_a_chirp_is_reported_as_ambiguous(bench, kind):
    n = np.arange(bench.rows)
    x = np.exp(0.5j * np.pi * n**2 / len(n) if kind == "chirp" else -25j * np.pi * (n % 839) * (n % 839 + 1) / 839)
    pair = align(x, bench.noisy(np.pad(bench.turned(echoed(x), 0.02), (120, 0)), 25))
    assert pair.alignment.ambiguous and any("cannot tell" in note for note in pair.alignment.notes)
    assert pair.alignment.delay == pytest.approx(120, abs=2)
    assert error_db(bench, pair, -25) < 0.3


def test_shared_preambles_are_no_match(bench):
    sent, other = bench.gaussian((2, PACKETS, PACKET))
    sent[:, :160] = other[:, :160] = bench.gaussian(160)
    with pytest.raises(ValueError, match="unrelated.*preambles"):
        align(sent.ravel(), bench.noisy(echoed(other.ravel()), 25))
    # One of RX's packets is TX's. The others are no repeats of it.
    found = align(other[5], bench.noisy(echoed(spaced(other, 100)), 25)).alignment
    assert (found.delay, found.rows_used) == (5500, PACKET)


def test_foreign_payloads_are_dropped_and_named(bench):
    sent = bench.gaussian((PACKETS, PACKET))
    heard = np.hstack([sent[:, :850], bench.gaussian((PACKETS, 150))])
    pair = align(sent.ravel(), bench.noisy(echoed(heard.ravel()), 25))
    assert error_db(bench, pair, -25) < 0.3
    assert "another signal" in pair.alignment.notes[-1]


def test_a_gain_step_is_named_and_undone(bench):
    x = bench.shaped()
    pair = align(x, bench.noisy(np.pad(echoed(x), (50, 0)), 30) * np.where(np.arange(len(x) + 50) < 7777, 1, 0.5))
    ((row, decibels),) = pair.alignment.gain_steps
    assert (row, decibels) == (pytest.approx(7777, abs=2), pytest.approx(-6.02, abs=0.05))
    assert pair.breaks == (row - 50,) and f"row {row:,}" in pair.alignment.notes[-1]
    assert error_db(bench, pair, -30) < 0.3


def test_an_envelope_detector_s_packets_get_their_own_delays(bench):
    packets = bench.gaussian((PACKETS, PACKET))
    pair = align(spaced(packets, 200), bench.noisy(abs(spaced(packets, bench.rng.integers(190, 210, PACKETS))), 30))
    assert np.count_nonzero(pair.x) > 0.95 * packets.size
    assert np.std(pair.y - abs(pair.x)) < 0.04


@pytest.mark.parametrize("correct", [False, True])
def test_the_files_breaks_become_the_pair_s(bench, correct):
    x, delay = bench.qpsk(), 70 * correct
    y = bench.noisy(np.pad(x, (delay, 0)), 20)
    tx, rx = (dataclasses.replace(Signal.from_array(*side[:2]), breaks=side[2])
              for side in ((x, "tx", (3000,)), (y, "rx", (9000, 15_000))))  # fmt: skip
    pair = align(tx, rx, correct=correct, max_rows=12_000)
    assert pair.breaks == (3000, 9000 - delay)
    np.testing.assert_array_equal(pair.y, y[delay:][:12_000])


def test_a_trend_of_points_that_share_their_times_warns_of_nothing():
    assert steady_slope(np.zeros(50), np.arange(50.0)) == (0, False)
    assert steady_slope(np.repeat(np.arange(6.0), 20), np.arange(120.0) ** 2)[0] > 0
    assert steady_slope(np.arange(50.0), np.ones(50)) == (0, False)
