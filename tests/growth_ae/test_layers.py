import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from growth_ae.layers.batch_norm import BatchNorm
from growth_ae.layers.convolution import convolve, convolve_full
from growth_ae.layers.growth import Compenv, PatternEncode, PatternGrowth
from growth_ae.layers.latent import LatentNoise
from growth_ae.layers.projection import Projection, depth_to_space, space_to_depth


def normal(*shape, seed=0):
    return tf.constant(np.random.default_rng(seed).standard_normal(shape, "float32"))


def assert_same_with_gradients(ours, stock, *inputs):
    """To 1e-4 of each result's scale: float32 rounding, which Winograd's transforms amplify about tenfold."""
    results = []
    for function in (ours, stock):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            output = function(*inputs)
        results.append([output, *tape.gradient(output, inputs, output_gradients=normal(*output.shape, seed=9))])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("height", "width", "channels", "filters"),
    [(10, 14, 64, 72), (10, 6, 32, 5), (9, 11, 64, 64), (6, 6, 3, 16)],
    ids=["winograd", "strips", "odd size", "narrow input"],
)
def test_every_way_to_convolve_equals_the_plain_one(height, width, channels, filters):
    inputs = normal(3, height, width, channels), normal(3, 3, channels, filters, seed=1)
    assert_same_with_gradients(convolve, ops.conv, *inputs)
    margin = ((0, 0), (2, 2), (2, 2), (0, 0))
    assert_same_with_gradients(convolve_full, lambda x, kernel: ops.conv(ops.pad(x, margin), kernel), *inputs)


@pytest.mark.parametrize(("stride", "transposed", "groups"), [(1, False, 1), (2, False, 3), (2, True, 3)])
def test_folded_normalisation_trains_as_the_stock_layer_does(stride, transposed, groups):
    x = normal(4, 6, 4, 6) + 2
    folded, plain = (Projection(9, stride, transposed, groups, momentum) for momentum in (0.9, None))
    stock = keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
    folded.build(x.shape)
    plain.build(x.shape)
    plain.kernel.assign(folded.kernel)

    assert_same_with_gradients(lambda x: folded(x, training=True), lambda x: stock(plain(x), training=True), x)
    assert_same_with_gradients(folded, lambda x: stock(plain(x)), x)


def test_batch_norm_trains_as_the_stock_layer_does():
    x, ours, stock = normal(4, 3, 3, 5) + 1, BatchNorm(), keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
    assert_same_with_gradients(lambda x: ours(x, training=True), lambda x: stock(x, training=True), x)
    assert_same_with_gradients(ours, stock, x)


def test_depth_to_space_undoes_space_to_depth():
    x = normal(2, 4, 6, 3)
    np.testing.assert_array_equal(space_to_depth(x, 2), tf.nn.space_to_depth(x, 2))
    np.testing.assert_array_equal(depth_to_space(space_to_depth(x, 2), 2), x)


def test_compenv_equals_the_papers_roll_then_convolve():
    x, network, topology = normal(2, 4, 6, 5), Projection(1), [(0, 1), (2, -1)]
    env = Compenv(network, topology)(x)
    expected = [network(np.roll(x, (right, -down), axis=(2, 1))) for right, down in topology]
    np.testing.assert_allclose(env, np.concatenate(expected, axis=-1), atol=1e-6)


@pytest.mark.parametrize("change", [0.0, 0.25, 1.0])
def test_change_gates_between_cell_and_born(change):
    def block(kind):
        gate = keras.layers.Dense(1, kernel_initializer="zeros", bias_initializer=keras.initializers.Constant(change))
        return kind(Compenv(Projection(1), [(0, 1)]), gate, keras.layers.Rescaling(2), keras.layers.Rescaling(-1))

    x = normal(2, 4, 4, 5)
    grown = 2 * x * (1 - change) + change * -2 * x
    np.testing.assert_allclose(block(PatternGrowth)(x), grown, atol=1e-5)
    squashed = np.concatenate([ops.sigmoid(grown[..., :3]), grown[..., 3:]], axis=-1)
    np.testing.assert_allclose(block(PatternEncode)(x), squashed, atol=1e-5)


def test_noise_fills_its_radius_on_both_sides_in_training_only():
    keras.utils.set_random_seed(0)
    noise, zeros = LatentNoise(0.1), ops.zeros((100, 100))
    drawn = noise(zeros, training=True).numpy()
    assert -0.1 <= drawn.min() < -0.099 and 0.099 < drawn.max() <= 0.1
    assert not np.array_equal(drawn, noise(zeros, training=True))
    assert not noise(zeros).numpy().any()
