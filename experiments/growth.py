"""The figures of arXiv 2104.02651: train, score along the way, reconstruct, interpolate and sample."""

import dataclasses
import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from experiments.running import growth_options as options
from experiments.running.command import Command
from experiments.running.devices import is_chief
from experiments.running.growth_run import train_in_folder
from experiments.running.growth_scoring import COLUMNS, protocol_from_options, score_beside_pca, score_table
from experiments.running.runs import prepare_folder, write_json, write_whole

if TYPE_CHECKING:
    from growth_ae import GrowthAutoencoder, Images, Trainer
    from growth_ae.evaluation.scores import Protocol, Scores

SNAPSHOT_EPOCHS = (1 / 16, 1 / 4, 1, 2, 4, 8, 16, 24, 32, 40, 48)
SCORING = ("protocol", "samples", "fid_samples", "inception_weights", "cache")


@click.command(cls=Command)
@click.argument("data", default="cifar10")
@click.option("--out", type=options.PATH, default="runs/growth", show_default=True)
@click.option("--preset", type=options.PRESET, default="paper", show_default=True)
@click.option("--curve-samples", type=click.IntRange(2), default=256, show_default=True, help="For each snapshot.")
@options.budget
@options.network
@options.scoring
def main(data: str, out: Path, curve_samples: int, **settings: Any) -> None:
    """Reproduce the paper on DATA: cifar10, an .npz with x_train and x_test, or a folder, which has no test split."""
    scoring = {name: settings.pop(name) for name in SCORING}
    snapshots = prepare_folder(prepare_folder(out) / "snapshots")
    model = train_in_folder(data, out, callbacks=[functools.partial(keep_snapshot, snapshots)], **settings)
    if not is_chief():
        return
    import growth_ae

    test, train = (growth_ae.open_images(data, split, model.architecture.image_size) for split in ("test", "train"))
    draw_sheets(model, test, out)
    with protocol_from_options(**scoring) as protocol:
        curve = score_snapshots(snapshots, test, dataclasses.replace(protocol, samples=curve_samples))
        scores = score_beside_pca(model, test, train, protocol)
    write_json(out / "metrics.json", scores | {"along_training": curve})
    if curve:
        plot_curve(curve, out / "along_training.png")
    click.echo(score_table(scores))


def keep_snapshot(folder: Path, trainer: Trainer) -> None:
    if trainer.step == 1 and is_chief():  # Any there belong to a run that --force replaced.
        for stale in folder.glob("*.keras"):
            stale.unlink()
    if trainer.step in {int(epochs * trainer.batches.steps_per_epoch) for epochs in SNAPSHOT_EPOCHS}:
        write_whole(folder / f"{trainer.step:07d}.keras", trainer.model.save)


def score_snapshots(folder: Path, test: Images, protocol: Protocol) -> list[Scores]:
    import growth_ae

    return [
        protocol.score_reconstructions(growth_ae.load(path).reconstruct, test) | {"step": int(path.stem)}
        for path in sorted(folder.glob("*.keras"))
    ]


def draw_sheets(model: GrowthAutoencoder, test: Images, out: Path) -> None:
    from growth_ae.sheets import comparison_sheet, sheet

    originals = test.draw(12)
    write_whole(out / "reconstructions.png", comparison_sheet(originals, model.reconstruct(originals)).save)
    write_whole(out / "interpolation.png", sheet(model.interpolate(originals[0], originals[1])).save)
    for prior in ("uniform", "fitted"):
        write_whole(out / f"samples_{prior}.png", sheet(model.sample(16, seed=0, prior=prior)).save)


def plot_curve(curve: list[Scores], path: Path) -> None:
    from matplotlib.figure import Figure

    keys = [key for key in COLUMNS if key in curve[0] and key != "kid"]
    figure = Figure(figsize=(2.6 * len(keys), 2.7), layout="constrained")
    for axes, key in zip(figure.subplots(1, len(keys)), keys, strict=True):
        axes.plot([point["step"] for point in curve], [point[key] for point in curve], "o-")
        axes.set(xlabel="Training step", ylabel=COLUMNS[key][0])
    first = curve[0]
    weights = f", FID on {first['fid_samples']} with {first['weights']}" if "fid" in first else ""
    figure.suptitle(f"{first['samples']} test images, {first['protocol']} protocol{weights}", fontsize="medium")
    write_whole(path, figure.savefig)


if __name__ == "__main__":
    main()
