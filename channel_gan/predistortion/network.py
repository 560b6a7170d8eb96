"""The predistorter that is a small network, trained through the model."""

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from channel_gan.layers.base import Tensor
from channel_gan.predistortion.layers import GainNetwork, Term, TermSum, as_tensor
from channel_gan.predistortion.objective import LEAST_ERROR, Objective
from channel_gan.predistortion.polynomial import design_polynomial
from channel_gan.training.soap import Soap

# From the largest to the smallest: samples on each side, and filters. The hidden layers take what is left.
# Measured amplifiers have ripple across their band, so long filters are worth more than many.
SIZES = ((24, 4), (12, 3), (6, 3), (3, 2), (1, 2))
LEAST_WIDTH, MOST_WIDTH = 4, 64
STARTING_RIDGE = 1e-8
ROUNDS, LEARNING_RATE, ROUNDS_PER_BASIS = 600, 0.01, 20


def count_parameters(memory: int, branches: int, width: int) -> int:
    return sum(rows * columns for rows, columns in GainNetwork.shapes(memory, branches, width).values())


LEAST_PARAMETERS = count_parameters(*SIZES[-1], LEAST_WIDTH)


def design_network(objective: Objective, ideal: np.ndarray, parameters: int) -> GainNetwork:
    """It starts as the filter that comes nearest to `ideal`, the waveform that gives the wanted signal."""
    sizes = ((*size, width) for size in SIZES for width in range(MOST_WIDTH, 2 * size[1] - 1, -1))
    layer = GainNetwork(*next(size for size in sizes if count_parameters(*size) <= parameters))
    taps = [(Term(), lag) for lag in range(-layer.memory, layer.memory + 1)]
    start = _starting_weights(layer, design_polynomial(objective, ideal, parameters, taps, STARTING_RIDGE, steps=0))
    kernels = [keras.Variable(weights[None], dtype="float32") for weights in start]
    optimiser = Soap(kernels, LEARNING_RATE)

    @tf.function(autograph=False)
    def step(wanted: Tensor, rate: Tensor) -> None:
        with tf.GradientTape() as tape:
            sent, _ = layer.stateless_call([kernel[0] for kernel in kernels], [], wanted)
            loss = ops.log(objective.error(sent, wanted) + LEAST_ERROR)
        optimiser.apply(tape.gradient(loss, [kernel.value for kernel in kernels]), rate)

    blocks = [as_tensor(block) for block in objective.blocks]
    for done in range(ROUNDS):
        step(blocks[done % len(blocks)], tf.constant((1 - done / ROUNDS) ** 2))
        if done % ROUNDS_PER_BASIS == 0:
            optimiser.refresh()
    layer.set_weights([kernel.numpy()[0] for kernel in kernels])
    return layer


def _starting_weights(layer: GainNetwork, linear: TermSum) -> list[np.ndarray]:
    """The first filter is `linear`, and alone reaches the output. Each other is a delay of its own."""
    rng = np.random.default_rng(0)
    filters, first, second, last, image = (np.zeros(weights.shape) for weights in layer.weights)
    branches = np.arange(1, filters.shape[1] // 2)
    filters[layer.memory + branches // 2 * (-1) ** branches, 2 * branches] = 1
    filters[[layer.memory - lag for _, lag in linear.used()], :2], last[-1, 0] = linear.get_weights()[0], 1
    return [filters, *(rng.normal(0, len(each) ** -0.5, each.shape) for each in (first, second)), last, image]
