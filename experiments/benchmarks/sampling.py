"""Sampling speed, and the flow against the published one-pass generator's shape."""

import keras
import numpy as np

import channel_gan
from channel_gan import channels
from channel_gan.post.networks import PostGenerator
from channel_gan.training.record import Record
from experiments.benchmarks.measuring import best_seconds, print_row, timed

ROWS = 1_000_000


def one_pass_mlp(like: channel_gan.ChannelModel) -> channel_gan.ChannelModel:
    """x and 16 noise inputs through two SiLU layers of 128, untrained, inside the same sampler as `like`."""
    x, noise = keras.Input((like.x_layout.width,)), keras.Input((16,))
    hidden = keras.layers.Concatenate()([x, noise])
    for _ in range(2):
        hidden = keras.layers.Dense(128, "silu")(hidden)
    generator = PostGenerator(keras.Model([x, noise], keras.layers.Dense(like.y_layout.width)(hidden)), 0)
    return channel_gan.ChannelModel("gan", generator, like.x_layout, like.y_layout, like.input_range, Record())


def rate(model: channel_gan.ChannelModel, x: np.ndarray) -> float:
    """Millions of rows a second."""
    return len(x) / best_seconds(lambda: model.sample(x, seed=0)) / 1e6


def show(seed: int) -> None:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS, 7))
    rayleigh = channel_gan.fit(x, channels.Rayleigh()(x, rng), seed=seed)
    ours, theirs = rate(rayleigh, x), rate(one_pass_mlp(rayleigh), x)
    print_row("M rows/s", "flow", "MLP", "ratio")
    print_row("7-wide Rayleigh", ours, theirs, ours / theirs)

    x = channels.draw_symbols(channels.square_qam(16), ROWS, rng)
    for channel in (channels.ComplexAwgn(), channels.NonlinearLink()):
        model = channel_gan.fit(x[:100_000], channel(x[:100_000], rng), seed=seed)
        print_row(f"16-QAM, {type(channel).__name__}", rate(model, x))

    print_row("ms a call", "256 rows", "any length")
    short = best_seconds(lambda: [model.sample(x[:256]) for _ in range(100)]) / 100
    varied = timed(lambda: [model.sample(x[:length]) for length in range(1, 1001)])[1] / 1000
    print_row("16-QAM, NonlinearLink", 1e3 * short, 1e3 * varied)
