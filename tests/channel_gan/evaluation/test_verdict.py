"""The verdict passes a model that is the true channel, and names each fault that is put into one."""

import re

import numpy as np
import pytest
from scipy.signal import firwin, lfilter

from channel_gan.dataset.capture import Capture
from channel_gan.evaluation import evaluate

ROWS = 8_000


def noise(rng, shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


RNG = np.random.default_rng(0)
BPSK = RNG.choice([-1.0, 1.0], ROWS)
QPSK = np.exp(1j * np.pi * (RNG.integers(4, size=ROWS) / 2 + 0.25))
OFDM = lfilter(firwin(129, 0.2), 1, noise(RNG, ROWS))
VECTORS = RNG.standard_normal((ROWS, 3))
WITH_SNR = np.column_stack([BPSK, RNG.uniform(0, 20, ROWS)])


def same(x):
    return x


def amplifier(x):
    return x * (1 - 0.15 * np.abs(x) ** 2 + 0.1j * np.abs(x)) + 0.1 * np.roll(x, 1)


def white(deviation, mean=same):
    def channel(x, rng):
        y = mean(x)
        return y + deviation * (noise(rng, y.shape) if np.iscomplexobj(y) else rng.standard_normal(y.shape))

    return channel


def coloured_amplifier(x, rng):
    return amplifier(x) + 0.01 * lfilter([0.8, 0.6], 1, noise(rng, len(x)))


def skewed(x, rng):
    return x + rng.exponential(size=x.shape) - 1


def impulsive(x, rng):
    return x + rng.standard_normal(x.shape) * np.where(rng.random(x.shape) < 0.01, 8, 1)


def noise_set_by_snr(x, rng):
    return x[:, 0] + 10 ** (-x[:, 1] / 20) * rng.standard_normal(len(x))


def shared_noise(x, rng):
    return x + 0.8 * rng.standard_normal(x.shape) + 0.6 * rng.standard_normal((len(x), 1))


def noise_with_loud_runs(run):
    return lambda x, rng: x + rng.standard_normal(len(x)) * np.repeat(rng.choice([0.2, 1], len(x) // run), run)


def phase_noise(pole):
    def channel(x, rng):
        phase = 0.2 * lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.standard_normal(len(x)))
        return x * np.exp(1j * phase) + 0.1 * noise(rng, len(x))

    return channel


def leaning(side):
    """Correlated with the sample before, with a sign that x sets. No other check looks at that."""

    def channel(x, rng):
        signs = rng.choice([-1, 1], len(x))
        return x + 0.3 * signs * np.abs(rng.standard_normal(len(x))) * (1 + 0.6 * side * signs * np.roll(signs, 1) * x)

    return channel


def detector(x):
    return np.abs(x) ** 2


# name of the check: (x, the true channel, its mean, a model with that one fault)
FAULTS = {
    "Noise power": (QPSK, white(0.1), same, white(0.12)),
    "Noise shape": (BPSK, skewed, same, white(1)),
    "Noise tails": (BPSK, impulsive, same, white(np.sqrt(1.63))),
    "Noise against input": (WITH_SNR, noise_set_by_snr, lambda x: x[:, 0], white(0.464, lambda x: x[:, 0])),
    "Noise between columns": (VECTORS, shared_noise, same, white(1)),
    "Noise spectrum": (OFDM, coloured_amplifier, amplifier, white(0.01, amplifier)),
    "Noise bursts": (BPSK, noise_with_loud_runs(10), same, noise_with_loud_runs(1)),
    "Discriminator": (BPSK, leaning(1), same, leaning(-1)),
    "Gain over time": (QPSK, phase_noise(0.95), lambda x: 0.98 * x, phase_noise(0)),
}


def failed(evaluation):
    return [check.name for check in evaluation.checks if check.failed]


def verdict(stand_in, x, truth, model, mean, **options):
    return evaluate(stand_in(model, mean, x), x, truth(x, np.random.default_rng(1)), **options)


@pytest.mark.parametrize("name", FAULTS)
def test_the_true_channel_passes_and_each_fault_is_named(stand_in, name):
    x, truth, mean, faulty = FAULTS[name]
    right = verdict(stand_in, x, truth, truth, mean)
    assert failed(right) == []
    assert right.headline.startswith("Pass")

    wrong = verdict(stand_in, x, truth, faulty, mean)
    assert name in failed(wrong)
    assert wrong.headline.startswith("Fail") and name.lower() in wrong.headline


def test_a_model_without_noise_fails_and_the_capture_s_colour_is_named(stand_in):
    result = verdict(stand_in, OFDM, coloured_amplifier, lambda x, _: amplifier(x), amplifier)
    assert failed(result)[:2] == ["Noise power", "Noise spectrum"]
    assert result.topics["response"].status == "pass" and "fit for predistortion" in result.headline
    assert "next to no noise" in result.findings[0]
    assert result.test.discriminator.low > 0.95


def test_a_model_that_takes_memory_for_noise_fails(stand_in):
    def echo(x):
        return x + 0.3 * np.roll(x, 5)

    result = verdict(stand_in, QPSK, white(0.1, echo), white(np.hypot(0.1, 0.3)), same)
    assert failed(result) == ["Echoes"]
    assert result.baseline.nmse_db == pytest.approx(10 * np.log10(0.01 / 1.1), abs=0.3)


def test_complex_input_with_real_output_in_tiny_units(stand_in):
    def mean(x):
        return 1e-6 * detector(x)

    result = verdict(stand_in, OFDM, white(1e-8, mean), white(1e-8, mean), mean)
    assert failed(result) == []
    assert result.baseline.nmse_db == pytest.approx(result.test.nmse_db, abs=0.2)
    assert result.measured.aclr_db is None


def test_a_noiseless_capture_is_judged_by_the_error_alone(stand_in):
    x = OFDM[:2000]
    assert verdict(stand_in, x, white(0), white(1e-3), same).passed
    assert failed(verdict(stand_in, x, white(0), white(0.05), same)) == ["Error"]


def test_another_recording_of_the_link_is_named_and_can_be_matched(stand_in):
    def moved(x, rng):
        return 2j * np.roll(white(0.01, amplifier)(x, rng), 1)

    strict = verdict(stand_in, OFDM, moved, white(0.01, amplifier), amplifier)
    assert re.search(r"\+6.0\d dB in gain, \+90.0° in phase, a lag of 1 sample", strict.findings[0])
    matched = verdict(stand_in, OFDM, moved, white(0.01, amplifier), amplifier, match_link=True)
    assert failed(matched) == []
    assert "+90.0°" in matched.notes[0]


@pytest.mark.parametrize("seed", range(4))
def test_a_short_capture_does_not_fail_by_chance_and_says_that_it_is_short(stand_in, seed):
    x = QPSK[: 100 + 30 * seed]
    result = verdict(stand_in, x, white(0.3), white(0.3), same, seed=seed)
    assert failed(result) == []
    assert result.status == "inconclusive" and not result.passed
    assert re.search(r"Record about \d+ times as much", result.findings[0])


def test_likelihoods_are_in_the_same_units_and_the_baseline_learns_from_the_training_rows(stand_in):
    def log_prob(x, y):
        return -np.log(np.pi * 0.01) - np.abs(y - x) ** 2 / 0.01

    x, y = QPSK[:3000], white(0.1)(QPSK[:3000], np.random.default_rng(1))
    model = stand_in(white(0.1), same, x, log_prob=log_prob)
    result = evaluate(model, x, y, train=Capture(QPSK, white(0.1)(QPSK, np.random.default_rng(2))))
    assert result.baseline.log_likelihood == pytest.approx(result.test.log_likelihood, abs=0.01)
    assert evaluate(model, x, y, train=Capture(QPSK, -QPSK)).baseline.nmse_db == pytest.approx(6, abs=0.1)


def test_rows_beside_a_break_are_left_out(stand_in):
    def echo(x):
        return x + 0.5 * np.roll(x, 1)

    rng = np.random.default_rng(1)
    y = np.concatenate([white(1e-3, echo)(part, rng) for part in (QPSK[:1000], QPSK[1000:2000])])
    model = stand_in(white(1e-3, echo), echo, QPSK, memory=1)
    assert evaluate(model, QPSK[:2000], y, breaks=[1000]).test.nmse_db == pytest.approx(-61, abs=0.3)
    assert evaluate(model, QPSK[:2000], y).test.nmse_db > -45


def test_the_valid_range_is_stated_with_the_share_of_rows_beyond_it(stand_in):
    x = np.linspace(-2, 2, 1000)
    result = evaluate(stand_in(white(0.1), same, x / 2), x, white(0.1)(x, np.random.default_rng(1)))
    assert "from -1 to 1" in str(result.valid_range)
    assert result.valid_range.share_outside == pytest.approx(0.48, abs=0.03)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (QPSK[:50], QPSK[:50], "Too few rows"),
        (QPSK[:500], QPSK[:400], "500 rows and y has 400"),
        (QPSK[:500], BPSK[:500], "y has the wrong width"),
        (QPSK[:500], np.full(500, np.nan + 0j), "NaN"),
    ],
)
def test_bad_input_is_refused(stand_in, x, y, message):
    with pytest.raises(ValueError, match=message):
        evaluate(stand_in(white(0.1), same, QPSK), x, y)


