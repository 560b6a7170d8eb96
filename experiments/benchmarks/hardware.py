"""Measured hardware: test NMSE and fit time on the public captures, and optionally OpenDPD's model beside ours."""

import contextlib
import io
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from experiments.benchmarks.measuring import best_seconds, print_row, shared_option, timed
from experiments.running.command import Command

if TYPE_CHECKING:
    import numpy as np

OPENDPD_EPOCHS = 150
SAMPLED_ROWS = 2_000_000


def amplifier_rows(shared: Path, name: str, *splits: str) -> list[np.ndarray]:
    """x and y of OpenDPD's splits, which follow one another in time."""
    import numpy as np

    from channel_gan.capture import read_signal

    folder = shared / "captures" / "opendpd" / name
    return [
        np.concatenate([read_signal(folder / f"{split}_{side}.csv")[:] for split in splits])
        for side in ("input", "output")
    ]


def mmwave_rows(shared: Path) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The first 80% and the last 20%."""
    from channel_gan.capture import read_signal

    y, x = read_signal(shared / "captures" / "mmwave" / "10km_16QAM_28_3.mat")[:].T
    cut = round(0.8 * len(x))
    return [x[:cut], y[:cut]], [x[cut:], y[cut:]]


def show_fit(title: str, train: list[np.ndarray], test: list[np.ndarray], seed: int) -> float:
    import numpy as np

    import channel_gan

    model, seconds = timed(channel_gan.fit, *train, seed=seed)
    (x, y), scores = test, channel_gan.evaluate(model, *test).test
    with_edges = 10 * np.log10(np.mean(np.abs(model.mean(x) - y) ** 2) / np.mean(np.abs(y) ** 2))
    print_row(
        title,
        f"{with_edges:.2f}",
        f"{scores.nmse_db:.2f}",
        scores.autocorrelation_gap,
        scores.discriminator.value,
        seconds,
        SAMPLED_ROWS / best_seconds(partial(model.sample, np.resize(x, SAMPLED_ROWS))) / 1e6,
    )
    return seconds


def opendpd_seconds() -> float:
    """`train_pa` with its defaults, extrapolated: the fixed cost of a 1-epoch run, and the rate up to a 3-epoch one."""
    import opendpd

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        one, three = (timed(opendpd.train_pa, dataset_name="APA_200MHz", n_epochs=epochs)[1] for epochs in (1, 3))
    return three + (OPENDPD_EPOCHS - 3) * (three - one) / 2


@click.command(cls=Command, help=__doc__)
@shared_option
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--opendpd", is_flag=True, help="Race OpenDPD on APA instead. It needs the `benchmark` extra.")
def main(shared: Path | None, seed: int, opendpd: bool) -> None:
    if shared is None:
        raise ValueError("The captures are not part of the project. Name their folder with --shared.")
    print_row("", "NMSE, dB", "no edges", "ACF gap", "judge", "fit, s", "M samples/s")
    if opendpd:
        train, test = (amplifier_rows(shared, "APA_200MHz", split) for split in ("train", "test"))
        ours, theirs = show_fit("APA_200MHz, train only", train, test, seed), opendpd_seconds()
        print_row(f"OpenDPD: s for {OPENDPD_EPOCHS} epochs, and ratio", round(theirs), theirs / ours)
        return
    for name in ("APA_200MHz", "DPA_200MHz"):
        show_fit(name, amplifier_rows(shared, name, "train", "val"), amplifier_rows(shared, name, "test"), seed)
    show_fit("mmWave", *mmwave_rows(shared), seed)


if __name__ == "__main__":
    main()
