import numpy as np
import pytest

from channel_gan.dataset.capture import Capture
from channel_gan.evaluation import hold_out
from channel_gan.evaluation.split import MAX_TEST_ROWS


def test_the_test_block_is_the_end_and_each_part_keeps_its_own_breaks():
    rows = np.arange(1000)
    train, test = hold_out(rows % 7, rows, breaks=[300, 800, 950])
    assert np.array_equal(np.concatenate([train.y, test.y]), rows) and np.array_equal(test.x, rows[800:] % 7)
    assert (train.breaks, test.breaks) == ((300,), (150,))


def test_a_long_capture_gives_up_no_more_rows_than_are_evaluated():
    rows = np.zeros(10 * MAX_TEST_ROWS, np.int8)
    assert len(hold_out(rows, rows)[1]) == MAX_TEST_ROWS


def test_a_short_capture_is_refused_with_the_length_needed():
    with pytest.raises(ValueError, match="at least 500 rows"):
        hold_out(np.zeros(400), np.zeros(400))


def test_rows_near_an_edge_or_a_break_lack_context():
    block = Capture(np.arange(10), np.arange(10), breaks=[4])
    assert np.flatnonzero(block.inner_rows(1)).tolist() == [1, 2, 5, 6, 7, 8]
    assert block.longest_stretch().x.tolist() == [4, 5, 6, 7, 8, 9]


TIME = np.arange(30_000)
LEVELS = {
    "silent end": TIME < 4000,
    "one short burst": (TIME > 9000) & (TIME < 10_500),
    "signal only at the end": TIME > 25_000,
    "rising sweep": np.linspace(0.05, 1, len(TIME)),
    "falling steps": 0.5 ** (TIME // 5000),
}


@pytest.mark.parametrize("name", LEVELS)
def test_the_test_rows_hold_signal_at_the_capture_s_levels(name):
    x = LEVELS[name] * np.random.default_rng(0).standard_normal(len(TIME))
    train, test = hold_out(Capture(x, TIME, sample_rate=1e6, breaks=[15_001]))
    assert len(test) == pytest.approx(6000, rel=0.02) and test.sample_rate == 1e6
    assert np.array_equal(np.sort(np.concatenate([train.y, test.y])), TIME)
    for part in (train, test):
        assert 0.5 < np.var(part.x) / np.var(x) < 2
        jumps = np.flatnonzero((np.diff(part.y) > 1) | (part.y[1:] == 15_001)) + 1
        assert part.breaks == tuple(jumps)


def test_a_sweep_of_a_side_condition_is_tested_along_its_length():
    x = np.column_stack([np.random.default_rng(0).standard_normal(len(TIME)), np.linspace(20, 30, len(TIME))])
    assert np.ptp(hold_out(x, TIME)[1].x[:, 1]) > 7
