"""A model must hold just beyond its capture. Errors are against the true link, on inputs that it never saw."""

import warnings

import numpy as np
import pytest
from scipy import signal, stats

import channel_gan
from channel_gan import Capture
from channel_gan.channels.waveforms import band_limited
from channel_gan.evaluation.baseline import fit_baseline

ROWS = 24_000
pytestmark = pytest.mark.filterwarnings("ignore:x leaves the range", "ignore:x has power")


def noisy(y, snr_db, rng):
    return y + np.std(y) * 10 ** (-snr_db / 20) * band_limited(len(y), 1, rng)


def nmse_db(y, predicted):
    return 10 * np.log10(np.mean(np.abs(predicted - y) ** 2) / np.mean(np.abs(y) ** 2))


def random_taps(sizes, rng):
    return np.array(sizes) * np.exp(2j * np.pi * rng.random(len(sizes)))


def saturate(v):
    return v * np.exp(0.4j * np.abs(v) ** 2 / (1 + np.abs(v) ** 2)) / (1 + np.abs(v) ** 4) ** 0.25


@pytest.mark.parametrize("seed", range(3))
def test_an_amplifier_is_known_beyond_its_band_and_can_be_inverted(seed, quick_fit):
    rng = np.random.default_rng(seed)
    before, after = (random_taps([1, 0.12, 0.03], rng) for _ in range(2))

    def link(x):
        return signal.lfilter(after, 1, saturate(signal.lfilter(before, 1, x)))

    x, new = (
        0.3 * band_limited(ROWS, 0.22, rng),
        0.25 * (band_limited(4000, 0.22, rng) + 0.05 * band_limited(4000, 0.6, rng)),
    )
    model = quick_fit(x, noisy(link(x), 50, rng))
    # A ridge polynomial gives about -35 dB.
    assert nmse_db(link(new), model.mean(new)) < -55
    gain = 0.8 * np.vdot(x, link(x)) / np.vdot(x, x)
    sent = wanted = 0.2 * band_limited(4000, 0.22, rng)
    for _ in range(25):
        sent = sent + 0.7 * (gain * wanted - model.mean(sent)) / gain
    assert nmse_db(gain * wanted, link(sent)) < -50


@pytest.mark.parametrize("seed", range(3))
def test_peaks_beyond_the_capture_are_no_worse_than_with_the_baseline(seed, quick_fit):
    rng = np.random.default_rng(seed)
    taps, x, new = random_taps(0.5 ** np.arange(8), rng), band_limited(ROWS, 0.5, rng), band_limited(2000, 0.5, rng)
    new *= 1.15 * np.abs(x).max() / np.abs(new).max()

    def link(x):
        return signal.lfilter(taps, 1, saturate(0.3 * (x + 0.01 * x.conj())))

    y = noisy(link(x), 48, rng)
    baseline = fit_baseline(Capture(x[:, None], y[:, None])).mean(new[:, None])[:, 0]
    assert nmse_db(link(new), quick_fit(x, y).mean(new)) < min(nmse_db(link(new), baseline), -45)


@pytest.mark.parametrize(
    ("sizes", "band", "snr_db", "rows"),
    [
        (lambda rng: [1, *[0] * 333, 0.5], 1, 40, ROWS),
        (lambda rng: [1, *[0] * 1500, 0.02, *[0] * 2600, 0.3], 0.5, 40, ROWS),
        (lambda rng: rng.rayleigh(size=600) * np.exp(-np.arange(600) / 350), 0.25, 20, ROWS),
        (lambda rng: rng.rayleigh(size=4096) * np.exp(-np.arange(4096) / 2000), 1, 30, 60_000),
    ],
    ids=["one far echo", "sparse to 4,100 taps", "dense and narrow-band", "dense to 4,096 taps"],
)
def test_long_echoes_are_learned_to_within_a_decibel_of_the_noise(sizes, band, snr_db, rows, quick_fit):
    rng = np.random.default_rng(0)
    taps, x = random_taps(sizes(rng), rng), band_limited(rows + 6000, band, rng)
    y = noisy(signal.fftconvolve(x, taps)[: len(x)], snr_db, rng)
    model, baseline = quick_fit(x[:rows], y[:rows]), fit_baseline(Capture(x[:rows, None], y[:rows, None]))
    assert nmse_db(y[rows:-300], model.mean(x)[rows:-300]) < 1 - snr_db
    assert nmse_db(y[rows:-300], baseline.mean(x[:, None])[rows:-300, 0]) < 1.5 - snr_db
    assert len(taps) - 50 < model.context[0] < len(taps) + 300 and model.context[1] <= 256


