"""Distortion between two filters. Errors are against the noise that was added, which no model can go below."""

import numpy as np
import pytest
from scipy.signal import lfilter

from channel_gan.dataset.pairs import Pairs
from channel_gan.layers.cascade import STEPS
from channel_gan.learning.cascade import learn_cascade
from channel_gan.learning.projection import Branches, Projection
from channel_gan.learning.response import learn_response
from channel_gan.training.loop import Trainer

NOISE = 0.01
ECHO = [1, *[0] * 19, 0.3]


def compress(u):
    return u / np.sqrt(1 + 0.4 * np.abs(u) ** 2)


def pairs_through(channel, is_complex, rows=12_000, seed=0):
    """The pairs, and the power of their noise in standardised units."""
    x, noise = np.random.default_rng(seed).normal(size=(2, rows, 2)) @ ([1, 1j] if is_complex else [1, 0])
    pairs = Pairs.prepare(x, channel(x) + NOISE * noise)
    return pairs, (NOISE / pairs.y_layout.scale[0]) ** 2


def least_squares_stages(pairs, memory=None):
    """The response before the networks train, with its error on held-out rows."""
    stages = learn_response(pairs, memory, Trainer(0, 1, True, None, None, ()))
    return [(response, np.mean((pairs.y - static)[pairs.rows(64)[1]] ** 2)) for response, static in stages]


@pytest.mark.parametrize(
    ("channel", "is_complex", "memory"),
    [
        (lambda x: lfilter(ECHO, 1, compress(x)), True, None),
        (lambda x: compress(lfilter([0.7], [1, -0.6j], x)), True, None),
        (lambda x: lfilter([1, -0.4, 0, 0.2], 1, np.tanh(0.3 + lfilter([0.2, 0.6, 0.3], 1, x))), False, 16),
    ],
    ids=["amplifier, then multipath", "resonance, then amplifier", "real, with both and a given memory"],
)
def test_distortion_between_filters_is_learned_down_to_the_noise(channel, is_complex, memory):
    pairs, noise_power = pairs_through(channel, is_complex)
    (_, polynomial_error), *_, (response, error) = least_squares_stages(pairs, memory)
    assert response.cascade and response.reach <= (memory or 64)
    assert error < 1.25 * noise_power < polynomial_error / 10


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_complex", [False, True])
def test_a_linear_channel_gets_no_cascade(is_complex, seed):
    pairs, _ = pairs_through(lambda x: lfilter([0.3, 1, -0.5], 1, x), is_complex, 5000, seed)
    # Even against a rival that explains nothing.
    assert learn_cascade(pairs, pairs.y, 4, None) is None


@pytest.mark.parametrize("parts", [1, 2])
def test_the_jacobian_is_the_change_of_the_layer(parts):
    pairs, _ = pairs_through(compress, is_complex=True, rows=500)
    rng = np.random.default_rng(1)
    branches = Branches(0.1 * rng.normal(size=(5, 2, 2 * parts)), rng.normal(size=(2, parts, STEPS)), 3)
    projection, step = Projection(pairs, 1, branches), 1e-4 * rng.normal(size=branches.unknowns)
    layer, outputs = projection.layer(), []
    for before, curves, _ in (branches.moved(step), branches.moved(-step)):
        layer.set_weights([before, curves, projection.after])
        outputs.append(layer(pairs.padded_x(layer.reach)[None]).numpy()[0, projection.rows])
    predicted = np.column_stack([step @ jacobian for jacobian in projection._jacobians()])
    np.testing.assert_allclose(predicted, (outputs[0] - outputs[1]) / 2, atol=0.02 * predicted.std())


@pytest.mark.parametrize("rows", [13_000, 100_000, 1_234_567])
def test_an_excerpt_keeps_neighbours_together_and_has_rows_to_test_on(rows):
    index = np.arange(rows, dtype=float)
    pairs = Pairs.prepare(index, index, breaks=[rows // 20])
    excerpt = pairs.excerpt(12_000)
    source = np.rint(pairs.x_layout.restore(excerpt.x)[:, 0]).astype(int)
    train, held_out = excerpt.rows(10)
    assert len(source) <= 12_000 and min(len(train), len(held_out)) > 800
    assert np.all(source[train + 10] - source[train - 10] == 20) and pairs.clearance[source[train]].min() >= 10
    assert pairs.is_held_out[source[held_out]].all() and not pairs.is_held_out[source[train]].any()
