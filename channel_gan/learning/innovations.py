"""The stages for the noise once its colour is removed: its distribution on each row, then its bursts."""

from collections.abc import Callable, Generator, Iterator
from functools import partial

import numpy as np
from keras import ops

from channel_gan.dataset.pairs import Pairs, thin
from channel_gan.layers.turning import turn
from channel_gan.learning.bursts import are_clustered, learn_bursts
from channel_gan.learning.evidence import is_gain
from channel_gan.learning.gains import learn_gains
from channel_gan.learning.noise import learn_mixing, learn_shape, unmix
from channel_gan.learning.turning import follows_phase, is_standard_normal
from channel_gan.model.channel_model import ChannelModel
from channel_gan.training.loop import Trainer

SCREEN_ROWS = 50_000
# Makes a model from what is already learned, and from any parts that are given by name.
type Build = Callable[..., ChannelModel]


def learn_innovations(
    pairs: Pairs, static: np.ndarray, z: np.ndarray, offset: float, may_burst: bool, trainer: Trainer, build: Build
) -> Iterator[Build]:
    """Yields each better model of `z`, the white noise about `static`. `offset` is the nats that its colour adds."""
    steady, epsilon = yield from _learn_rows(pairs, static, z, offset, trainer, build)
    train = pairs.rows()[0]
    rows = thin(train, SCREEN_ROWS)
    rows = thin(rows[rows > 0], SCREEN_ROWS // z.shape[1])
    if not (may_burst and are_clustered(epsilon(rows - 1), epsilon(rows))):
        return
    if found := learn_bursts(pairs, unmix(learn_mixing(z[train]), z), trainer.rng):
        bursts, level = found
        z, offset = z / level[:, None], offset + z.shape[1] * float(np.log(level).mean())
        *_, bursty = _learn_rows(pairs, static, z, offset, trainer, partial(build, bursts=bursts))
        if is_gain(_held_out_log_prob(bursty, pairs) - _held_out_log_prob(steady, pairs), 1.0):
            yield bursty


def _learn_rows(
    pairs: Pairs, static: np.ndarray, z: np.ndarray, offset: float, trainer: Trainer, build: Build
) -> Generator[Build, None, tuple[Build, Callable[[np.ndarray], np.ndarray]]]:
    """Takes rows as independent. Returns the last model, and a function that gives its epsilon on any rows."""

    def find_conditions() -> np.ndarray:
        bare = build().generator
        return ops.convert_to_numpy(bare.conditions(pairs.padded_x(bare.memory)[None], static[None])).T

    splits = pairs.rows()
    conditions, rows = find_conditions(), thin(splits[0], SCREEN_ROWS)
    shared = learn_gains(conditions, z, splits, offset, trainer)
    # Real columns that fade apart also lean towards the signal, and a turn would tie them together.
    may_turn = pairs.y_layout.is_complex and follows_phase(z[rows], static[rows])
    if turned := may_turn and not (shared and is_standard_normal(shared[1][rows])):
        build = partial(build, turned=True)
        conditions, z = find_conditions(), ops.convert_to_numpy(turn(z.T, static.T, back=True)).T
        shared = learn_gains(conditions, z, splits, offset, trainer)
    if shared:
        build, z, offset = partial(build, gains=shared[0]), shared[1], offset + shared[2]
    mixing = learn_mixing(z[splits[0]])
    build, z, offset = partial(build, mixing), unmix(mixing, z), offset + float(np.log(np.diag(mixing)).sum())
    yield build
    follows_x = bool(shared) and not turned
    shape = learn_shape(conditions, z, splits, offset, follows_x, trainer, lambda shape: build(shape=shape))
    shaped = partial(build, shape=shape)
    yield shaped

    def epsilon(rows: np.ndarray) -> np.ndarray:
        return ops.convert_to_numpy(shape.invert(conditions[rows].T, z[rows].T)[0]).T if shape else z[rows]

    return shaped, epsilon


def _held_out_log_prob(build: Build, pairs: Pairs) -> np.ndarray:
    """With any drift at rest and without tones, as in `pairs`."""
    model, pairs = build(drift=None, receiver=None, tones=None), pairs.excerpt(2 * SCREEN_ROWS)
    return model.log_prob(pairs.x_layout.restore(pairs.x), pairs.y_layout.restore(pairs.y))[pairs.rows(model.memory)[1]]
