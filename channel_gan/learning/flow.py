"""`method="flow"`: the stages in order, each on what the one before leaves unexplained."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from keras import ops

from channel_gan.layers.flow_generator import FlowGenerator
from channel_gan.learning.drift import learn_drift
from channel_gan.learning.gains import learn_gains
from channel_gan.learning.memory import MAX_NONLINEAR_REACH, find_memory, find_noise_reach
from channel_gan.learning.noise import learn_mixing, learn_shape, unmix
from channel_gan.learning.response import learn_response
from channel_gan.learning.spectrum import learn_colour, match_power
from channel_gan.model import ChannelModel
from channel_gan.pairs import Pairs
from channel_gan.training.loop import Trainer

# About the rounding error of standardised y. A noiseless channel is given this much noise, so that it has a density.
RESOLUTION = 1e-6


def learn_flow(
    pairs: Pairs, memory: int | None, trainer: Trainer, wrap: Callable[[FlowGenerator], ChannelModel]
) -> Iterator[ChannelModel]:
    """Yields each better model as it is found, so that an interrupted fit has one to give."""
    parts: dict[str, Any] = {}

    def model(mixing: np.ndarray, **more: Any) -> ChannelModel:
        generator = FlowGenerator(**parts, **more)
        generator.mixing.assign(mixing)
        return wrap(generator)

    for may_drift in (memory != 0, False):
        for response, static in learn_response(pairs, find_memory(pairs, memory), trainer):
            parts["response"] = response
            residual = pairs.y - static + RESOLUTION * trainer.rng.standard_normal(static.shape, np.float32)
            splits = pairs.rows(response.reach)
            yield model(learn_mixing(residual[splits[0]]))
        # Only what x cannot explain may count as a hidden state. With it taken out, the response is learned again.
        if not (may_drift and (drifting := learn_drift(pairs, static, trainer.rng))):
            break
        parts["drift"], pairs = drifting

    z, offset, settling = residual, 0.0, 0
    if memory != 0 and (coloured := learn_colour(pairs, residual, response.reach, trainer.rng)):
        parts["colour"], z = coloured
        offset = float(np.log(np.diag(parts["colour"].response[0])).sum())
        settling = min(parts["colour"].length, pairs.longest_reach - response.reach)
        splits = pairs.rows(response.reach + settling)
        match_power(parts["colour"], z[splits[0]], residual[splits[0]])
    parts["noise_reach"] = find_noise_reach(pairs, z, MAX_NONLINEAR_REACH if memory is None else min(memory, 2))
    splits = pairs.rows(max(response.reach + settling, parts["noise_reach"]))
    bare = FlowGenerator(**parts)
    conditions = ops.convert_to_numpy(bare.conditions(pairs.padded_x(bare.memory)[None], static[None])).T

    if shared := learn_gains(conditions, z, splits, offset, trainer):
        parts["gains"], z, offset = shared[0], shared[1], offset + shared[2]
    mixing = learn_mixing(z[splits[0]])
    yield model(mixing)
    offset += float(np.log(np.diag(mixing)).sum())
    shape = learn_shape(
        conditions,
        unmix(mixing, z),
        splits,
        offset,
        "gains" in parts,
        trainer,
        lambda shape: model(mixing, shape=shape),
    )
    yield model(mixing, shape=shape)
