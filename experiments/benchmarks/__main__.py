"""Times every feature through every interface, on a usual input and on ten times that, with peak memory (Linux)."""

import tempfile
from pathlib import Path

import click

from experiments.running.command import Command

PARTS = ["sampling", "files", "model", "commands", "images"]


@click.command(cls=Command, help=__doc__)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS, help="The default is all.")
@click.option("--rows", type=click.IntRange(min=10_000), default=100_000, show_default=True, help="The usual input.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
def main(parts: tuple[str, ...], rows: int, seed: int) -> None:
    from experiments.benchmarks import features, sampling

    if "sampling" in parts:
        sampling.show(seed)
    with tempfile.TemporaryDirectory() as folder:
        features.show([part for part in parts if part != "sampling"], rows, seed, Path(folder))


if __name__ == "__main__":
    main(prog_name="python -m experiments.benchmarks")
