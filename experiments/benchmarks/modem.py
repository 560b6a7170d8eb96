"""Errors on the true channel: of a modem trained through the flow, over one trained through the true channel."""

from dataclasses import asdict
from pathlib import Path
from statistics import median

import click

from experiments.running.command import Command
from experiments.running.runs import prepare_folder, write_json

# The same ratio for the one-pass generator of Fritschek and Schaefer (arXiv 2606.17893).
PUBLISHED_RATIOS = {"awgn": 1.03, "rayleigh": 1.71, "sspa": 7.2}
PATH = click.Path(path_type=Path)
COUNT = click.IntRange(1)


@click.command(cls=Command, help=__doc__)
@click.option("--channel", "names", type=click.Choice(list(PUBLISHED_RATIOS)), multiple=True, help="[default: all]")
@click.option("--seeds", type=COUNT, default=3, show_default=True)
@click.option("--pairs", type=click.IntRange(1000), default=100_000, show_default=True, help="To learn the channel.")
@click.option("--channel-epochs", type=COUNT, help="The most update rounds for each channel model.")
@click.option("--models", type=PATH, help="Reuse the models that `benchmarks.published --out` kept in this folder.")
@click.option("--steps", type=COUNT, default=2000, show_default=True, help="Of training, for each modem.")
@click.option("--errors", type=COUNT, default=3000, show_default=True, help="To count for each modem.")
@click.option("--out", type=PATH, default="runs/modem_benchmark", show_default=True)
def main(
    names: tuple[str, ...],
    seeds: int,
    pairs: int,
    channel_epochs: int | None,
    models: Path | None,
    steps: int,
    errors: int,
    out: Path,
) -> None:
    prepare_folder(out)
    import channel_gan
    from channel_gan.channels import PUBLISHED
    from channel_gan.modem import Code, ExactChannel, symbol_error_rate
    from experiments.studies.modem_links import LINKS, SSPA_NOISE_FACTOR, train_with_progress

    results: dict[str, dict] = {}
    for name in names or PUBLISHED_RATIOS:
        link = LINKS[name]
        runs: list[dict] = []
        for seed in range(seeds):
            if models and link.channel == PUBLISHED[name][0]:  # Not SSPA, whose noise is raised here.
                model = channel_gan.load(models / f"{name}_{seed}.keras")
            else:
                model = link.learn("flow", pairs, seed, channel_epochs)
            code = Code(model.input_range, link.messages, power=link.power)
            flow, true = (
                symbol_error_rate(
                    train_with_progress(name, through, code, steps, seed=seed),
                    link.channel,
                    seed=seed,
                    min_errors=errors,
                )
                for through in (model, ExactChannel(link.channel, link.width))
            )
            runs.append({"seed": seed, "flow": asdict(flow), "true": asdict(true), "ratio": flow.rate / true.rate})
            click.echo(
                f"{name}, seed {seed}: {flow.rate:.3e} through the flow, {true.rate:.3e} through the true channel"
            )
        ratio = median(run["ratio"] for run in runs)
        results[name] = {"median_ratio": ratio, "published_ratio": PUBLISHED_RATIOS[name], "runs": runs}
        write_json(out / "metrics.json", results)
        caveat = f", at 1/{SSPA_NOISE_FACTOR} of this noise deviation" if name == "sspa" else ""
        click.echo(f"{name}: median ratio {ratio:.3f} (published: {PUBLISHED_RATIOS[name]}{caveat})")


if __name__ == "__main__":
    main()
