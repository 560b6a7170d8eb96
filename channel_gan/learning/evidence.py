"""Decisions on held-out rows: whether a part helps, and which inputs each network needs."""

import numpy as np

from channel_gan.layers.net_bank import NO_PARENT
from channel_gan.training.descent import Descent

# In standard errors. Many choices are tested in one fit, so the bar is high.
SIGNIFICANT = 3.5
# In nats a row: a gain below this is not worth a larger model, however certain it is.
NEGLIGIBLE = 2e-4
WILD = 10.0
SHUFFLE_VALUES = 1 << 21


def is_gain(gains: np.ndarray, bar: float = SIGNIFICANT) -> np.ndarray:
    """Whether the gains on each row, along the last axis, have a mean that is both certain and worth having."""
    mean = gains.mean(axis=-1, dtype=float)
    return (mean > bar * gains.std(axis=-1, dtype=float) / np.sqrt(gains.shape[-1])) & (mean > NEGLIGIBLE)


def soften(losses: np.ndarray) -> np.ndarray:
    """Losses in nats, with wild rows tamed, so that a few glitches in a capture cannot hide what the rest shows."""
    return WILD * np.log1p(losses / WILD)


def ladder(top: int) -> list[int]:
    """0, 1, 2, 3, 4, 6, 8, 12, ... up to and including `top`."""
    steps = {step for power in range(top.bit_length()) for step in (1 << power, 3 << power >> 1)}
    return sorted({0, top} | {step for step in steps if step < top})


def needed_parents(task: Descent, parents: np.ndarray, always: int = 0) -> np.ndarray:
    """Thin each network's `parents` to those without which its held-out loss rises. The first `always` stay.

    Inputs are ranked by the harm of shuffling each alone, then dropped jointly, so many weak ones are not lost.
    """
    nets, slots = parents.shape
    rows = max(1024, SHUFFLE_VALUES // parents.size)
    base = task.held_out_losses(rows=rows)

    def harm(shuffled: np.ndarray) -> np.ndarray:
        return task.held_out_losses(shuffled, rows) - base

    alone = np.column_stack([harm(np.tile(np.arange(slots) == slot, (nets, 1))).mean(axis=1) for slot in range(slots)])
    alone[parents == NO_PARENT], alone[:, :always] = -np.inf, np.inf
    order = np.argsort(-alone, axis=1, kind="stable")
    rank = np.argsort(order, axis=1)
    needed = np.full(nets, slots)
    for count in reversed([step for step in ladder(slots) if always <= step < slots]):
        needed = np.where(is_gain(harm(rank >= count), SIGNIFICANT if nets > 2 else 2.5), needed, count)
    kept = np.where(np.arange(slots) < needed[:, None], np.take_along_axis(parents, order, axis=1), NO_PARENT)
    return kept[:, : max(1, (kept != NO_PARENT).sum(axis=1).max())]
