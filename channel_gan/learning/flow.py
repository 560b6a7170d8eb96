"""`method="flow"`: the stages in order, each on what the one before leaves unexplained."""

from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np
from keras import ops

from channel_gan.layers.flow_generator import FlowGenerator
from channel_gan.layers.turning import turn
from channel_gan.learning.drift import learn_drift
from channel_gan.learning.envelope import fit_envelope, learn_envelope, without_envelope
from channel_gan.learning.gains import learn_gains
from channel_gan.learning.memory import MAX_NONLINEAR_REACH, find_noise_reach
from channel_gan.learning.noise import learn_mixing, learn_shape, unmix
from channel_gan.learning.response import learn_response
from channel_gan.learning.spectrum import learn_colour, match_power
from channel_gan.learning.turning import follows_phase, is_standard_normal
from channel_gan.model import ChannelModel
from channel_gan.pairs import Pairs, thin
from channel_gan.training.loop import Trainer

# About the rounding error of standardised y. A noiseless channel is given this much noise, so that it has a density.
RESOLUTION = 1e-6
SCREEN_ROWS = 50_000


def learn_flow(
    pairs: Pairs, memory: int | None, trainer: Trainer, wrap: Callable[[FlowGenerator], ChannelModel]
) -> Iterator[ChannelModel]:
    """Yields each better model as it is found, so that an interrupted fit has one to give."""
    parts: dict[str, Any] = {}

    def model(mixing: np.ndarray, **more: Any) -> ChannelModel:
        generator = FlowGenerator(**parts, **more)
        generator.mixing.assign(mixing)
        return wrap(generator)

    def learn_mean(pairs: Pairs) -> Generator[ChannelModel, None, tuple[np.ndarray, np.ndarray, int]]:
        """Returns the mean and the residual of each row, and how many rows on each side the mean reads."""
        envelope = parts.get("envelope")
        bare = without_envelope(pairs, envelope) if envelope else pairs
        for response, static in learn_response(bare, memory, trainer):
            parts["response"], reach = response, max(response.reach, envelope.reach if envelope else 0)
            if envelope:
                parts["envelope"], static = fit_envelope(pairs, static, envelope.reach, reach)
            residual = pairs.y - static + RESOLUTION * trainer.rng.standard_normal(static.shape, np.float32)
            yield model(learn_mixing(residual[pairs.rows(reach)[0]]))
        return static, residual, reach

    # Each slow effect that is found is taken out, and the response is learned again without it.
    static, residual, reach = yield from learn_mean(pairs)
    if envelope := learn_envelope(pairs, static, reach, memory):
        parts["envelope"] = envelope
        static, residual, reach = yield from learn_mean(pairs)
    # Only what x cannot explain may count as a hidden state.
    if memory != 0 and (drifting := learn_drift(pairs, static, trainer.rng)):
        parts["drift"], pairs = drifting
        static, residual, reach = yield from learn_mean(pairs)

    z, offset, settling = residual, 0.0, 0
    if memory != 0 and (coloured := learn_colour(pairs, residual, reach, trainer.rng)):
        parts["colour"], z = coloured
        offset = float(np.log(np.diag(parts["colour"].response[0])).sum())
        settling = min(parts["colour"].length, pairs.longest_reach - reach)
        splits = pairs.rows(reach + settling)
        match_power(parts["colour"], z[splits[0]], residual[splits[0]])
    parts["noise_reach"] = find_noise_reach(pairs, z, MAX_NONLINEAR_REACH if memory is None else min(memory, 2))
    splits = pairs.rows(max(reach + settling, parts["noise_reach"]))

    def find_conditions() -> np.ndarray:
        bare = FlowGenerator(**parts)
        return ops.convert_to_numpy(bare.conditions(pairs.padded_x(bare.memory)[None], static[None])).T

    conditions, rows = find_conditions(), thin(splits[0], SCREEN_ROWS)
    shared = learn_gains(conditions, z, splits, offset, trainer)
    # Real columns that fade apart also lean towards the signal, and a turn would tie them together.
    may_turn = pairs.y_layout.is_complex and follows_phase(z[rows], static[rows])
    if may_turn and not (shared and is_standard_normal(shared[1][rows])):
        parts["turned"] = True
        conditions, z = find_conditions(), ops.convert_to_numpy(turn(z.T, static.T, back=True)).T
        shared = learn_gains(conditions, z, splits, offset, trainer)
    if shared:
        parts["gains"], z, offset = shared[0], shared[1], offset + shared[2]
    mixing = learn_mixing(z[splits[0]])
    yield model(mixing)
    offset += float(np.log(np.diag(mixing)).sum())
    shape = learn_shape(
        conditions,
        unmix(mixing, z),
        splits,
        offset,
        "gains" in parts and "turned" not in parts,
        trainer,
        lambda shape: model(mixing, shape=shape),
    )
    yield model(mixing, shape=shape)
