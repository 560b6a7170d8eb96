"""The post's open questions: does its GAN gain from a uniform sampling layer, or from a wider one?"""

from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import Any

import click

from experiments.benchmarks.post import fit_and_draw
from experiments.running.command import Command
from experiments.running.progress import progress_bar
from experiments.running.runs import prepare_folder, staged, write_json
from experiments.studies.bpsk_study import score_draws

PAIRS, DRAWS = 100_000, 100_000
WIDTHS = (1, 4, 16, 64)
NOISES = ("gaussian", "uniform")
# KS distances, one for each seed: results[channel]["flow"], ["floor"] or ["gaussian 16"] and the like.
type Results = dict[str, dict[str, list[float]]]


def sweep(widths: tuple[int, ...], seeds: int, epochs: int | None) -> Results:
    import numpy as np

    from channel_gan.channels import Awgn, ChiSquared, UniformFading, bpsk

    channels = {"AWGN": Awgn(), "chi-squared": ChiSquared(), "fading": UniformFading()}
    designs: dict[str, dict[str, Any]] = {"floor": {}, "flow": {}}
    for noise, width in product(NOISES, widths):
        sampling = {"sampling_width": width, "uniform_sampling": noise == "uniform"}
        designs[f"{noise} {width}"] = {"method": "gan", "epochs": epochs, **sampling}
    results: Results = {name: defaultdict(list) for name in channels}
    runs = list(product(designs, channels, range(seeds)))
    with progress_bar("Sweep", "fit") as show:
        for done, (design, name, seed) in enumerate(runs):
            show(done, len(runs), f"{design}, {name}")
            if design == "floor":
                draws = channels[name](np.repeat(bpsk(), DRAWS).reshape(2, -1), np.random.default_rng(seed))
            else:
                draws, _ = fit_and_draw(channels[name], seed, PAIRS, DRAWS, **designs[design])
            results[name][design].append(score_draws(channels[name], draws)["ks"])
    return results


def draw(results: Results, widths: tuple[int, ...], path: Path) -> None:
    import numpy as np
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 4), dpi=110, layout="constrained")
    figure.suptitle("KS distance to the true channel: median and range over seeds")
    row = figure.subplots(1, len(results), sharey=True)
    for axes, (name, distances) in zip(row, results.items(), strict=True):
        curves = {f"GAN, {noise} layer": [distances[f"{noise} {width}"] for width in widths] for noise in NOISES}
        curves |= {"flow": [distances["flow"]] * len(widths), "sampling floor": [distances["floor"]] * len(widths)}
        for label, values in curves.items():
            low, middle, high = np.quantile(values, [0, 0.5, 1], axis=1)
            axes.loglog(widths, middle, "o-" if label.startswith("GAN") else "--", label=label)
            axes.fill_between(widths, low, high, alpha=0.2)
        axes.set(title=name, xlabel="width of the sampling layer")
        axes.set_xticks(widths, map(str, widths))
        axes.set_xticks([], minor=True)
    row[0].set_ylabel("KS distance")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path)


@click.command(cls=Command, help=__doc__)
@click.option("--width", "widths", type=click.IntRange(min=1), multiple=True, default=WIDTHS, show_default=True)
@click.option("--seeds", type=click.IntRange(min=1), default=5, show_default=True)
@click.option("--epochs", type=click.IntRange(min=1), default=2000, show_default=True, help="The most for each GAN.")
@click.option("--out", type=click.Path(path_type=Path), default="runs/sampling_layer", show_default=True)
def main(widths: tuple[int, ...], seeds: int, epochs: int, out: Path) -> None:
    prepare_folder(out)
    widths = tuple(sorted(set(widths)))
    results = sweep(widths, seeds, epochs)
    with staged(out) as folder:
        write_json(folder / "metrics.json", results)
        draw(results, widths, folder / "sampling_layer.png")
    click.echo(f"Wrote {out}")


if __name__ == "__main__":
    main()
