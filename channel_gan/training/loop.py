"""The training loop. Many update rounds run in each compiled call, on one device or on a strategy's replicas."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import tensorflow as tf

from channel_gan.layers.base import Tensor
from channel_gan.layers.compiling import compile_once
from channel_gan.training.record import Record
from channel_gan.training.stopping import Schedule, StoppingRule

if TYPE_CHECKING:
    from channel_gan.model.channel_model import ChannelModel


@dataclass(frozen=True)
class Progress:
    """What a callback gets at each check. `epochs` is the most that the current stage may run to.

    `model` holds the live weights, or is None during a stage that does not train the final generator.
    """

    epoch: int
    epochs: int
    distance: float
    stage: str
    statistics: dict[str, float]
    model: ChannelModel | None


class Replicas:
    """Averages a function of a random key over the replicas. Each (seed, step, draw, replica) has its own key."""

    def __init__(self, strategy: tf.distribute.Strategy, seed: Tensor, step: Tensor) -> None:
        self.strategy, self.seed, self.step, self.draws = strategy, seed, step, 0

    def mean(self, function: Callable[[Tensor], Any]) -> Any:
        self.draws += 1

        def on_replica(replica: Tensor) -> Any:
            return function(tf.stack([self.seed + 7919 * (64 * replica + self.draws), self.step]))

        if self.strategy.num_replicas_in_sync == 1:
            return on_replica(0)
        results = self.strategy.run(
            lambda: on_replica(tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.int32))
        )
        return tf.nest.map_structure(lambda values: self.strategy.reduce("MEAN", values, axis=None), results)


class Task(Protocol):
    """Something to train. `tables` are the training rows, and `weights` are those worth keeping."""

    tables: tuple[Tensor, ...]
    weights: Sequence[Any]
    statistics: tuple[str, ...]
    rounds: Rounds

    def prepare(self) -> None:
        """Work to do between compiled calls."""

    def round(self, tables: tuple[Tensor, ...], replicas: Replicas, rate: Tensor) -> Tensor:
        """One update. Returns a value for each of `statistics`."""

    def settle(self) -> None:
        """Work to do after the last round of a cooldown."""

    def distance(self) -> float:
        """How far the current weights are from the held-out pairs."""


def snapshot(task: Task) -> list[np.ndarray]:
    return [weight.numpy() for weight in task.weights]


def restore(task: Task, values: list[np.ndarray]) -> None:
    for weight, value in zip(task.weights, values, strict=True):
        weight.assign(value)


def draw_batch(tables: tuple[Tensor, ...], size: int, key: Tensor) -> list[Tensor]:
    rows = tf.random.stateless_uniform((size,), key, 0, tables[0].shape[0], tf.int32)
    return [tf.gather(table, rows) for table in tables]


class Rounds:
    """Runs many of a task's rounds in one compiled call."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.graphs: dict[tf.distribute.Strategy, Callable[..., np.ndarray]] = {}

    def __call__(self, strategy: tf.distribute.Strategy, seed: int, steps: range, rates: Sequence[float]) -> np.ndarray:
        """The mean of each statistic. The learning rate's factor moves from the first of `rates` to the second."""
        if strategy not in self.graphs:
            # XLA cannot hold a reduction across devices, so replicas run as a plain graph.
            self.graphs[strategy] = compile_once(partial(self._loop, strategy), strategy.num_replicas_in_sync == 1)
        numbers = np.array([seed, steps.start, len(steps)], np.int32)
        return self.graphs[strategy](self.task.tables, numbers, np.array(rates, np.float32)) / len(steps)

    def _loop(self, strategy: tf.distribute.Strategy, tables: tuple, numbers: Tensor, rates: Tensor) -> Tensor:
        seed, first, count = tf.unstack(numbers)

        def body(index: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
            rate = rates[0] + (rates[1] - rates[0]) * tf.cast(index / count, tf.float32)
            return index + 1, total + self.task.round(tables, Replicas(strategy, seed, first + index), rate)

        start = (tf.constant(0), tf.zeros(len(self.task.statistics)))
        return tf.while_loop(lambda index, _: index < count, body, start, parallel_iterations=1)[1]


class Trainer:
    """Runs one fit's tasks in turn, within its budget of epochs, and keeps the record."""

    def __init__(
        self,
        seed: int,
        epochs: int | None,
        early_stop: bool,
        batch_size: int | None,
        strategy: tf.distribute.Strategy | None,
        callbacks: Sequence[Callable[[Progress], None]],
        build: Callable[[Any, Record], ChannelModel],
    ) -> None:
        """`build` makes the model of a generator."""
        self._build = build
        self.rng = np.random.default_rng(seed)
        self.budget, self.early_stop, self.batch_size, self.callbacks = epochs, early_stop, batch_size, callbacks
        self.strategy = strategy or tf.distribute.get_strategy()
        self.record, self.epoch = Record(), 0

    def wrap(self, generator: Any) -> ChannelModel:
        return self._build(generator, self.record)

    def replica_batch(self, default: int) -> int:
        """Each replica's share of the batch."""
        return -(-(self.batch_size or default) // self.strategy.num_replicas_in_sync)

    def allowance(self, default: int, share: float = 1.0) -> int:
        """The epochs for a stage that wants `default`, and may take `share` of what is left of a user's budget."""
        if self.record.interrupted:
            return 0
        if self.budget is None:
            return default
        left = int(share * (self.budget - self.epoch))
        return left if share == 1 else min(default, left)

    def run(self, stage: str, task: Task, schedule: Schedule, model: ChannelModel | None = None) -> None:
        """Train, and leave the best weights in place. Ctrl-C ends this stage, and sets `record.interrupted`."""
        rule, began = StoppingRule(schedule, self.early_stop), self.epoch
        seed = int(self.rng.integers(1 << 30))
        best, done = snapshot(task), 0
        try:
            while done < rule.end:
                count = min(schedule.check_every, rule.end - done)
                task.prepare()
                rates = rule.rate(done), rule.rate(done + count)
                values = task.rounds(self.strategy, seed, range(done, done + count), rates)
                done += count
                self.epoch = began + done
                if self.early_stop and done == rule.end > rule.cooling_from:
                    task.settle()
                distance = self._agree(float(task.distance()))
                if not (math.isfinite(distance) and np.isfinite(values).all()):
                    self._diverged(rule)
                    break
                if rule.keeps(done, distance):
                    best, self.record.best_epoch = snapshot(task), self.epoch
                statistics = dict(zip(task.statistics, values.tolist(), strict=True))
                self._report(Progress(self.epoch, began + rule.end, distance, stage, statistics, model))
                if done == rule.cooling_from:
                    restore(task, best)
        except KeyboardInterrupt:
            self.record.interrupted, rule.reason = True, "interrupted"
        restore(task, best)
        self.record.stop_reason = rule.reason

    def _diverged(self, rule: StoppingRule) -> None:
        if math.isinf(rule.best):
            raise ValueError(
                "Training diverged before its first check, so there is no model. Look for wild values in y."
            )
        rule.reason = f"training diverged at epoch {self.epoch:,}"

    def _report(self, progress: Progress) -> None:
        self.record.epochs.append(progress.epoch)
        self.record.stages.append(progress.stage)
        self.record.distances.append(progress.distance)
        self.record.statistics.append(progress.statistics)
        for callback in self.callbacks:
            callback(progress)

    def _agree(self, distance: float) -> float:
        """Workers must stop together, even if their arithmetic differs in the last bit."""
        if self.strategy.num_replicas_in_sync == 1:
            return distance
        values = self.strategy.experimental_distribute_values_from_function(lambda _: tf.constant(distance, tf.float64))
        return float(self.strategy.reduce("MEAN", values, axis=None))
