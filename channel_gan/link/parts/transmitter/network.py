"""Small networks, for what filters and polynomials leave of the mean."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from channel_gan.dataset.pairs import Pairs, thin
from channel_gan.dsp.polynomial import amplitude
from channel_gan.layers.base import Tensor, register
from channel_gan.layers.net_bank import NO_PARENT, NetBank, gather_parents
from channel_gan.layers.windows import to_columns, to_sequences, window
from channel_gan.link.draft import Draft
from channel_gan.link.evidence import is_gain, soften
from channel_gan.link.part import Context, Part, Stage, Wave
from channel_gan.link.parts.propagation.filter import Filter, NearResponse, with_filter

if TYPE_CHECKING:
    from channel_gan.training.descent import Descent
    from channel_gan.training.loop import Trainer

MAX_MEMORY = 6
MAX_WINDOW = 160
# The networks follow x this far past the training peak.
HEADROOM = 1.1
SILENT_POWER = 1e-11
# Windows of x are dithered up to this power in the directions that x leaves empty, so that the networks ignore them.
DITHER = 1e-2


@register
class Network(Part):
    """One network for each column of y, on a window of x clipped to ±`limit`.

    `parents[k]` lists the window's columns that network k reads. For real signals `has_phase` is None. For complex
    ones, columns are I/Q pairs, and those that it marks are turned back by the phase of the first parent, because
    amplifiers treat every phase alike. The network also reads that phase, so it can learn what breaks the symmetry.
    """

    kind, stage = "network", Stage.RESPONSE

    def __init__(
        self,
        context: Context,
        limit: Sequence[float],
        parents: Sequence[Sequence[int]],
        has_phase: Sequence[bool] | None,
        hidden: int,
        **kwargs: Any,
    ) -> None:
        settings = {"context": list(context), "limit": list(limit), "parents": np.array(parents).tolist()}
        super().__init__({**settings, "has_phase": has_phase, "hidden": hidden}, **kwargs)
        self.context, self.limit, self.parents = (context[0], context[1]), np.array(limit, "float32"), np.array(parents)
        self.turns = None if has_phase is None else np.array(has_phase, "float32")[self.parents][..., None]
        nets, inputs = self.parents.shape
        sizes = [inputs, hidden, hidden, 1] if has_phase is None else [3 * inputs + 2, hidden, hidden, 6]
        self.bank = NetBank(nets, sizes)

    def respond(self, wave: Wave) -> Wave:
        near = window(ops.clip(wave.near(self.context), -self.limit, self.limit), sum(self.context) + 1)
        y = self.run(self.gather(to_columns(near)))
        return wave.plus(to_sequences(ops.reshape(y, (y.shape[0] * y.shape[1], -1)), near))

    def gather(self, window: Tensor) -> Tensor:
        parts = 1 if self.turns is None else 2
        return gather_parents(ops.reshape(window, (window.shape[0] // parts, parts, -1)), self.parents)

    def run(self, gathered: Tensor) -> Tensor:
        """(nets, parents, parts, n) to (nets, parts, n), where parts is 2 for I and Q, else 1."""
        if self.turns is None:
            return self.bank(gathered[:, :, 0])
        i, q = gathered[:, :, 0], gathered[:, :, 1]
        radius = amplitude(i, q, ops)
        cos, sin = i[:, :1] / radius[:, :1], q[:, :1] / radius[:, :1]
        turns = ops.convert_to_tensor(self.turns)
        turn_cos, turn_sin = cos * turns + (1 - turns), sin * turns
        features = [i * turn_cos + q * turn_sin, q * turn_cos - i * turn_sin, radius - 1, cos / 4, sin / 4]
        heads = self.bank(ops.concatenate(features, axis=1))
        # Three complex heads: one turns with the input, one against it (an image), and one stays.
        with_i, with_q, against_i, against_q, still_i, still_q = ops.split(heads, 6, axis=1)
        y_i = (with_i + against_i) * cos - (with_q - against_q) * sin + still_i
        y_q = (with_q + against_q) * cos + (with_i - against_i) * sin + still_q
        return ops.concatenate([y_i, y_q], axis=1)


def propose_network(draft: Draft, trainer: Trainer) -> Draft | None:
    from channel_gan.training import stages  # It needs TensorFlow, and a saved model must load without it.

    rest, near = draft.without(Network.kind), draft[Filter.kind].evidence
    pairs, context = rest.left, _context(draft, near)
    splits, limit = pairs.rows(*context), HEADROOM * np.abs(pairs.x).max(axis=0)
    power = np.square(pairs.y[splits[0]]).mean(axis=0, dtype=float)
    is_needless = power.max() < SILENT_POWER or (not sum(context) and _is_saturated(pairs.x))
    if len(splits[1]) < 2 or (is_needless and Network.kind not in draft.forced):
        return None
    inputs = _windows(pairs, context)
    parts = 2 if pairs.are_complex else 1
    parents = _all_parents(draft.signal + pairs.y, inputs, parts, splits[0])
    if sum(context):
        inputs[splits[0]] += _dither(inputs[splits[0]], trainer.rng)

    def build(parents: np.ndarray, parts: int) -> tuple[Network, Descent, np.ndarray]:
        scale = np.sqrt(power.reshape(-1, parts).mean(axis=1) + SILENT_POWER).astype(np.float32)
        # A complex column with no Q, such as an SNR, has no phase to turn.
        has_phase = np.tile(pairs.x[:, 1::2].any(axis=0), sum(context) + 1).tolist() if parts == 2 else None
        hidden = 48 if sum(context) else 16 if parents.shape[1] == 1 else 32
        network = Network(context, limit.tolist(), parents.tolist(), has_phase, hidden)
        network.bank.randomise(trainer.rng)

        def loss(gathered: Tensor, target: Tensor, _: Tensor) -> Tensor:
            error = network.run(gathered) - ops.reshape(target, (len(scale), parts, -1))
            return ops.sum(ops.square(error), axis=1) / 2

        def nats(mean_loss: np.ndarray) -> float:
            return parts * np.sum(np.log(scale * np.sqrt(4 * np.pi * np.e * mean_loss / parts + 1e-30)))

        kernels, tables = network.bank.kernels, (inputs, pairs.y / np.repeat(scale, parts))
        task = stages.build_descent(trainer, kernels, network.gather, loss, tables, splits, nats, weight_decay=0.02)
        return network, task, scale

    if pairs.x.shape[1] > 2:
        _, task, _ = build(parents, parts)
        if not stages.scout(trainer, "mean inputs", task):
            return None
        before = np.square(task.held_out_targets).reshape(len(parents), parts, -1).sum(axis=1) / 2
        gains = soften(before) - soften(task.held_out_losses())
        if Network.kind not in draft.forced:
            parents = stages.needed_parents(task, parents, always=parts - 1)
            if (parents == NO_PARENT).all() or not (is_gain(gains.sum(axis=0), 2.0) or is_gain(gains).any()):
                return None
    if parts == 1 and (paired := _as_iq_pairs(parents, pairs)) is not None:
        parents, parts = paired, 2
    network, task, scale = build(parents, parts)
    if not stages.descend(trainer, "mean", task, 0.4):
        return None
    network.bank.kernels[-1].assign(network.bank.kernels[-1] * scale[:, None, None])
    # The filter was fitted in the presence of this distortion, so it is fitted again without it.
    return with_filter(rest.adding_response(network), near.memories)


def _context(draft: Draft, near: NearResponse) -> Context:
    """About the main path."""
    memories = near.memories
    memory = max(min(memories.linear and memories.linear + 2, MAX_MEMORY), memories.polynomial, memories.mixed)
    memory = min(memory, max(0, (MAX_WINDOW // draft.pairs.x.shape[1] - 1) // 2))
    limit = min(draft.memory or draft.pairs.longest_memory, draft.pairs.longest_memory)
    centre = near.centre if abs(near.centre) > memory // 2 else 0
    return min(centre + memory, limit), min(memory - centre, limit)


def _windows(pairs: Pairs, context: Context) -> np.ndarray:
    margin = max(context)
    padded = pairs.padded_x(margin, margin)[margin - context[0] :]
    return np.hstack([padded[start : start + len(pairs.x)] for start in range(sum(context) + 1)])


def _dither(inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sample = thin(inputs, 20_000).astype(float)
    powers, directions = np.linalg.eigh(sample.T @ sample / len(sample))
    lacking = (directions * np.sqrt(np.maximum(DITHER - powers, 0)))[:, powers < DITHER].astype(np.float32)
    return rng.standard_normal((len(inputs), lacking.shape[1]), np.float32) @ lacking.T


def _is_saturated(x: np.ndarray) -> bool:
    """Whether x has so few symbols that a straight line already fits any response to them."""
    symbols = np.unique(thin(x, 4096), axis=0)
    if len(symbols) > x.shape[1] + 1 or np.linalg.matrix_rank(symbols - symbols[0]) < len(symbols) - 1:
        return False
    return bool(np.any([(x == symbol).all(axis=1) for symbol in symbols], axis=0).all())


def _as_iq_pairs(parents: np.ndarray, pairs: Pairs) -> np.ndarray | None:
    """The same parents as I/Q pairs, if real columns act like them: alike in scale, and only ever needed two by two."""
    for scale in (pairs.x_layout.scale, pairs.y_layout.scale):
        if len(scale) % 2 or not np.allclose(scale[0::2], scale[1::2], rtol=0.1, atol=0):
            return None
    paired = np.full((len(parents) // 2, max(1, parents.shape[1] // 2)), NO_PARENT)
    for row, i, q in zip(paired, parents[0::2], parents[1::2], strict=True):
        needed = i[i != NO_PARENT]
        if not needed.size or not set(needed) == set(needed ^ 1) == set(q) - {NO_PARENT}:
            return None
        row[: len(needed) // 2] = list(dict.fromkeys(needed // 2))
    return paired


def _all_parents(y: np.ndarray, inputs: np.ndarray, parts: int, rows: np.ndarray) -> np.ndarray:
    """Every column of the window for every network, starting with the one that its output follows most closely."""
    rows = thin(rows, 20_000)
    coupling = np.square(y[rows].T @ inputs[rows])
    coupling = coupling.reshape(-1, parts, inputs.shape[1] // parts, parts).sum(axis=(1, 3))
    return np.argsort(-coupling, axis=1, kind="stable")
