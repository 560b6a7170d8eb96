"""Each impairment is found, reported and removed down to the noise."""

import dataclasses
import json

import numpy as np
import pytest
from scipy import signal

from channel_gan.alignment import align
from channel_gan.alignment.resampling import read_evenly
from channel_gan.capture import Signal, read_signal
from channel_gan.dataset.capture import Capture


@pytest.mark.parametrize("inverted", [False, True])
def test_random_delay_offset_and_drift(bench, inverted):
    for _ in range(2):
        delay, cfo = bench.rng.uniform(-3000, 9000), bench.rng.uniform(-0.4, 0.4)
        ppm = bench.rng.choice([-1, 1]) * bench.rng.uniform(10, 200)
        x = bench.shaped()
        y = bench.noisy(bench.turned(bench.delayed(x.conj() if inverted else x, delay, ppm), cfo), 50)
        pair = align(x, 1e4 * y)
        found = pair.alignment
        assert (found.delay, found.cfo, found.drift_ppm) == (
            pytest.approx(delay, abs=0.02),
            pytest.approx(cfo, abs=1e-7),
            pytest.approx(ppm, abs=1),
        )
        assert (found.inverted, found.dropped, pair.breaks, len(found.notes)) == (inverted, 0, (), 3 + inverted)
        assert bench.error_db(dataclasses.replace(pair, x=pair.x.conj() if inverted else pair.x)) < -48
        json.dumps(dataclasses.asdict(found), allow_nan=False)
        # Negative control: removing the delay and the offset alone is not enough.
        shifted = np.roll(bench.turned(y, -cfo), -round(delay))[4000:15000]
        assert bench.error_db(Capture(x[4000:15000], shifted.conj() if inverted else shifted)) > -40


@pytest.mark.parametrize("delay", [-700, 1, 3, 4000])
def test_a_whole_delay_only_moves_rows(bench, delay):
    x = bench.shaped()
    y = bench.noisy(np.r_[np.zeros(max(delay, 0)), x[max(-delay, 0) :], np.zeros(700)][: len(x)], 20)
    pair = align(x, y)
    assert (pair.alignment.delay, pair.alignment.cfo, pair.alignment.drift_ppm) == (delay, 0, 0)
    np.testing.assert_array_equal(pair.y, y[max(delay, 0) :][: len(x) - abs(delay)])


def test_low_snr(bench):
    x = bench.qpsk()
    found = align(x, bench.noisy(bench.turned(np.r_[np.zeros(321), x], 0.05), -8)).alignment
    assert (found.delay, found.dropped, found.cfo) == (321, 0, pytest.approx(0.05, abs=2e-6))


def test_offset_under_fading_and_phase_noise(bench):
    x = bench.qpsk()
    for gain, tolerance in [(bench.jakes(0.004), 1.5e-3), (bench.wiener(0.01), 5e-5), (2 + bench.jakes(0.01), 2e-6)]:
        found = align(x, bench.noisy(bench.turned(np.r_[np.zeros(55), gain * x], 0.03), 20)).alignment
        assert (found.delay, found.dropped, found.cfo) == (55, 0, pytest.approx(0.03, abs=tolerance))


def test_the_receivers_dc_and_image_do_not_spin(bench):
    x = bench.shaped()
    y = bench.turned(x, 3e-3)
    assert bench.error_db(align(x, bench.noisy(y + 0.1 * y.conj() + 0.3, 45))) < -44


def test_antennas_share_one_correction(bench):
    x = bench.qpsk((bench.rows, 2))
    mixed = x @ bench.gaussian((2, 3))
    pair = align(x, bench.noisy(bench.turned(np.r_[np.zeros((40, 3)), mixed], 3e-3), 30))
    assert (pair.alignment.delay, pair.alignment.cfo) == (40, pytest.approx(3e-3, abs=1e-6))
    assert np.std(pair.y - mixed * np.exp(2j * np.pi * 3e-3 * 40)) < 0.1


def test_i_and_q_as_real_columns_keep_their_layout(bench):
    x = bench.shaped()
    y = bench.noisy(bench.turned(np.r_[np.zeros(9), x], 3e-3), 30)
    pair = align(np.c_[x.real, x.imag], np.c_[y.real, y.imag])
    np.testing.assert_array_equal(pair.y[:, 0] + 1j * pair.y[:, 1], align(x, y).y)


