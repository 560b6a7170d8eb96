"""Options that the growth commands and experiments share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)
PRESET = click.Choice(["tuned", "paper"])


def _together(*options: Callable) -> Callable:
    def decorate(command: Callable) -> Callable:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def without_unset(options: dict[str, Any]) -> dict[str, Any]:
    """Leaves each default to the library."""
    return {name: value for name, value in options.items() if value is not None}


force = click.option("--force", is_flag=True, help="Replace what is already at --out.")
seed = click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
split = click.option(
    "--split", type=click.Choice(["test", "train"]), default="test", show_default=True, help="Of cifar10 or an .npz."
)
budget = _together(
    click.option("--epochs", type=int, help="Passes over the data.  [default: tuned 20, paper 48, sharpen 1]"),
    click.option("--minutes", type=float, help="Time budget. Given alone, it replaces the default epochs."),
    click.option("--batch-size", type=int, help="Over all devices.  [default: tuned 32, otherwise 16]"),
    click.option("--learning-rate", type=float, help="[default: tuned 0.007, paper 0.001, sharpen 0.003]"),
    seed,
    force,
)
network = _together(
    click.option("--image-size", type=int, help="16, 32, 64 or 128.  [default: an array's own, 64 for a folder]"),
    click.option("--latent-size", type=int, help="[default: 240]"),
    click.option("--noise-radius", type=float, help="Of the latent noise.  [default: tuned 0.005, paper 0.1]"),
    click.option("--width", type=int, help="Hidden channels, a multiple of 12.  [default: tuned 72, paper 96]"),
)
scoring = _together(
    click.option(
        "--protocol",
        type=click.Choice(["lossless", "paper"]),
        default="lossless",
        show_default=True,
        help="The paper's passes images through JPEG before FID.",
    ),
    click.option("--samples", type=click.IntRange(2), default=4096, show_default=True, help="Images to score."),
    click.option(
        "--fid-samples",
        type=click.IntRange(0),
        default=4096,
        show_default=True,
        help="Of those, how many enter FID and KID, the slow part. 0 skips both, and needs no download.",
    ),
    click.option(
        "--inception-weights",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A local copy of timm/inception_v3.tv_in1k's model.safetensors.",
    ),
    click.option("--cache", type=PATH, default="~/.cache/growth-ae", show_default=True, help="For Inception features."),
)
