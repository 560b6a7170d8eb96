"""The noise's distribution given x: the post's trunk and sampling layer, with the shape of epsilon learned."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import ops

from channel_gan.layers import spline
from channel_gan.layers.base import Tensor, register
from channel_gan.layers.net_bank import NO_PARENT, NetBank, gather_parents, pick
from channel_gan.layers.windows import to_columns, to_sequences
from channel_gan.link.chain import HALF_LOG_TWO_PI
from channel_gan.link.draft import Draft
from channel_gan.link.part import Part, Stage, Wave
from channel_gan.link.parts.noise.conditions import POLAR, SHAPE, SHARED_GAINS, Conditions
from channel_gan.post.sampling import sampling

if TYPE_CHECKING:
    from channel_gan.training.descent import Descent
    from channel_gan.training.loop import Trainer

LOG_VAR_LIMIT = 24.0
# Past this many deviations the loss grows as a logarithm, so that a stray row neither steers nor stops training.
STRAY = 5.0


@register
class NoiseShape(Part):
    """An invertible map from standard-normal epsilon (outputs, n) to noise z, given (conditions, n).

    Output k has its own trunk, which predicts `z_mean`, `z_log_var` and a spline. `parents[k]` lists what that trunk
    reads, as indices into the conditions followed by the outputs; it may read only outputs before k.
    """

    kind, stage = SHAPE, Stage.NOISE

    def __init__(
        self,
        given: Sequence[Any],
        conditions: int,
        parents: Sequence[Sequence[int]],
        hidden: int,
        bins: int,
        twin: NoiseShape | None = None,
        **kwargs: Any,
    ) -> None:
        settings = {"conditions": conditions, "parents": np.array(parents).tolist(), "hidden": hidden, "bins": bins}
        super().__init__({**settings, "given": list(given)}, **kwargs)
        self.given, self.conditions, self.context = Conditions(*given), conditions, (given[0], given[0])
        self.parents = np.array(parents)
        outputs, inputs = self.parents.shape
        self.bank: NetBank = (
            twin.bank if twin else NetBank(outputs, [inputs, hidden, hidden, 2 + spline.parameter_count(bins)])
        )
        # Least squares set the mean's slope; sharp noise lets the likelihood set it far more exactly.
        self.slope: NetBank = twin.slope if twin else NetBank(1, [conditions, outputs])
        self.sampling = keras.layers.Lambda(sampling, output_shape=lambda shapes: shapes[0], name="z")
        self.sampling.build(None)

    def call(self, wave: Wave, noise: Tensor = None, state: Tensor = None) -> Wave:
        return replace(wave, noise=to_sequences(self.shaped(self.given.of(wave), to_columns(wave.noise)), wave.noise))

    def invert(self, wave: Wave, noise: Tensor) -> tuple[Tensor, Tensor]:
        epsilon, log_derivative = (
            to_sequences(each, noise) for each in self.unshaped(self.given.of(wave), to_columns(noise))
        )
        return epsilon, ops.sum(log_derivative, axis=-1)

    def shaped(self, conditions: Tensor, epsilon: Tensor) -> Tensor:
        shift = self.slope(conditions[None])[0]
        known, order = conditions, list(range(self.conditions))
        for nets in self._levels():
            position = {column: index for index, column in enumerate(order)}
            parents = np.array([[position.get(parent, parent) for parent in self.parents[net]] for net in nets])
            z_mean, z_log_var, knots = self._trunk(gather_parents(known, parents), nets)
            z_mean = z_mean + pick(shift, nets)
            shaped = spline.shape_noise(pick(epsilon, nets), knots)
            known = ops.concatenate([known, self.sampling([z_mean, z_log_var, shaped])], axis=0)
            order += [self.conditions + net for net in nets]
        return pick(known, np.argsort(order)[self.conditions :])

    def with_parents(self, parents: np.ndarray) -> NoiseShape:
        """The same networks, and the same variables, with some parents replaced by NO_PARENT."""
        return NoiseShape(**{**self._settings(), "parents": parents.tolist()}, twin=self)

    def gather(self, conditions_and_z: Tensor) -> Tensor:
        return gather_parents(conditions_and_z, self.parents)

    def unshaped(self, conditions: Tensor, z: Tensor, gathered: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Epsilon, and log(dz / d epsilon), each (outputs, n). Training passes what it has `gathered` itself."""
        gathered = self.gather(ops.concatenate([conditions, z], axis=0)) if gathered is None else gathered
        z_mean, z_log_var, knots = self._trunk(gathered, None)
        z_mean = z_mean + self.slope(conditions[None])[0]
        epsilon, log_derivative = spline.unshape_noise((z - z_mean) * ops.exp(-0.5 * z_log_var), knots)
        return epsilon, log_derivative + 0.5 * z_log_var

    def _trunk(self, gathered: Tensor, nets: list[int] | None) -> tuple[Tensor, Tensor, Tensor]:
        if (self.parents == NO_PARENT).all():
            gathered = gathered[..., :1]  # Every row gives the same heads.
        # Squashed, so that one wild input cannot throw the outputs after it.
        heads = self.bank(gathered * ops.rsqrt(1 + ops.square(gathered / 6)), nets=nets)
        return heads[:, 0], ops.clip(2 * heads[:, 1], -LOG_VAR_LIMIT, LOG_VAR_LIMIT), heads[:, 2:]

    def _levels(self) -> list[list[int]]:
        """Outputs in groups that can be drawn together, because their parents are all in earlier groups."""
        depth: list[int] = []
        for parents in self.parents - self.conditions:
            depth.append(1 + max((depth[parent] for parent in parents if parent >= 0), default=-1))
        return [[net for net, own in enumerate(depth) if own == level] for level in range(max(depth) + 1)]


