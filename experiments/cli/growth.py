"""The `growth-ae` command."""

import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from experiments.running import growth_options as options
from experiments.running.command import Group
from experiments.running.growth_run import prepare_run, run_in_folder, train_in_folder
from experiments.running.growth_scoring import protocol_from_options, score_beside_pca, score_table
from experiments.running.runs import prepare_folder, staged, write_json, write_whole

if TYPE_CHECKING:
    from growth_ae import GrowthAutoencoder, Images

model_file = click.argument("model_file", metavar="MODEL", type=click.Path(exists=True, dir_okay=False, path_type=Path))
out_folder = click.option("--out", type=options.PATH, required=True, metavar="DIR")
out_file = click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True, metavar="FILE")


@click.group(cls=Group)
def main() -> None:
    """Train and use the growth autoencoder.

    DATA is cifar10, an .npz file with x_train and x_test, a folder of images, or one image. MODEL is a growth.keras.
    """


@main.command()
@click.argument("data")
@out_folder
@click.option("--preset", type=options.PRESET, default="tuned", show_default=True)
@options.budget
@options.network
def train(**settings: Any) -> None:
    """Train on DATA and write DIR/growth.keras. The same command resumes a run that was stopped or killed."""
    train_in_folder(**settings)


@main.command()
@model_file
@click.argument("data")
@out_folder
@click.option("--adversarial-weight", type=click.FloatRange(0, min_open=True), help="[default: 0.01]")
@options.budget
def sharpen(model_file: Path, data: str, out: Path, force: bool, **changes: Any) -> None:
    """Fine-tune MODEL's decoder against a critic: sharper images, at a cost in PSNR."""
    strategy = prepare_run(out, force)
    import keras

    import growth_ae

    recipe = growth_ae.recipe_for("sharpen", **options.without_unset(changes))
    keras.utils.set_random_seed(recipe.seed)
    with strategy.scope():
        model, images = _open(model_file, data, "train")
    run_in_folder(growth_ae.Trainer(model, images, recipe, strategy), out, force)


@main.command()
@model_file
@click.argument("data")
@out_folder
@click.option("--train-data", help="What PCA is fitted on.  [default: DATA's training images]")
@options.scoring
@options.force
def evaluate(model_file: Path, data: str, out: Path, train_data: str | None, force: bool, **scoring: Any) -> None:
    """Score MODEL and PCA on DATA's test images, and write DIR/metrics.json."""
    prepare_folder(out, ["metrics.json"], force)
    import growth_ae

    model, test = _open(model_file, data, "test")
    train = growth_ae.open_images(train_data or data, "train", test.size)
    if train.fingerprint() == test.fingerprint():
        warnings.warn(
            "PCA is fitted on the images that it is scored on, which flatters it. Pass --train-data.", stacklevel=1
        )
    with protocol_from_options(**scoring) as protocol:
        scores = score_beside_pca(model, test, train, protocol)
    write_json(out / "metrics.json", scores)
    click.echo(score_table(scores))


@main.command()
@model_file
@click.argument("data")
@out_file
@click.option("--count", type=click.IntRange(1), default=24, show_default=True)
@options.split
@options.seed
@options.force
def reconstruct(model_file: Path, data: str, out: Path, count: int, split: str, seed: int, force: bool) -> None:
    """Draw random images of DATA above their reconstructions."""
    _prepare_picture(out, force)
    from growth_ae.sheets import comparison_sheet

    model, images = _open(model_file, data, split)
    originals = images.draw(count, seed)
    write_whole(out, comparison_sheet(originals, model.reconstruct(originals)).save)


@main.command()
@model_file
@click.argument("data")
@click.argument("second", required=False)
@out_file
@click.option("--steps", type=click.IntRange(2), default=16, show_default=True)
@options.split
@options.seed
@options.force
def interpolate(
    model_file: Path, data: str, second: str | None, out: Path, steps: int, split: str, seed: int, force: bool
) -> None:
    """Draw the latent path between two random images of DATA, or from one of DATA to one of SECOND."""
    _prepare_picture(out, force)
    import growth_ae
    from growth_ae.sheets import sheet

    model, images = _open(model_file, data, split)
    ends = list(images.draw(1 if second else 2, seed))
    if second:
        ends.extend(growth_ae.open_images(second, split, images.size).draw(1, seed))
    if len(ends) < 2:
        raise ValueError(f"{data} holds one image. Name a second one after it.")
    write_whole(out, sheet(model.interpolate(ends[0], ends[1], steps)).save)


@main.command()
@model_file
@out_file
@click.option("--count", type=click.IntRange(1), default=64, show_default=True)
@click.option("--prior", type=click.Choice(["fitted", "uniform"]), default="fitted", show_default=True)
@options.seed
@options.force
def sample(model_file: Path, out: Path, count: int, prior: str, seed: int, force: bool) -> None:
    """Draw new images, from the density fitted in training or from the paper's uniform one."""
    _prepare_picture(out, force)
    import growth_ae
    from growth_ae.sheets import sheet

    write_whole(out, sheet(growth_ae.load(model_file).sample(count, seed, prior)).save)


@main.command()
@model_file
@click.argument("data")
@out_file
@options.split
@options.force
def encode(model_file: Path, data: str, out: Path, split: str, force: bool) -> None:
    """Write every image of DATA as one byte a latent, in an .npz file."""
    prepare_folder(out.parent, [out.name], force)
    from growth_ae.codes import Codes

    encoded = Codes.encode(*_open(model_file, data, split))
    write_whole(out, encoded.save)
    click.echo(f"Wrote {out}: {len(encoded.codes)} images of {encoded.codes.shape[1]} bytes each.")


@main.command()
@model_file
@click.argument("codes_file", metavar="CODES", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@out_folder
@options.force
def decode(model_file: Path, codes_file: Path, out: Path, force: bool) -> None:
    """Write the images in CODES as PNG files. MODEL must be the one that encoded them."""
    from PIL import Image

    import growth_ae
    from growth_ae.codes import IMAGES_IN_MEMORY, Codes, dequantise
    from growth_ae.images import to_bytes

    model = growth_ae.load(model_file)
    encoded = Codes.load(codes_file, model)
    names = png_names(encoded.names)
    with staged(prepare_folder(out, names, force)) as scratch:
        for start in range(0, len(names), IMAGES_IN_MEMORY):
            part = slice(start, start + IMAGES_IN_MEMORY)
            for name, pixels in zip(names[part], to_bytes(model.decode(dequantise(encoded.codes[part]))), strict=True):
                Image.fromarray(pixels).save(scratch / name, "PNG")
    click.echo(f"Wrote {len(names)} images to {out}.")


def png_names(names: list[str]) -> list[str]:
    """One plain file name each, so none leaves the folder. They are numbered if two would collide."""
    stems = [re.sub(r"[/\\:]", "_", re.sub(r"\.\w+$", "", name)) for name in names]
    if len({stem.casefold() for stem in stems}) < len(stems):
        stems = [f"{index:06d}_{stem}" for index, stem in enumerate(stems)]
    return [f"{stem}.png" for stem in stems]


def _open(model_file: Path, data: str, split: str) -> tuple[GrowthAutoencoder, Images]:
    import growth_ae

    model = growth_ae.load(model_file)
    return model, growth_ae.open_images(data, split, model.architecture.image_size)


def _prepare_picture(out: Path, force: bool) -> None:
    if out.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise ValueError(f"{out} is not the name of a picture. End --out in .png, .jpg or .webp.")
    prepare_folder(out.parent, [out.name], force)


if __name__ == "__main__":
    main()