def test_a_real_signal_drifts(bench):
    x = bench.shaped().real
    pair = align(x, bench.noisy(bench.delayed(x, -300.4, 60), 50))
    assert pair.y.dtype == float
    assert bench.error_db(pair) < -45


@pytest.mark.parametrize("ratio", [0.75, 2.5])
def test_stated_rates_differ(bench, ratio):
    x = bench.shaped()
    y = bench.noisy(signal.resample(np.r_[np.zeros(100), x], int(ratio * (len(x) + 100))), 50)
    pair = align(Signal.from_array(x, "tx", 1e6), Signal.from_array(y, "rx", ratio * 1e6))
    assert (pair.alignment.resampled, pair.alignment.delay) == (True, pytest.approx(100, abs=0.05))
    assert bench.error_db(pair) < -48


def test_interpolation_is_accurate_near_the_band_edge():
    def tones(times):
        return np.exp(2j * np.pi * np.outer(times, [-0.45, -0.1, 0.3])).sum(axis=1)

    values = read_evenly(Signal.from_array(tones(np.arange(30_000)), "tones"), 10_000.3, 1.0001, 10_000)
    assert np.mean(abs(values - tones(10_000.3 + 1.0001 * np.arange(10_000))) ** 2) < 3e-6  # -60 dB


def test_looped_and_repeated_tx(bench):
    x = bench.qpsk(3000)
    looped = align(x, bench.noisy(bench.turned(np.tile(x, 6)[1000:], 0.01), 30))
    assert (looped.alignment.delay, len(looped.x), looped.breaks) == (2000, 17_000, ())
    bursts = np.concatenate([np.r_[np.zeros(pause), x] for pause in (900, 500, 1300, 700)])
    repeated = align(x, bench.noisy(bench.turned(bursts, 0.01), 30))
    assert (repeated.alignment.delay, repeated.breaks) == (900, (3000, 6000, 9000))
    assert max(bench.error_db(looped), bench.error_db(repeated)) < -29.5


def test_rx_far_longer_and_the_row_limit(bench):
    x = bench.qpsk()
    pair = align(x, bench.noisy(np.r_[np.zeros(300_000), x, np.zeros(5000)], 15), max_rows=8000)
    found = pair.alignment
    assert (found.delay, found.rows_used, found.rows_available, len(pair.y)) == (300_000, 8000, 20_000, 8000)
    few = align(x, bench.turned(x, 0.01), max_rows=1)
    assert (len(few), few.alignment.rows_used, few.alignment.cfo) == (1, 1, pytest.approx(0.01))


@pytest.mark.parametrize("lost", [2, 364, 3000])
@pytest.mark.parametrize("ppm", [0, 50])
def test_an_overflow_splits_the_pair(bench, lost, ppm):
    x = bench.shaped()
    y = np.delete(bench.turned(bench.delayed(x, 200, ppm), 0.002), np.s_[9000 : 9000 + lost])
    pair = align(x, bench.noisy(y, 40))
    assert len(pair.breaks) == 1
    assert len(pair.x) > len(x) - lost - 2000  # the windows on either side of the jump go too
    assert bench.error_db(pair) < -39


def test_start_up_silence_and_tail_are_dropped(bench):
    x = bench.shaped()
    pair = align(
        x, bench.noisy(np.r_[3 * bench.gaussian(1000), x[1000:8000], np.zeros(1000), x[9000:17000], np.zeros(3000)], 30)
    )
    assert 5000 <= pair.alignment.dropped < 6000
    assert (pair.alignment.delay, len(pair.breaks)) == (0, 1)
    assert bench.error_db(pair) < -29.5


def test_the_impaired_amplifier_capture(shared, bench):
    x, y = (read_signal(shared / f"captures/opendpd/APA_200MHz/val_{end}.csv")[:] for end in ("input", "output"))
    impaired = np.round(1e4 * bench.turned(bench.delayed(y, 12_345.3, 20), 1e-3))
    pair = align(x, impaired)
    assert (pair.alignment.delay, pair.alignment.cfo) == (pytest.approx(12_345.3, abs=1), pytest.approx(1e-3, abs=1e-7))
    assert bench.error_db(pair) < bench.error_db(align(x, y)) + 0.1