@dataclass(frozen=True)
class _OnDemand:
    """A table whose rows are computed as they are asked for. Nothing reads more than a few of this part's."""

    compute: Callable[[np.ndarray], Tensor]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return ops.convert_to_numpy(self.compute(rows)).T


def propose_noise_shape(draft: Draft, trainer: Trainer) -> Draft | None:
    from channel_gan.training import stages  # It needs TensorFlow, and a saved model must load without it.

    draft = draft.without(SHAPE)
    given = Conditions.find(draft)
    conditions, z, splits = given.table(draft), draft.noise, draft.left.rows(given.memory)
    if len(splits[1]) < 2 or not trainer.allowance(1):
        return None
    offset = draft.charges(splits[1]).mean()
    # The noise is then known to depend on x already, so a narrow flow keeps all its inputs.
    follows_x = SHARED_GAINS in draft and POLAR not in draft
    count, outputs = conditions.shape[1], z.shape[1]
    inputs = np.column_stack([conditions, z])
    # One output is cheap, so it gets more bins, and a rate high enough to carry their knots to a sharp feature.
    rate = 1e-2 if outputs == 1 else 3e-3

    def build(parents: np.ndarray, hidden: int, bins: int) -> tuple[NoiseShape, Descent]:
        shape = NoiseShape(given, count, parents.tolist(), hidden, bins)
        shape.bank.randomise(trainer.rng)

        def loss(gathered: Tensor, target: Tensor, columns: Tensor) -> Tensor:
            epsilon, log_derivative = shape.unshaped(columns[:count], target, gathered)
            return normal_loss(epsilon) + log_derivative

        def nats(mean_loss: np.ndarray) -> float:
            return mean_loss.sum() + offset

        return shape, stages.build_descent(trainer, shape.weights, shape.gather, loss, (inputs, z), splits, nats, rate)

    slots = np.arange(count + outputs - 1)
    parents = np.where(slots < count + np.arange(outputs)[:, None], slots, NO_PARENT)
    # With few outputs, the scout simply trains on. With many, a smaller network repays a second compilation.
    narrow = outputs <= 2
    shape, task = build(parents, 24 if narrow else 16, 24 if outputs == 1 else 8 if narrow else 4)
    if not (narrow and follows_x) and stages.scout(trainer, "noise inputs", task):
        needed = stages.needed_parents(task, parents)
        if narrow:
            hidden = (parents[:, :, None] != needed[:, None]).all(axis=2)
            task.hide(hidden)
            parents = np.where(hidden, NO_PARENT, parents)
        else:
            parents = needed
    if not narrow:
        shape, task = build(parents, 8 if parents.shape[1] == 1 else 16 if parents.shape[1] <= 3 else 32, 8)
    final = shape.with_parents(parents)
    # A few small networks can afford the rounds that it takes to see a large capture whole.
    epochs = 2000 if outputs == 1 else 3000 if outputs > 16 else int(np.clip(len(z) // 200, 3000, 5000))

    def undo(rows: np.ndarray) -> tuple[Tensor, Tensor]:
        return final.unshaped(conditions[rows].T, z[rows].T)

    epsilon, charge = _OnDemand(lambda rows: undo(rows)[0]), _OnDemand(lambda rows: ops.sum(undo(rows)[1], axis=0))
    proposal = draft.adding(final, noise=epsilon, charge=charge)
    return proposal if stages.descend(trainer, "noise", task, 1.0, epochs, trainer.wrap(proposal.chain())) else None


def normal_loss(epsilon: Tensor) -> Tensor:
    size = ops.abs(epsilon)
    return ops.square(ops.minimum(size, STRAY)) / 2 + STRAY * ops.log1p(ops.relu(size - STRAY)) + HALF_LOG_TWO_PI
