"""The post's channels and two more: KS distance of each method, tails, units, and the speed of the GAN's loop."""

from statistics import median
from typing import TYPE_CHECKING, Any

import click

from experiments.benchmarks.measuring import best_seconds, print_row, timed
from experiments.running.channel_fit import METHOD
from experiments.running.command import Command
from experiments.studies.bpsk_study import DRAWS, score_draws

if TYPE_CHECKING:
    import numpy as np

    from channel_gan.channels import ScalarChannel

PARTS = [*METHOD.choices, "tails", "units", "loop"]


def fit_and_draw(
    channel: ScalarChannel, seed: int, pairs: int = 100_000, draws: int = DRAWS, units: tuple = (1, 0), **options: Any
) -> tuple[np.ndarray, float]:
    """Draws (symbols, n) from a model fitted on BPSK pairs, and the fit's seconds. `units` scale and offset y."""
    import numpy as np

    import channel_gan
    from channel_gan.channels import bpsk, draw_symbols

    rng = np.random.default_rng(seed)
    x = draw_symbols(bpsk(), pairs, rng)
    model, seconds = timed(channel_gan.fit, x, channel(x, rng) * units[0] + units[1], seed=seed, **options)
    drawn = model.sample(np.repeat(bpsk(), draws), seed=int(rng.integers(1 << 30)))
    return (drawn.reshape(2, -1) - units[1]) / units[0], seconds


def show_accuracy(title: str, channel: ScalarChannel, seeds: int, **options: Any) -> None:
    runs = []
    for seed in range(seeds):
        draws, seconds = fit_and_draw(channel, seed, **options)
        runs.append((*score_draws(channel, draws).values(), seconds))
    distances, outside, times = zip(*runs, strict=True)
    print_row(title, median(distances), max(distances), f"{median(outside):.2%}", max(times))


def show_tails(seeds: int) -> None:
    from math import log
    from statistics import NormalDist

    from channel_gan.channels import Awgn, Laplace

    for channel in (Awgn(-1 / NormalDist().inv_cdf(1e-4)), Laplace(-1 / log(2e-4))):
        runs = (fit_and_draw(channel, seed, 1_000_000, 5_000_000)[0] for seed in range(seeds))
        ratios = [((draws[0] > 0).mean() + (draws[1] < 0).mean()) / 2e-4 for draws in runs]
        print_row(f"error rate / 1e-4, {type(channel).__name__}", median(ratios), min(ratios), max(ratios))


def race_plain_loop(rounds: int = 100, batch: int = 256) -> None:
    """Against the loop of the post and of Keras-GAN, with the same networks and batch."""
    import keras
    import numpy as np
    import tensorflow as tf

    from channel_gan.post.adversarial import Gan
    from channel_gan.post.learning import CHECK_EVERY
    from channel_gan.post.networks import build_discriminator, build_generator

    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, 100_000, 1), np.float32)
    task = Gan(build_generator(), build_discriminator(), batch, (x, y), (x[:1000], y[:1000]), rng)

    generator, discriminator = build_generator(), build_discriminator()
    discriminator.compile(
        keras.optimizers.Adam(1e-4), keras.losses.BinaryCrossentropy(from_logits=True), metrics=["acc"]
    )
    real, fake = np.ones((batch, 1), np.float32), np.zeros((batch, 1), np.float32)
    discriminator.train_on_batch([x[:batch], y[:batch]], real)
    combined = keras.Model(generator.inputs, discriminator([generator.inputs[0], generator.outputs[0]]))
    combined.compile(keras.optimizers.Adam(1e-4), lambda _, logit: keras.ops.log_sigmoid(-logit))
    discriminator.trainable = False  # Its own step is traced already, so it goes on learning there.

    def plain() -> None:
        for _ in range(rounds):
            rows, epsilon = rng.integers(len(x), size=batch), rng.standard_normal((batch, 32), np.float32)
            generated = generator.predict_on_batch([x[rows], epsilon])
            discriminator.train_on_batch([x[rows], y[rows]], real)
            discriminator.train_on_batch([x[rows], generated], fake)
            combined.train_on_batch([x[rows], epsilon], real)

    def compiled() -> None:
        for first in range(0, rounds, CHECK_EVERY):
            task.rounds(tf.distribute.get_strategy(), 0, range(first, first + CHECK_EVERY), (1, 1))

    ours = rounds / best_seconds(compiled)
    theirs = rounds / best_seconds(plain, 2)
    print_row("rounds/s: compiled, plain, ratio", round(ours), round(theirs), ours / theirs)


@click.command(cls=Command, help=__doc__)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS, help="The default is all.")
@click.option("--seeds", type=click.IntRange(min=1), default=5, show_default=True)
def main(parts: tuple[str, ...], seeds: int) -> None:
    from channel_gan import METHODS, channels

    post = [channels.Awgn(), channels.ChiSquared(), channels.UniformFading()]
    print_row("", "median KS", "worst KS", "outside", "slowest, s")
    for method in (part for part in parts if part in METHODS):
        for channel in post + ([channels.TwoMode(), channels.Laplace()] if method == "flow" else []):
            show_accuracy(f"{method}, {type(channel).__name__}", channel, seeds, method=method)
    for scale, offset in [(1e-6, 0), (1e6, 0), (1, 1e3)] if "units" in parts else []:
        show_accuracy(f"flow, fading, y × {scale:g} + {offset:g}", post[2], seeds, units=(scale, offset))
    if "tails" in parts:
        print_row("", "median", "lowest", "highest")
        show_tails(seeds)
    if "loop" in parts:
        race_plain_loop()


if __name__ == "__main__":
    main()
