"""The task of lowering a loss that is known for each row, which all stages of the flow share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from channel_gan.layers.base import Tensor
from channel_gan.layers.compiling import compile_once
from channel_gan.training.loop import Replicas, Rounds, draw_batch, restore, snapshot
from channel_gan.training.soap import Soap

# (gathered inputs, targets, all inputs), each with rows as the last axis, to each output's loss: (outputs, n).
type RowLoss = Callable[[Tensor, Tensor, Tensor], Tensor]
EVALUATION_VALUES = 1 << 13
# A batch's gradient is cut to this many times the usual size, so that one wild row cannot undo the training.
CLIP = 3.0


class Descent:
    """`train` and `held_out` are (inputs, targets), rows first. `score` turns each output's mean loss into a distance.

    `gather` gives each output its own inputs, (outputs, parents, ..., n), and `loss` takes those.
    """

    statistics: tuple[str, ...] = ("loss",)

    def __init__(
        self,
        optimiser: Soap,
        gather: Callable[[Tensor], Tensor],
        loss: RowLoss,
        train: Sequence[np.ndarray],
        held_out: Sequence[np.ndarray],
        batch_size: int,
        score: Callable[[np.ndarray], float],
    ) -> None:
        self.optimiser, self.gather, self.loss, self.batch_size, self.score = optimiser, gather, loss, batch_size, score
        self.weights: Sequence[Any] = [slot.kernel for slot in optimiser.slots]
        self.tables = tuple(tf.constant(table) for table in train)
        self.usual_norm = tf.Variable(1e3)
        rows = len(held_out[0])
        size = min(rows, max(256, EVALUATION_VALUES // held_out[1].shape[1]))
        # Rows are dealt out, so that each piece spans all held-out blocks.
        pieces = rows // size
        order = np.random.default_rng(0).permutation(rows)[: pieces * size].reshape(pieces, size)
        self.held_out = [[tf.constant(table[piece].T) for table in held_out] for piece in order]
        self.held_out_targets = held_out[1][order.ravel()].T
        gathered = gather(self.held_out[0][0]).shape
        self.visible = tf.Variable(np.ones((*gathered[:2], *[1] * (len(gathered) - 2)), np.float32))
        self.rounds = Rounds(self)
        self._evaluate = compile_once(self._piece_losses)

    def hide(self, hidden: np.ndarray) -> None:
        """From now on, the inputs marked in `hidden` (outputs, parents) read zero. Nothing is compiled again."""
        self.visible.assign(np.reshape(~hidden, self.visible.shape).astype(np.float32))

    def prepare(self) -> None:
        self.optimiser.refresh()

    def round(self, tables: tuple[Tensor, ...], replicas: Replicas, rate: Tensor) -> Tensor:
        def gradients(key: Tensor) -> list[Tensor]:
            inputs, targets = map(tf.transpose, draw_batch(tables, self.batch_size, key))
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(self.loss(self.gather(inputs) * self.visible, targets, inputs)) / self.batch_size
            return [loss, *tape.gradient(loss, [weight.value for weight in self.weights])]

        loss, *raw = replicas.mean(gradients)
        norm = tf.linalg.global_norm(raw)
        usable = tf.math.is_finite(norm)
        allowed = tf.where(usable, tf.minimum(norm, CLIP * self.usual_norm), self.usual_norm)
        self.usual_norm.assign(0.9 * self.usual_norm + 0.1 * allowed + 1e-12)
        self.optimiser.apply([tf.where(usable, part * (allowed / (norm + 1e-20)), 0.0) for part in raw], rate)
        return loss[None]

    def settle(self) -> None:
        """Take the cooldown's average weights, unless the last ones are better.

        The last ones reflect only the last hundred batches or so, however many rows there are.
        """
        last, distance = snapshot(self), self.distance()
        restore(self, self.optimiser.take_averages())
        if not self.distance() <= distance:
            restore(self, last)

    def distance(self) -> float:
        return self.score(self.held_out_losses().mean(axis=1, dtype=float))

    def held_out_losses(self, shuffled: np.ndarray | None = None, rows: int | None = None) -> np.ndarray:
        """(outputs, rows), as in `held_out_targets`. `shuffled` marks inputs to take from other rows."""
        pieces = self.held_out if rows is None else self.held_out[: -(-rows // self.held_out[0][0].shape[1])]
        mask = np.zeros(self.visible.shape[:2], bool) if shuffled is None else shuffled
        return np.concatenate([self._evaluate(*piece, mask) for piece in pieces], axis=1)

    def _piece_losses(self, inputs: Tensor, targets: Tensor, shuffled: Tensor) -> Tensor:
        gathered = self.gather(inputs) * self.visible
        mask = tf.reshape(shuffled, self.visible.shape)
        other_rows = tf.concat([gathered[..., 1:], gathered[..., :1]], -1)
        return self.loss(tf.where(mask, other_rows, gathered), targets, inputs)
