"""Channels that change over time: Doppler fading and phase noise, each learned from one capture of QPSK at 20 dB."""

from pathlib import Path

import click

from experiments.benchmarks.measuring import print_row, timed
from experiments.running.channel_fit import fit_with_progress
from experiments.running.command import Command
from experiments.running.runs import prepare_folder, write_json
from experiments.studies.study import staged_models

# The arguments of DopplerFading, or None for PhaseNoise.
CHANNELS: dict[str, dict | None] = {
    "rayleigh": {"doppler": 0.01},
    "slow_rayleigh": {"doppler": 0.002},
    "rician": {"doppler": 0.01, "k_db": 5.0},
    "three_taps": {"doppler": 0.002, "powers": (0.6, 0.3, 0.1)},
    "phase_noise": None,
}


@click.command(cls=Command, help=__doc__)
@click.option("--channel", "names", type=click.Choice(list(CHANNELS)), multiple=True, default=list(CHANNELS))
@click.option("--symbols", type=click.IntRange(min=10_000), default=1_000_000, show_default=True)
@click.option("--draws", type=click.IntRange(min=1), default=8, show_default=True, help="Draws to average.")
@click.option("--epochs", type=click.IntRange(min=1), help="The most update rounds for each fit.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--out", type=click.Path(path_type=Path), default="runs/doppler", show_default=True)
def main(names: tuple[str, ...], symbols: int, draws: int, epochs: int | None, seed: int, out: Path) -> None:
    prepare_folder(out)
    import numpy as np

    from channel_gan.channels import DopplerFading, PhaseNoise, draw_symbols, square_qam
    from experiments.studies.doppler_statistics import Summary, draw, summarise

    rng = np.random.default_rng(seed)
    x = draw_symbols(square_qam(4), symbols, rng)
    models, summaries, metrics = {}, dict[str, dict[str, Summary]](), {}
    for name in names:
        channel = PhaseNoise() if (settings := CHANNELS[name]) is None else DopplerFading(**settings)
        models[name], seconds = timed(fit_with_progress, x, channel(x, rng), seed=seed, epochs=epochs)
        truth = summarise(channel, x, (channel(x, rng) for _ in range(draws)))
        learned = summarise(channel, x, (models[name].sample(x, seed=seed + index) for index in range(draws)))
        summaries[name] = {"true": truth, "learned": learned}
        metrics[name] = {"true": truth.figures, "learned": learned.figures, "fit_seconds": seconds}
        print_row(f"{name}, fitted in {seconds:.0f} s", "true", "learned")
        for figure, value in truth.figures.items():
            print_row(f"  {figure}", value, learned.figures[figure])
        if models[name].record.interrupted:
            break
    with staged_models(out, models) as folder:
        write_json(folder / "metrics.json", metrics)
        draw(summaries).savefig(folder / "doppler.png")


if __name__ == "__main__":
    main()
