"""The benchmark of Fritschek and Schaefer (arXiv 2606.17893): the flow beside their figures and the sampling floor."""

from functools import partial
from pathlib import Path
from statistics import median

import click

from experiments.benchmarks.measuring import print_row, timed
from experiments.running.command import Command
from experiments.running.runs import prepare_folder, write_whole

NAMES = ["awgn", "rayleigh", "sspa", "block_fading"]
# Sliced W1 as published. They give none for block fading.
THEIRS = {
    "WGAN": {"awgn": 0.0198, "rayleigh": 0.0171, "sspa": 0.0287},
    "Sinkhorn, one pass": {"awgn": 0.0058, "rayleigh": 0.0073, "sspa": 0.0071},
    "diffusion, 100 steps": {"awgn": 0.0042, "rayleigh": 0.0044, "sspa": 0.0024},
}
ROWS = ["sliced W1, flow", "conditional, flow", "seconds a fit", "sliced W1, floor", "conditional, floor"]


def measure(name: str, seed: int, pairs: int, out: Path | None) -> list[float]:
    """One value for each of ROWS. The floor is the true channel against itself."""
    import numpy as np

    import channel_gan
    from channel_gan.channels import PUBLISHED
    from channel_gan.dsp.distances import conditional_w1, sliced_w1

    (channel, width), rng = PUBLISHED[name], np.random.default_rng(seed)
    truth = partial(channel, rng=rng)
    x = rng.normal(size=(pairs, width))
    model, seconds = timed(channel_gan.fit, x, truth(x), seed=seed)
    if out:
        write_whole(out / f"{name}_{seed}.keras", model.save)
    fresh, fixed = rng.normal(size=(1_000_000, width)), rng.normal(size=(32, width))
    ours, floor = (
        [sliced_w1(truth(fresh), draw(fresh), rng), conditional_w1(truth, draw, fixed, rng)]
        for draw in (lambda x: model.sample(x, seed=int(rng.integers(1 << 30))), truth)
    )
    return [*ours, seconds, *floor]


@click.command(cls=Command, help=__doc__)
@click.option("--channel", "names", type=click.Choice(NAMES), multiple=True, default=NAMES, help="The default is all.")
@click.option("--seeds", type=click.IntRange(min=1), default=3, show_default=True, help="Figures are their median.")
@click.option("--pairs", type=click.IntRange(min=1), default=1_000_000, show_default=True)
@click.option("--out", type=click.Path(path_type=Path), help="A folder in which to keep the models.")
def main(names: tuple[str, ...], seeds: int, pairs: int, out: Path | None) -> None:
    import warnings

    # Among millions of Gaussian inputs, a few are sure to pass the extremes of the training set.
    warnings.filterwarnings("ignore", "x leaves the range")
    out = out and prepare_folder(out)
    runs = {name: [measure(name, seed, pairs, out) for seed in range(seeds)] for name in names}
    print_row("", *names)
    for method, figures in THEIRS.items():
        print_row(f"sliced W1, published {method}", *(figures.get(name, "-") for name in names))
    for index in (0, 3, 1, 4, 2):
        print_row(ROWS[index], *(median(run[index] for run in runs[name]) for name in names))


if __name__ == "__main__":
    main()
