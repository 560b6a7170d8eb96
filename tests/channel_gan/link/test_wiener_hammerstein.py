"""Distortion between two filters. Errors are against the noise that was added, which no model can go below."""

import numpy as np
import pytest
from scipy.signal import lfilter

from channel_gan import Capture
from channel_gan.dataset.pairs import Pairs
from channel_gan.link.parts.transmitter.curves import TERMS
from channel_gan.link.parts.transmitter.projection import Branches, Projection
from channel_gan.link.parts.transmitter.wiener_hammerstein import WienerHammerstein

NOISE = 0.01
ECHO = [1, *[0] * 19, 0.3]


def compress(u):
    return u / np.sqrt(1 + 0.4 * np.abs(u) ** 2)


def through(channel, is_complex, rows=12_000, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, rows, 2)) @ ([1, 1j] if is_complex else [1, 0])
    return Capture(x, channel(x) + NOISE * noise)


@pytest.mark.parametrize(
    ("channel", "is_complex", "memory"),
    [
        (lambda x: lfilter(ECHO, 1, compress(x)), True, "auto"),
        (lambda x: compress(lfilter([0.7], [1, -0.6j], x)), True, "auto"),
        (lambda x: lfilter([1, -0.4, 0, 0.2], 1, np.tanh(0.3 + lfilter([0.2, 0.6, 0.3], 1, x))), False, 16),
    ],
    ids=["amplifier, then multipath", "resonance, then amplifier", "real, with both and a given memory"],
)
def test_distortion_between_filters_is_learned_down_to_the_noise(channel, is_complex, memory, quick_fit):
    capture, new = through(channel, is_complex), through(channel, is_complex, 3000, seed=1)
    model, polynomial = (quick_fit(capture, memory=memory, forbid=each) for each in ([], ["wiener_hammerstein"]))
    error, polynomial_error = (np.var(each.mean(new.x) - new.y) for each in (model, polynomial))
    assert "wiener_hammerstein" in model.parts and model.memory <= (16 if memory != "auto" else 64)
    assert error < 1.25 * NOISE**2 * (1 + is_complex) < polynomial_error / 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_complex", [False, True])
def test_a_linear_channel_gets_only_a_filter(is_complex, seed, quick_fit):
    model = quick_fit(through(lambda x: lfilter([0.3, 1, -0.5], 1, x), is_complex, 5000, seed))
    assert model.parts == ["filter", "covariance"]


@pytest.mark.parametrize("parts", [1, 2])
def test_the_jacobian_is_the_change_of_the_layer(parts):
    pairs = Pairs.prepare(through(compress, is_complex=True, rows=500))
    rng = np.random.default_rng(1)
    branches = Branches(0.1 * rng.normal(size=(5, 2, 2 * parts)), rng.normal(size=(2, parts, TERMS)), 3)
    projection, step = Projection(pairs, 1, branches), 1e-4 * rng.normal(size=len(branches.unknowns))
    outputs = []
    for before, curves, _ in (branches.at(branches.unknowns + step), branches.at(branches.unknowns - step)):
        layer = WienerHammerstein.of(before, curves, projection.after)
        outputs.append(layer.distortion(pairs.padded_x(*layer.context)[None]).numpy()[0, projection.rows])
    predicted = np.column_stack([step @ jacobian for jacobian in projection._jacobians()])
    np.testing.assert_allclose(predicted, (outputs[0] - outputs[1]) / 2, atol=0.02 * predicted.std())


@pytest.mark.parametrize("rows", [13_000, 100_000, 1_234_567])
def test_an_excerpt_keeps_neighbours_together_and_has_rows_to_test_on(rows):
    index = np.arange(rows, dtype=float)
    pairs = Pairs.prepare(Capture(index, index, breaks=[rows // 20]))
    excerpt = pairs.excerpt(12_000)
    source = np.rint(pairs.x_layout.restore(excerpt.x)[:, 0]).astype(int)
    train, held_out = excerpt.rows(10)
    assert len(source) <= 12_000 and min(len(train), len(held_out)) > 800
    assert np.all(source[train + 10] - source[train - 10] == 20) and pairs.inner(10, 10)[source[train]].all()
    assert pairs.is_held_out[source[held_out]].all() and not pairs.is_held_out[source[train]].any()
