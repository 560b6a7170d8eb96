import numpy as np
import pytest

from channel_gan.dataset.capture import Capture
from channel_gan.evaluation import hold_out
from channel_gan.evaluation.split import MAX_TEST_ROWS


def test_the_test_block_is_the_end_and_each_part_keeps_its_own_breaks():
    rows = np.arange(1000)
    train, test = hold_out(rows, -rows, breaks=[300, 800, 950])
    assert np.array_equal(np.concatenate([train.x, test.x]), rows) and np.array_equal(test.y, -rows[800:])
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
