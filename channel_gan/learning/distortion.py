"""Trains the networks that model what filters and polynomials leave of the mean."""

import numpy as np
from keras import ops

from channel_gan.dataset.pairs import Pairs, thin
from channel_gan.layers.base import Tensor
from channel_gan.layers.distortion import Distortion
from channel_gan.layers.mean_response import MeanResponse
from channel_gan.layers.net_bank import NO_PARENT
from channel_gan.layers.windows import crop, window
from channel_gan.learning.descents import build_descent, descend, scout
from channel_gan.learning.evidence import is_gain, needed_parents, soften
from channel_gan.learning.regression import windows_of
from channel_gan.training.descent import Descent
from channel_gan.training.loop import Trainer

# The share of training rows that are repeated as edge rows, and how far from the edge those lie.
EDGE_SHARE, EDGE_DEPTH = 0.01, 5
SILENT_POWER = 1e-11


def learn_distortion(
    pairs: Pairs, residual: np.ndarray, start: MeanResponse, reach: int, trainer: Trainer
) -> Distortion | None:
    """Networks on `reach` rows of x each side, for what `start` leaves. None if they predict none of it."""
    rows, held_out = pairs.rows(max(reach, start.reach))
    power = np.square(residual[rows]).mean(axis=0, dtype=float)
    if power.max() < SILENT_POWER:
        return None
    inputs = _network_inputs(pairs.padded_x(reach), start, reach)

    def with_edges(split: np.ndarray) -> np.ndarray:
        """Adds cut copies of some of these rows to the tables, and returns the rows with those copies."""
        nonlocal inputs, residual
        cut_inputs, cut_residual = _cut_edges(pairs, split, start, reach, trainer.rng)
        copies = len(inputs) + np.arange(len(cut_inputs))
        inputs, residual = np.concatenate([inputs, cut_inputs]), np.concatenate([residual, cut_residual])
        return np.concatenate([split, copies])

    # A cascade may leave the networks nothing but the edges to mend, so then those count when they are judged too.
    splits = with_edges(rows) if reach else rows, with_edges(held_out) if reach and start.cascade else held_out

    def train(parents: np.ndarray, parts: int, is_scout: bool) -> tuple[Distortion, Descent] | None:
        scale = np.sqrt(power.reshape(-1, parts).mean(axis=1) + SILENT_POWER).astype(np.float32)
        # A complex column with no Q, such as an SNR, has no phase to turn.
        turning = np.tile(pairs.x[:, 1::2].any(axis=0), 2 * reach + 1).tolist() if parts == 2 else None
        hidden = 48 if reach else 16 if parents.shape[1] == 1 else 32
        distortion = Distortion(reach, parents.tolist(), turning, hidden)
        distortion.bank.randomise(trainer.rng)

        def loss(gathered: Tensor, target: Tensor, _: Tensor) -> Tensor:
            error = distortion.respond(gathered) - ops.reshape(target, (len(scale), parts, -1))
            return ops.sum(ops.square(error), axis=1) / 2

        def nats(mean_loss: np.ndarray) -> float:
            return parts * np.sum(np.log(scale * np.sqrt(4 * np.pi * np.e * mean_loss / parts + 1e-30)))

        kernels, tables = distortion.bank.kernels, (inputs, residual / np.repeat(scale, parts))
        task = build_descent(trainer, kernels, distortion.gather, loss, tables, splits, nats, weight_decay=0.02)
        if not (scout(trainer, "mean inputs", task) if is_scout else descend(trainer, "mean", task, 0.4)):
            return None
        before = np.square(task.held_out_targets).reshape(len(scale), parts, -1).sum(axis=1) / 2
        gains = soften(before) - soften(task.held_out_losses())
        if not (is_gain(gains.sum(axis=0), 2.0) or is_gain(gains).any()):
            return None
        if not is_scout:
            kernels[-1].assign(kernels[-1] * scale[:, None, None])
        return distortion, task

    parts = 2 if pairs.are_complex else 1
    parents = _all_parents(pairs, inputs, parts, rows)
    if pairs.x.shape[1] > 2:
        if not (scouted := train(parents, parts, True)):
            return None
        parents = needed_parents(scouted[1], parents, always=parts - 1)
    if (parents == NO_PARENT).all():
        return None
    if parts == 1 and (paired := _as_iq_pairs(parents, pairs)) is not None:
        parents, parts = paired, 2
    trained = train(parents, parts, False)
    return trained[0] if trained else None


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


def _network_inputs(padded: np.ndarray, start: MeanResponse, reach: int) -> np.ndarray:
    """(..., n + 2 reach, width) to one window for each row."""
    sequences = np.clip(padded, -start.limit, start.limit).reshape(-1, *padded.shape[-2:])
    return ops.convert_to_numpy(window(sequences, reach)).reshape(-1, (2 * reach + 1) * padded.shape[-1])


def _cut_edges(
    pairs: Pairs, rows: np.ndarray, start: MeanResponse, reach: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Inputs and residuals of some of `rows` as they look at the padded edge of a sequence.

    Users cut sequences out of longer signals, and a long filter rings at such a cut. These rows teach the networks
    to undo that.
    """
    far = max(reach, start.reach)
    rows = rng.choice(rows, int(np.ceil(EDGE_SHARE * min(len(rows), 200_000))))
    side, depth = rng.choice([-1, 1], (len(rows), 1)), rng.integers(min(reach, EDGE_DEPTH), size=(len(rows), 1))
    missing = side * np.arange(-far, far + 1) > depth
    x = np.where(missing[..., None], pairs.padded_x(1)[0], windows_of(pairs.x)(rows, far))
    static = ops.convert_to_numpy(start(crop(x, far - start.reach)))[:, 0]
    return _network_inputs(crop(x, far - reach), start, reach), pairs.y[rows] - static


def _all_parents(pairs: Pairs, inputs: np.ndarray, parts: int, rows: np.ndarray) -> np.ndarray:
    """Every column of the window for every network, starting with the one that its output follows most closely."""
    rows = thin(rows, 20_000)
    coupling = np.square(pairs.y[rows].T @ inputs[rows])
    coupling = coupling.reshape(-1, parts, inputs.shape[1] // parts, parts).sum(axis=(1, 3))
    return np.argsort(-coupling, axis=1, kind="stable")
