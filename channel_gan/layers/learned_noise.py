"""The post's trunk and sampling layer, with the shape of epsilon learned."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from channel_gan.layers import spline
from channel_gan.layers.base import Tensor, register
from channel_gan.layers.net_bank import NO_PARENT, NetBank, gather_parents, pick
from channel_gan.layers.part import Part
from channel_gan.post.sampling import sampling

LOG_VAR_LIMIT = 24.0


@register
class LearnedNoise(Part):
    """An invertible map from standard-normal epsilon (outputs, n) to noise z, given conditions (conditions, n).

    Output k has its own trunk, which predicts `z_mean`, `z_log_var` and a spline. `parents[k]` lists what that trunk
    reads, as indices into the conditions followed by the outputs; it may read only outputs before k.
    """

    def __init__(
        self,
        conditions: int,
        parents: Sequence[Sequence[int]],
        hidden: int,
        bins: int,
        twin: LearnedNoise | None = None,
        **kwargs: Any,
    ) -> None:
        settings = {"conditions": conditions, "parents": np.array(parents).tolist(), "hidden": hidden, "bins": bins}
        super().__init__(settings, **kwargs)
        self.conditions = conditions
        self.parents = np.array(parents)
        outputs, inputs = self.parents.shape
        self.bank: NetBank = (
            twin.bank if twin else NetBank(outputs, [inputs, hidden, hidden, 2 + spline.parameter_count(bins)])
        )
        # Least squares set the mean's slope; sharp noise lets the likelihood set it far more exactly.
        self.slope: NetBank = twin.slope if twin else NetBank(1, [conditions, outputs])
        self.sampling = keras.layers.Lambda(sampling, output_shape=lambda shapes: shapes[0], name="z")
        self.sampling.build(None)

    def call(self, conditions: Tensor, epsilon: Tensor) -> Tensor:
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

    def with_parents(self, parents: np.ndarray) -> LearnedNoise:
        """The same networks, and the same variables, with some parents replaced by NO_PARENT."""
        return LearnedNoise(**{**self._settings(), "parents": parents.tolist()}, twin=self)

    def gather(self, conditions_and_z: Tensor) -> Tensor:
        return gather_parents(conditions_and_z, self.parents)

    def invert(self, conditions: Tensor, z: Tensor, gathered: Tensor | None = None) -> tuple[Tensor, Tensor]:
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
