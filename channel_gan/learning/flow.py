"""`method="flow"`: the stages in order, each on what the one before leaves unexplained."""

from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from channel_gan.dataset.pairs import Pairs
from channel_gan.layers.flow_generator import FlowGenerator
from channel_gan.learning.drift import find_drift
from channel_gan.learning.envelope import fit_envelope, learn_envelope, without_envelope
from channel_gan.learning.innovations import learn_innovations
from channel_gan.learning.memory import MAX_NONLINEAR_REACH, find_noise_reach
from channel_gan.learning.noise import learn_mixing
from channel_gan.learning.response import learn_response
from channel_gan.learning.spectrum import learn_colour, match_power
from channel_gan.learning.tones import STRONG, learn_tones, strong_tones
from channel_gan.model.channel_model import ChannelModel
from channel_gan.training.loop import Trainer

# About the rounding error of standardised y. A noiseless channel is given this much noise, so that it has a density.
RESOLUTION = 1e-6


def learn_flow(
    pairs: Pairs, memory: int | None, trainer: Trainer, wrap: Callable[[FlowGenerator], ChannelModel]
) -> Iterator[ChannelModel]:
    """Yields each better model as it is found, so that an interrupted fit has one to give."""
    parts: dict[str, Any] = {}

    def model(mixing: np.ndarray | None = None, **more: Any) -> ChannelModel:
        generator = FlowGenerator(**parts | more)
        if mixing is not None:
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

    def learn_static(pairs: Pairs) -> Generator[ChannelModel, None, tuple[np.ndarray, np.ndarray, int]]:
        static, residual, reach = yield from learn_mean(pairs)
        if "envelope" in parts or not (envelope := learn_envelope(pairs, static, reach, memory)):
            return static, residual, reach
        parts["envelope"] = envelope
        return (yield from learn_mean(pairs))

    # Each slow effect that is found is taken out, and the response is learned again without it.
    received = pairs
    parts["tones"], pairs = (memory != 0 and strong_tones(received, trainer.rng)) or (None, received)
    static, residual, reach = yield from learn_static(pairs)
    parts["tones"], quiet = (memory != 0 and learn_tones(received, static, trainer.rng)) or (None, received)
    change, pairs = quiet.y - pairs.y, quiet
    if change.var() > STRONG * residual.var():
        static, residual, reach = yield from learn_static(pairs)
    else:
        residual = residual + change
    # Only what x cannot explain may count as a hidden state.
    search = find_drift(pairs, static, trainer.rng) if memory != 0 else None
    while search and (drifting := search.improve(static)):
        parts["drift"], parts["receiver"], pairs = drifting
        static, residual, reach = yield from learn_mean(pairs)

    z, offset, settling = residual, 0.0, 0
    if memory != 0 and (coloured := learn_colour(pairs, residual, reach, trainer.rng)):
        parts["colour"], z = coloured
        offset = float(np.log(np.diag(parts["colour"].response[0])).sum())
        settling = min(parts["colour"].length, pairs.longest_reach - reach)
        splits = pairs.rows(reach + settling)
        match_power(parts["colour"], z[splits[0]], residual[splits[0]])
    parts["noise_reach"] = find_noise_reach(pairs, z, MAX_NONLINEAR_REACH if memory is None else min(memory, 2))
    usable = pairs.with_y(pairs.y, max(reach + settling, parts["noise_reach"]))
    for build in learn_innovations(usable, static, z, offset, memory != 0, trainer, model):
        yield build()
