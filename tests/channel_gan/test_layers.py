"""Seeded properties of the layers, with random weights."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import signal, special, stats

from channel_gan.dsp.correlation import autocorrelation
from channel_gan.layers import spline
from channel_gan.layers.windows import correlate, correlate_series
from channel_gan.link.chain import Chain
from channel_gan.link.parts.noise.colour import Colour
from channel_gan.link.parts.noise.shape import NoiseShape
from channel_gan.link.parts.noise.shared_gains import SharedGains
from channel_gan.link.parts.propagation.fading import Fading
from channel_gan.post.networks import build_discriminator, build_generator
from channel_gan.post.sampling import to_uniform


@pytest.fixture(params=range(3))
def normal(request):
    rng = np.random.default_rng(request.param)
    return lambda *shape: rng.standard_normal(shape, np.float32)


def test_the_networks_are_the_posts_tables():
    def dense(model):
        return [(layer.units, layer.activation.__name__) for layer in model.layers if hasattr(layer, "units")]

    relu, linear = "relu", "linear"
    generator = build_generator()
    assert dense(generator) == [*[(20, relu)] * 3, (64, linear), (32, linear), (32, linear), (80, relu), (1, linear)]
    assert isinstance(generator.get_layer("z"), keras.layers.Lambda)
    assert dense(build_discriminator()) == [*[(80, relu)] * 3, (1, linear)]


def test_uniform_sampling_has_unit_variance(normal):
    assert stats.kstest(to_uniform(normal(20_000)), stats.uniform(-(3**0.5), 12**0.5).cdf).pvalue > 1e-3


def test_spline_is_monotone_invertible_and_reports_its_derivative(normal):
    parameters = np.tile(normal(2, spline.parameter_count(8), 1) / 2, 400)
    epsilon = tf.constant(np.tile(np.linspace(-9, 9, 400, dtype=np.float32), (2, 1)))
    with tf.GradientTape() as tape:
        tape.watch(epsilon)
        value = spline.shape_noise(epsilon, parameters)
    back, log_derivative = spline.unshape_noise(value, parameters)
    assert (np.diff(value) > 0).all()
    np.testing.assert_allclose(back, epsilon, atol=1e-4)
    np.testing.assert_allclose(log_derivative, np.log(tape.gradient(value, epsilon)), atol=1e-3)
    np.testing.assert_allclose(spline.shape_noise(epsilon, 0 * parameters), epsilon, atol=1e-5)


def test_learned_noise_inverts_through_its_dependencies(normal):
    layer = NoiseShape([0, False, False], 2, [[0, 1], [2, -1], [1, -1], [3, 4]], hidden=8, bins=4)
    layer.set_weights([0.2 * normal(*weight.shape) for weight in layer.weights])
    conditions, epsilon = normal(2, 100), normal(4, 100)
    z = layer.shaped(conditions, epsilon)
    np.testing.assert_allclose(layer.unshaped(conditions, z)[0], epsilon, atol=1e-4)


def test_random_gains_are_the_cholesky_factor_of_their_covariance(normal):
    layer = SharedGains([0, False, False], conditions=3, outputs=5, gains=2)
    layer.set_weights([0.7 * normal(*weight.shape) for weight in layer.weights])
    conditions, white = normal(3, 40), normal(5, 40)
    with tf.GradientTape(persistent=True) as tape:
        factors, noise = (np.array(part) for part in layer.factors(conditions))
        root = np.linalg.cholesky(factors.T @ factors.T.mT + np.diag(noise[:, 0] ** 2))
        correlated = np.einsum("nij,jn->in", root, white)
        back, log_scale = layer._sweep(conditions, correlated, whiten=True)
        slow, quick = tf.reduce_sum(back**2 / 2 + log_scale, 0), layer.negative_log_density(conditions, correlated)
    np.testing.assert_allclose(layer._sweep(conditions, white, whiten=False)[0], correlated, atol=1e-4)
    np.testing.assert_allclose(quick, slow, atol=1e-3)
    for weight in layer.weights:
        np.testing.assert_allclose(tape.gradient(quick, weight), tape.gradient(slow, weight), atol=1e-2)


@pytest.mark.parametrize(("length", "rows"), [(1, 5), (2, 2), (9, 9), (9, 200), (81, 333), (769, 769), (1000, 2500)])
def test_correlate_is_a_valid_correlation(length, rows, normal):
    x, taps = normal(2, rows, 3), normal(length, 3, 2)
    expected = np.stack([signal.correlate(x, taps[None, ..., out], "valid")[..., 0] for out in range(2)], axis=-1)
    np.testing.assert_allclose(correlate(tf.constant(x), tf.constant(taps)), expected, atol=2e-5 * length**0.5 + 1e-4)
    if length < 10:
        np.testing.assert_allclose(correlate_series(tf.constant(x.mT), tf.constant(taps)), expected, atol=1e-4)


def test_colour_inverts_even_beside_a_deep_notch(normal):
    response = np.array([np.diag([1.0, 2.0]), [[0.97, 0.0], [0.3, -1.0]]])
    layer, innovations = Colour.of(response), normal(1, 3000, 2)
    coloured = innovations @ response[0] + np.pad(innovations, [(0, 0), (1, 0), (0, 0)])[:, :-1] @ response[1]
    back, log_determinant = layer.invert(None, tf.constant(coloured, tf.float32))
    np.testing.assert_allclose(back, innovations, atol=1e-3)
    assert float(log_determinant) == pytest.approx(np.log(2))


def test_fading_is_rayleigh_from_the_first_row_and_has_its_spectrum(normal):
    layer = Fading(2, 2, is_complex=True, memory=0, paths=1, sinusoids=64)
    layer.holding(frequencies=0.01 * np.cos(np.pi * (np.arange(64) + 0.5) / 64)[None], taps=np.eye(2)[None])
    chain = Chain([layer.holding(amplitudes=np.full((1, 64), 1 / 8), scrambler=4 * normal(*layer.scrambler.shape))], 2)

    def gains(batch, rows):
        noise = normal(batch, rows, chain.noise_width) * (np.arange(chain.noise_width) >= 2)
        return np.array(chain(np.tile(np.float32([1, 0]), (batch, rows, 1)), noise)) @ [1, 1j]

    assert stats.kstest(np.abs(gains(3000, 1)[:, 0]), stats.rayleigh(scale=0.5**0.5).cdf).pvalue > 1e-3
    expected = special.j0(0.02 * np.pi * np.arange(101))
    np.testing.assert_allclose(autocorrelation(gains(1, 200_000)[0], range(101)), expected, atol=0.03)
