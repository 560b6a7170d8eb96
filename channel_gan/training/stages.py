"""How long and how hard the networks of a part train, and which inputs they keep."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from channel_gan.dataset.pairs import thin
from channel_gan.layers.base import Tensor
from channel_gan.layers.net_bank import NO_PARENT
from channel_gan.link.evidence import SIGNIFICANT, is_gain, ladder
from channel_gan.model.channel_model import ChannelModel
from channel_gan.training.descent import Descent, RowLoss
from channel_gan.training.loop import Trainer
from channel_gan.training.soap import Soap
from channel_gan.training.stopping import Schedule

SCOUT_EPOCHS, MIN_COOLDOWN = 400, 800
HELD_OUT_VALUES = 1 << 17
SHUFFLE_VALUES = 1 << 21
# The cooldown passes over the training rows about this often, so that it averages all of them.
COOLDOWN_PASSES = 2
# A stage that still gains this many nats for each output may run up to so many times its usual length.
BRISK, MOST_STRETCH = 0.015, 4


def build_descent(
    trainer: Trainer,
    kernels: Sequence[Any],
    gather: Callable[[Tensor], Tensor],
    loss: RowLoss,
    tables: tuple[np.ndarray, np.ndarray],
    splits: tuple[np.ndarray, np.ndarray],
    score: Callable[[np.ndarray], float],
    learning_rate: float = 1e-2,
    weight_decay: float = 0.0,
) -> Descent:
    """The task of training `kernels` on (inputs, targets) at the first of `splits`, judged at the second."""
    outputs = tables[1].shape[1]
    train, held_out = splits[0], thin(splits[1], HELD_OUT_VALUES // outputs)
    batch = trainer.replica_batch(256 if outputs > 16 else 1024 if outputs == 1 else 512)
    train_tables, held_out_tables = ([table[rows] for table in tables] for rows in (train, held_out))
    return Descent(
        Soap(kernels, learning_rate, weight_decay), gather, loss, train_tables, held_out_tables, batch, score
    )


def scout(trainer: Trainer, stage: str, task: Descent) -> bool:
    """A short run, which is enough to show which inputs matter. False if no epochs are left for it."""
    return _run(trainer, stage, task, Schedule(trainer.allowance(SCOUT_EPOCHS, 0.15), patience=100, cooldown=100))


def descend(
    trainer: Trainer, stage: str, task: Descent, share: float, epochs: int = 3000, model: ChannelModel | None = None
) -> bool:
    """A full run, on at most `share` of what is left of a user's budget. False if no epochs are left for it."""
    batch = task.batch_size * trainer.strategy.num_replicas_in_sync
    schedule = Schedule(
        trainer.allowance(epochs, share),
        patience=250,
        cooldown=max(MIN_COOLDOWN, COOLDOWN_PASSES * len(task.tables[0]) // batch),
        brisk=BRISK * len(task.held_out_targets),
        most_epochs=trainer.allowance(MOST_STRETCH * epochs, share),
    )
    return _run(trainer, stage, task, schedule, model)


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


def _run(trainer: Trainer, stage: str, task: Descent, schedule: Schedule, model: ChannelModel | None = None) -> bool:
    outputs, rows = task.held_out_targets.shape
    # About the held-out noise in the difference between two good models.
    tolerance = 4 * np.sqrt(outputs) / rows + 2e-4 * outputs
    if schedule.epochs > 0:
        trainer.run(stage, task, replace(schedule, tolerance=tolerance), model)
    return schedule.epochs > 0