def test_a_far_echo_of_an_amplifier_carries_its_distortion(quick_fit):
    rng = np.random.default_rng(0)
    x = 0.5 * band_limited(ROWS + 4000, 1, rng)
    y = noisy(signal.lfilter([1, 0.2, *[0] * 500, 0.5j], 1, saturate(x)), 40, rng)
    assert nmse_db(y[ROWS:], quick_fit(x[:ROWS], y[:ROWS]).mean(x)[ROWS:]) < -39


def test_a_clipped_output_is_drawn_on_its_rails(quick_fit):
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    y = np.clip(x + 0.1 * rng.normal(size=ROWS), -1.5, 1.0)
    model, probes = quick_fit(x, y), np.repeat([0.9, 1.0, 1.1, -1.6], 20_000)
    drawn = model.sample(probes, seed=0).reshape(4, -1)
    assert [drawn.min(), drawn.max()] == pytest.approx([-1.5, 1.0], abs=1e-5)
    np.testing.assert_allclose(np.mean(np.abs(drawn + 0.25) > 1.2499, axis=1), stats.norm.cdf([-1, 0, 1, 1]), atol=0.03)
    np.testing.assert_allclose(model.mean(probes[::20_000]), drawn.mean(axis=1), atol=0.003)
    # On a rail, a row's likelihood is a probability, so only its ratios have no units.
    assert np.diff(model.log_prob([0.9, 1.1], [1.0, 1.0])) == pytest.approx(
        np.diff(stats.norm.logcdf([-1, 1])), abs=0.2
    )


def test_an_input_outside_the_band_draws_a_warning_also_after_saving(quick_fit, tmp_path):
    rng = np.random.default_rng(0)
    x, shifted = band_limited(ROWS, 0.25, rng), 0.5 * band_limited(2000, 0.1, rng) * np.exp(2j * np.arange(2000))
    quick_fit(Capture(x, noisy(x, 30, rng), sample_rate=2e6)).save(tmp_path / "model.keras")
    model = channel_gan.load(tmp_path / "model.keras")
    assert model.sample_rate == 2e6 and [*vars(model.occupied_band).values()] == pytest.approx(
        [-0.125, 0.125], abs=0.01
    )
    for run in (model.sample, model.mean):
        with pytest.warns(UserWarning, match="frequencies where the capture had none"):
            run(shifted)
    dithered = x + 0.03 * band_limited(ROWS, 1, rng)
    with warnings.catch_warnings(action="error"):
        model.sample(0.5 * band_limited(2000, 0.25, rng) + 0.02 * band_limited(2000, 0.7, rng))
        quick_fit(dithered, noisy(dithered, 30, rng)).sample(shifted)


@pytest.mark.parametrize(
    ("lag", "words"), [(300, "lags x by 300"), (9000, "lags x by 9,000"), (-400, "leads x by 400")]
)
def test_fit_says_when_the_rows_are_not_aligned(lag, words, quick_fit):
    rng = np.random.default_rng(0)
    x = band_limited(ROWS, 1, rng)
    with pytest.warns(UserWarning, match=words):
        quick_fit(x, noisy(np.roll(x, lag), 30, rng))
