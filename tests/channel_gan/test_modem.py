from pathlib import Path

import keras
import numpy as np
import pytest
from scipy import stats

from channel_gan.dataset.input_range import InputRange
from channel_gan.modem import Code, ExactChannel, Modem, symbol_error_rate, train_modem

DISC = InputRange((-2.0, -2.0), (2.0, 2.0), (2.0,))
LINE = InputRange((-3.0,), (3.0,), (3.0,))
INTENSITY = InputRange((1.0,), (3.0,), (3.0,))
WITH_SNR = InputRange((-2.0, -2.0, 5.0), (2.0, 2.0, 20.0), (2.0, 2.0, 20.0))


class Noise:
    """AWGN for training, and for counting errors on real or complex rows."""

    def __init__(self, deviation):
        self.deviation = deviation

    def noise_width(self, width):
        return width

    def apply(self, x, noise, _xp):
        return x + self.deviation * noise

    def __call__(self, x, rng):
        real = x.view(x.real.dtype)
        return (real + self.deviation * rng.standard_normal(real.shape, np.float32)).view(x.dtype)


@pytest.fixture(scope="module")
def modem():
    return train_modem(ExactChannel(Noise(0.35), 2), Code(DISC, messages=4, power=1), steps=400, batch_size=512)


def test_four_learned_points_have_the_error_rate_of_qpsk(modem):
    each_axis = stats.norm.sf(np.sqrt(0.5) / 0.35)
    counted = symbol_error_rate(modem, Noise(0.35))
    assert counted.errors >= 2000 and counted.low < counted.rate < counted.high
    assert counted.rate == pytest.approx(1 - (1 - each_axis) ** 2, rel=0.1)
    assert np.mean(np.abs(modem.encode(np.arange(4))) ** 2) == pytest.approx(1, rel=1e-4)


def test_counting_stops_at_the_limit_when_there_are_no_errors(modem):
    counted = symbol_error_rate(modem, Noise(0), max_sent=1000)
    assert (counted.errors, counted.sent) == (0, 1000)
    assert counted.high == pytest.approx(3.7e-3, rel=0.02)


def test_a_saved_modem_encodes_and_decodes_the_same(modem, tmp_path):
    modem.save(tmp_path / "modem.keras")
    loaded = keras.models.load_model(tmp_path / "modem.keras")
    y = Noise(1)(modem.encode(np.arange(200) % 4), np.random.default_rng(0))
    assert loaded.code == modem.code and np.array_equal(loaded.codebook, modem.codebook)
    assert np.array_equal(loaded.decode(y), modem.decode(y))


def test_a_modem_of_format_1_still_gives_its_outputs():
    fixtures = Path(__file__).parent / "fixtures"
    loaded, stored = keras.models.load_model(fixtures / "modem_v1.keras"), np.load(fixtures / "modem_v1.npz")
    assert loaded.code == Code(WITH_SNR, messages=4, uses=2, power=2, held={2: 10})
    np.testing.assert_allclose(loaded.encode(np.arange(4)), stored["x"], atol=1e-6)
    np.testing.assert_allclose(loaded(stored["y"]), stored["logits"], atol=1e-3)


def test_a_modem_of_a_newer_format_asks_for_an_upgrade(modem):
    with pytest.raises(ValueError, match="version 99.*Upgrade"):
        Modem.from_config(modem.get_config() | {"format_version": 99})


def test_the_optimiser_cannot_leave_the_input_range_or_move_a_held_column():
    code = Code(WITH_SNR, messages=8, uses=2, power=7, held={2: 10})
    codebook = train_modem(ExactChannel(Noise(1), 3), code, steps=200, batch_size=128).codebook
    assert np.abs(codebook[..., :2]).max() == pytest.approx(2, abs=1e-5)
    assert codebook[..., 2] == pytest.approx(10)
    assert 6.5 < np.mean(np.sum(codebook[..., :2] ** 2, axis=-1)) < 7.001


def test_a_given_codebook_is_kept_and_only_its_detector_is_trained():
    code = Code(LINE, messages=4, power=5)
    modem = train_modem(ExactChannel(Noise(0.2), 1), code, codebook=code.square_qam(), steps=200, batch_size=128)
    assert modem.encode(np.arange(4)) == pytest.approx([-3, -1, 1, 3])
    assert modem.decode([-2.6, -1.3, 0.7, 3.4]).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("limits", [DISC, LINE, INTENSITY])
@pytest.mark.parametrize("uses", [1, 3])
def test_by_default_square_qam_just_fits_and_any_codebook_is_projected_inside(limits, uses):
    code = Code(limits, messages=16, uses=uses)
    qam = code.square_qam()
    assert len(np.unique(qam.reshape(16, -1), axis=0)) == 16
    assert float(code.mean_power(qam)) == pytest.approx(code.power)
    assert np.linalg.norm(qam, axis=-1).max() == pytest.approx(limits.peak[0])

    wild = 10 * np.random.default_rng(uses).standard_normal(code.shape, np.float32)
    projected = np.asarray(code.project(wild))
    assert np.linalg.norm(projected, axis=-1).max() <= limits.peak[0] + 1e-5
    assert projected.min() >= limits.low[0] and float(code.mean_power(projected)) <= code.power * 1.0001


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Code(DISC, messages=1), "2 to 4096 messages"),
        (lambda: Code(INTENSITY, power=0.5), "above 1"),
        (lambda: Code(WITH_SNR, held={2: 30}), "valid from 5 to 20"),
        (lambda: Code(WITH_SNR, held={3: 0}), "columns 0 to 2"),
        (lambda: Code(DISC, messages=12).square_qam(), "power of two"),
        (lambda: Code(DISC, power=3.5).square_qam(), "highest power that fits is 2.22"),
    ],
)
def test_impossible_codes_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_unknown_messages_and_the_wrong_width_are_refused(modem):
    with pytest.raises(ValueError, match="from 0 to 3"):
        modem.encode([4])
    with pytest.raises(ValueError, match="2 real columns"):
        modem.decode(np.zeros(8))


def test_a_modem_that_errs_often_is_no_worse_than_square_qam():
    class Echo:
        noise_width = 2

        def generate(self, x, noise):
            return x + 0.35 * keras.ops.roll(x, 1, axis=0) + 0.05 * noise

    def link(x, rng):
        return x + 0.35 * np.roll(x, 1) + 0.05 * rng.normal(size=(len(x), 2)) @ [1, 1j]

    code = Code(InputRange((-3, -3), (3, 3), (3,)), messages=16, power=1.0)
    # So few steps leave a random start with merged codewords.
    learned, qam = (train_modem(Echo(), code, codebook=each, steps=60) for each in (None, code.square_qam()))
    assert symbol_error_rate(learned, link).rate < symbol_error_rate(qam, link).rate + 0.01