@pytest.mark.parametrize("seed", range(4))
def test_strong_impulses_do_not_make_the_true_shape_look_wrong(stand_in, seed):
    def channel(x, rng):
        return x + noise(rng, len(x)) * np.where(rng.random(len(x)) < 0.02, 3, 0.03)

    result = evaluate(stand_in(channel, same, QPSK), QPSK, channel(QPSK, np.random.default_rng(seed)))
    assert "Noise shape" not in failed(result)


@pytest.mark.parametrize(
    ("receive", "is_named"),
    [(np.round, True), (lambda y: np.clip(y, -1.2, 1.2), True), (lambda y: np.round(y, 2), False), (same, False)],
)
def test_outputs_that_pile_up_on_one_value_are_named(stand_in, receive, is_named):
    result = verdict(stand_in, BPSK, lambda x, rng: receive(white(0.3)(x, rng)), white(0.3), same)
    assert any("one and the same number" in note for note in result.notes) == is_named


def test_the_capture_that_an_inconclusive_verdict_asks_for_is_enough(stand_in):
    short = verdict(stand_in, QPSK[:200], white(0.3), white(0.3), same)
    rows = int(200 * max(check.capture_needed or 1 for check in short.checks))
    assert rows <= ROWS and verdict(stand_in, QPSK[:rows], white(0.3), white(0.3), same).passed
