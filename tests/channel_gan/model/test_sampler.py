"""Cutting a signal into blocks and tiles loses and repeats nothing."""

from itertools import islice

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from channel_gan.model.sampler import padded_rows, plan_blocks, plan_pieces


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


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 50_000), st.sampled_from([2, 64]), st.integers(0, 900))
def test_pieces_are_equally_long_and_give_every_row_once_with_its_margin(rows, width, margin):
    pieces = [(np.arange(rows)[piece], kept) for piece, kept in plan_pieces(rows, width, margin, 0)]
    assert [row for piece, kept in pieces for row in piece[kept]] == list(range(rows))
    assert len({len(piece) for piece, _ in pieces}) <= 1
    for piece, kept in pieces:
        assert piece[0] <= max(piece[kept][0] - margin, 0) and piece[-1] >= min(piece[kept][-1] + margin, rows - 1)
