"""Send images over Rayleigh fading as analogue symbols, and fine-tune the autoencoder through a learned channel."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from experiments.running.command import Command
from experiments.running.runs import prepare_folder, staged, write_json

if TYPE_CHECKING:
    import numpy as np

SNRS_DB = (0, 5, 10, 15, 20)
SHOWN_SNRS_DB = (0, 10, 20)
SHOWN_IMAGES = 8
PATH = click.Path(path_type=Path)


@click.command(cls=Command, help=__doc__)
@click.argument("autoencoder", type=PATH)
@click.option("--data", default="cifar10", show_default=True, help="cifar10, or an .npz with x_train and x_test.")
@click.option("--pairs", type=click.IntRange(1000), default=100_000, show_default=True, help="To learn the channel.")
@click.option("--channel-epochs", type=click.IntRange(1), help="The most update rounds for the channel model.")
@click.option("--steps", type=click.IntRange(1), default=1000, show_default=True, help="Of fine-tuning.")
@click.option("--test-images", type=click.IntRange(1), default=2000, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--out", type=PATH, default="runs/image_link", show_default=True)
def main(
    autoencoder: Path,
    data: str,
    pairs: int,
    channel_epochs: int | None,
    steps: int,
    test_images: int,
    seed: int,
    out: Path,
) -> None:
    prepare_folder(out)
    import numpy as np

    import growth_ae
    from experiments.running.channel_fit import fit_with_progress
    from experiments.studies.analogue_link import AnalogueLink, probe, rayleigh
    from growth_ae.evaluation.pixels import psnr

    model = growth_ae.load(autoencoder)
    train, test = (growth_ae.open_images(data, split, model.architecture.image_size) for split in ("train", "test"))
    images = test.draw(test_images, seed)
    rng = np.random.default_rng(seed)
    x = probe(pairs, (SNRS_DB[0], SNRS_DB[-1]), rng)
    channel = fit_with_progress(x, rayleigh(x, rng), seed=seed, epochs=channel_epochs)
    if channel.record.interrupted:
        raise click.Abort
    link = AnalogueLink(model, channel)

    results: dict[str, dict] = {}
    received = {}
    for stage in ("before", "after"):
        if stage == "after":
            link.fine_tune(train, steps, seed)
        link.calibrate(train.draw(2000, seed))
        symbols = link.transmit(images)
        results[stage] = {"power": 2 * float(np.mean(symbols**2)), "psnr_db": {}}
        for snr in SNRS_DB:
            # The same fading and noise meet both stages.
            arrived = link.receive(symbols, snr, lambda x: rayleigh(x, np.random.default_rng([seed, 1])))
            results[stage]["psnr_db"][snr], received[stage, snr] = psnr(images, arrived), arrived[:SHOWN_IMAGES]

    with staged(out) as scratch:
        write_json(scratch / "metrics.json", {**results, "test_images": len(images), "steps": steps, "seed": seed})
        draw(results, images[:SHOWN_IMAGES], received, scratch / "image_link.png")
        channel.save(scratch / "channel.keras")
        model.save(scratch / "fine_tuned.keras")
    for snr in SNRS_DB:
        before, after = (results[stage]["psnr_db"][snr] for stage in results)
        click.echo(f"SNR {snr:2} dB: PSNR {before:.2f} dB before and {after:.2f} dB after fine-tuning")


def draw(results: dict[str, dict], sent: np.ndarray, received: dict[tuple[str, int], np.ndarray], path: Path) -> None:
    import numpy as np
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.4), layout="constrained")
    curve, pictures = figure.subplots(1, 2, width_ratios=(4, 5))
    for stage, result in results.items():
        curve.plot(*zip(*result["psnr_db"].items(), strict=True), "o-", label=f"{stage} fine-tuning")
    curve.set(xlabel="SNR (dB)", ylabel="PSNR (dB)", xticks=SNRS_DB, title="On the true Rayleigh channel")
    curve.grid(alpha=0.3)
    curve.legend()
    rows = {"sent": sent / 255} | {
        f"{snr} dB, {stage}": received[stage, snr] for snr in SHOWN_SNRS_DB for stage in results
    }
    pictures.imshow(np.vstack([np.hstack(list(row)) for row in rows.values()]).clip(0, 1), interpolation="nearest")
    pictures.set_yticks((np.arange(len(rows)) + 0.5) * sent.shape[1], list(rows))
    pictures.set_xticks([])
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    main()
