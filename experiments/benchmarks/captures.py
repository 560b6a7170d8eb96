"""Captures as engineers bring them, through `channel-gan fit`: impaired, already aligned, and very long."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from experiments.benchmarks.hardware import amplifier_rows, mmwave_rows
from experiments.benchmarks.measuring import print_row, shared_option, timed
from experiments.running.command import Command

if TYPE_CHECKING:
    import numpy as np

DELAY, CFO, DRIFT_PPM, SCALE = 12_345.3, 1e-3, 20.0, 10_000
CHUNK_ROWS = 1_000_000


def impaired(y: np.ndarray) -> np.ndarray:
    """y as interleaved int16 from a receiver with its own clock and oscillator.

    It interpolates with a windowed sinc, so that it shares no method with the alignment that has to undo it.
    """
    import numpy as np

    rows = np.arange(int(len(y) + DELAY) + 1000)
    times = (rows - DELAY) / (1 + 1e-6 * DRIFT_PPM)
    received = np.zeros(len(rows), complex)
    for tap in range(-31, 33):
        source = np.floor(times).astype(int) + tap
        kernel = np.sinc(times - source) * np.cos(np.pi * (times - source) / 64) ** 4
        received += kernel * y.take(source, mode="clip") * ((source >= 0) & (source < len(y)))
    return np.round(SCALE * received * np.exp(2j * np.pi * CFO * rows)).view(float).astype("<i2")


def run_fit(tx: Path, rx: Path) -> tuple[dict[str, Any], float, float]:
    """The metrics, seconds and peak memory in GB of the command, run in a process of its own."""
    out = rx.with_suffix(".run")

    def run() -> float:
        program = "from experiments.cli.channel import main; main()"
        command = [sys.executable, "-c", program, "fit", str(tx), str(rx), "--out", str(out)]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            raise ValueError(f"channel-gan fit failed on {rx.name}.")
        return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9

    gigabytes, seconds = timed(run)
    return json.loads((out / "metrics.json").read_text()), seconds, gigabytes


def show_impaired(shared: Path, folder: Path) -> None:
    import numpy as np

    x, y = amplifier_rows(shared, "APA_200MHz", "train", "val", "test")
    np.save(folder / "tx.npy", x)
    np.save(folder / "clean.npy", y)
    impaired(y).tofile(folder / "impaired.cs16")
    print_row("APA_200MHz", "delay", "offset error", "drift, ppm", "NMSE, dB")
    for name, cfo in (("clean.npy", 0.0), ("impaired.cs16", CFO)):
        metrics = run_fit(folder / "tx.npy", folder / name)[0]
        found = metrics["alignment"]
        print_row(
            name,
            f"{found['delay']:.2f}",
            found["cfo"] - cfo,
            f"{found['drift_ppm']:.2f}",
            f"{metrics['test']['nmse_db']:.2f}",
        )


def show_aligned(shared: Path) -> None:
    """A pair that comes back bit for bit costs nothing, so no fit is needed to compare it with --no-align."""
    import numpy as np

    from channel_gan.alignment import align

    pairs = {name: amplifier_rows(shared, name, "train", "val", "test") for name in ("APA_200MHz", "DPA_200MHz")}
    pairs["mmWave"] = [np.concatenate(parts) for parts in zip(*mmwave_rows(shared), strict=True)]
    print_row("Already aligned", "rows", "unchanged", "align, s")
    for name, (x, y) in pairs.items():
        pair, seconds = timed(align, x, y)
        print_row(name, len(x), np.array_equal(pair.x, x) and np.array_equal(pair.y, y), seconds)


def show_long(rows: int, folder: Path) -> None:
    """Gaussian I/Q through a compressing amplifier at 30 dB SNR, 1,000 samples late and with a carrier offset."""
    import numpy as np

    from channel_gan.capture import read_signal, write_signal

    rng = np.random.default_rng(0)
    starts = range(0, rows, CHUNK_ROWS)

    def gaussian(start: int) -> np.ndarray:
        return rng.standard_normal(2 * min(CHUNK_ROWS, rows - start), np.float32).view(np.complex64) / 2**0.5

    def received() -> Iterator[np.ndarray]:
        yield np.zeros(1000, np.complex64)
        sent = read_signal(folder / "tx.cf32")
        for start in starts:
            x = sent[start : start + CHUNK_ROWS]
            carrier = np.exp(2j * np.pi * CFO * (start + np.arange(len(x))))
            yield x / np.sqrt(1 + 0.1 * abs(x) ** 2) * carrier + 0.029 * gaussian(start)

    write_signal(folder / "tx.cf32", map(gaussian, starts), rows)
    write_signal(folder / "rx.cf32", received(), rows + 1000)
    metrics, seconds, gigabytes = run_fit(folder / "tx.cf32", folder / "rx.cf32")
    found = metrics["alignment"]
    print_row("Long capture", "rows", "rows used", "NMSE, dB", "s", "peak GB")
    nmse = f"{metrics['test']['nmse_db']:.2f}"
    print_row("complex64", found["rows_available"], found["rows_used"], nmse, seconds, gigabytes)


@click.command(cls=Command, help=__doc__)
@shared_option
@click.option("--only", type=click.Choice(["impaired", "aligned", "long"]), multiple=True, help="Run just these parts.")
@click.option("--rows", type=click.IntRange(10_000), default=10**8, show_default=True, help="Of the long capture.")
def main(shared: Path | None, only: tuple[str, ...], rows: int) -> None:
    parts = set(only or ("impaired", "aligned", "long"))
    if shared is None and parts != {"long"}:
        raise ValueError("Name the folder of measured captures with --shared, or use --only long.")
    with tempfile.TemporaryDirectory() as scratch:
        if shared and "aligned" in parts:
            show_aligned(shared)
        if shared and "impaired" in parts:
            show_impaired(shared, Path(scratch))
        if "long" in parts:
            show_long(rows, Path(scratch))


if __name__ == "__main__":
    main()
