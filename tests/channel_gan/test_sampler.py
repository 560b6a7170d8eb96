"""Cutting a signal into blocks and tiles loses and repeats nothing."""

from itertools import islice

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from channel_gan.model.sampler import padded_rows, plan_blocks


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.integers(1, 1100) | st.integers(1, 30_000),
    st.sampled_from([16, 100, 600]),
    st.integers(0, 40),
    st.integers(0, 300),
)
def test_tiles_give_every_row_once_with_all_its_context(rows, width, memory, warm_up):
    signal, rest = np.arange(1, rows + 1, dtype=np.float32)[:, None], np.zeros(1)
    pieces = []
    for block in plan_blocks(rows, width, memory, warm_up):
        table = padded_rows(signal.__getitem__, rows, block.first - memory, block.first + block.size + memory, rest)
        tiles = block.cut(table)[: block.used]
        ahead, own = tiles[:, 2 * memory :], tiles[:, memory : tiles.shape[1] - memory]
        behind = np.pad(own, [(0, 0), (warm_up, 0), (0, 0)])[:, : own.shape[1]]
        pieces.append(block.join(np.concatenate([behind, ahead], axis=2)))
    expected = [np.pad(signal, [(warm_up, 0), (0, 0)])[:rows], np.pad(signal, [(0, memory), (0, 0)])[memory:]]
    np.testing.assert_array_equal(np.concatenate(pieces), np.hstack(expected))


def test_two_compiled_shapes_serve_every_length():
    plans = (islice(plan_blocks(rows, 2, 24, 7), 3) for rows in (*range(1, 5000, 37), 10**9))
    assert len({(block.tiles, block.step, block.warm_up) for plan in plans for block in plan}) == 2
