"""The table of every feature: seconds and peak memory, on a usual input and on ten times that."""

import ctypes
import re
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tensorflow as tf
from scipy import signal

import channel_gan
from channel_gan.channels import NonlinearLink
from experiments.benchmarks import growth
from experiments.benchmarks.measuring import best_seconds, print_row, timed

# A feature's name, its seconds, and the most megabytes that it added to this process, or that its own process held.
type Reading = tuple[str, float, float]


def capture(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A band-limited signal through an echo and an amplifier."""
    rng = np.random.default_rng(seed)
    x = signal.lfilter(signal.firwin(33, 0.4), 1, rng.normal(size=(rows, 2)) @ [1, 1j]).astype(np.complex64)
    return x, NonlinearLink(snr_db=35, phase_deviation=0.005)(np.convolve(x, [0.1, 1, 0.2j], "same"), rng).astype(
        x.dtype
    )


def measure(name: str, work: Callable[[], Any], warm: bool = False) -> Reading:
    """With `warm`, the quickest of several calls."""
    ctypes.CDLL("libc.so.6").malloc_trim(0)  # Reuse of memory that earlier features freed would hide this one's.
    Path("/proc/self/clear_refs").write_text("5")  # Resets this process's peak.
    status = Path("/proc/self/status")
    before = _peak_megabytes(status.read_text())
    seconds = best_seconds(work) if warm else timed(work)[1]
    return name, seconds, _peak_megabytes(status.read_text()) - before


def files(x: np.ndarray, y: np.ndarray, folder: Path) -> Iterator[Reading]:
    for suffix in (".npy", ".cf32", ".sigmf-meta", ".mat", ".csv"):
        path = folder / f"{len(x)}{suffix}"
        yield measure(f"write {suffix}", partial(channel_gan.write_signal, path, [x], len(x)), warm=True)
        yield measure(
            f"read {suffix}", partial(lambda path: np.array(channel_gan.read_signal(path)[:]), path), warm=True
        )
    late = np.pad(y, (777, 0))
    yield measure("align", partial(channel_gan.align, x, late * np.exp(2e-3j * np.arange(len(late)))))


def model(x: np.ndarray, y: np.ndarray, folder: Path) -> Iterator[Reading]:
    train, test = channel_gan.hold_out(x, y)
    fits = []
    yield measure("fit", lambda: fits.append(channel_gan.fit(train.x, train.y)))
    fits[0].save(folder / "channel.keras")
    fitted = channel_gan.load(_first_model(folder / "channel.keras"))
    yield measure("sample", partial(fitted.sample, x), warm=True)
    yield measure("mean", partial(fitted.mean, x), warm=True)
    yield measure("log_prob", partial(fitted.log_prob, x, y), warm=True)
    real = fitted.x_layout.to_real(x)[None]
    yield measure("Keras call", partial(fitted.__call__, real), warm=True)
    yield measure("Keras predict", partial(fitted.predict, real[0]), warm=True)
    yield measure("Keras call, under XLA", partial(tf.function(fitted, jit_compile=True), real), warm=True)
    channel_gan.export_onnx(fitted, folder / "channel.onnx")
    feed = {"x": real, "noise": np.random.default_rng(0).standard_normal((1, len(x), fitted.noise_width), np.float32)}
    yield measure("ONNX Runtime", partial(onnxruntime.InferenceSession(folder / "channel.onnx").run, None, feed), True)

    def report() -> None:
        channel_gan.write_report(channel_gan.evaluate(fitted, test.x, test.y, train=train), folder / "report.html")

    yield measure("evaluate and report", report)


def commands(x: np.ndarray, y: np.ndarray, folder: Path) -> Iterator[Reading]:
    np.save(folder / "tx.npy", x)
    np.save(folder / "rx.npy", y)
    for arguments in (
        "--help",
        "fit tx.npy rx.npy --out run --force",
        "sample run/first.keras tx.npy --out drawn.npy",
        "evaluate run/first.keras tx.npy rx.npy --out judged --force",
    ):
        if "first.keras" in arguments:
            _first_model(folder / "run" / "channel.keras")
        # The child prints its own peak, since the figure that the system keeps for a child includes its parent's.
        script = (
            "import atexit; atexit.register(lambda: print(open('/proc/self/status').read())); "
            "from experiments.cli.channel import main; main()"
        )
        command = [sys.executable, "-c", script, *arguments.split()]
        done, seconds = timed(subprocess.run, command, cwd=folder, check=True, capture_output=True, text=True)
        yield f"channel-gan {arguments.split()[0]}", seconds, _peak_megabytes(done.stdout)


def images(x: np.ndarray, _: np.ndarray, __: Path) -> Iterator[Reading]:
    """One image for each 200 rows."""
    seconds: dict[str, float] = {}
    peak = measure("", lambda: seconds.update(growth.timings(len(x) // 200)))[2]
    return ((f"images: {name}", value, peak) for name, value in seconds.items())


def _first_model(path: Path) -> Path:
    """Both sizes use the model of the first, since more rows can give a larger one."""
    first = path.with_stem("first")
    return first if first.exists() else path.rename(first)


def _peak_megabytes(status: str) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def show(parts: list[str], rows: int, seed: int, folder: Path) -> None:
    # A longer signal of the same kind passes the extremes of the first, on which the model was fitted.
    warnings.filterwarnings("ignore", "x leaves the range")
    runners = {runner.__name__: runner for runner in (files, model, commands, images)}
    for part in parts:
        print_row(part, f"{rows:,}: s", "MB", f"{10 * rows:,}: s", "MB", "ratio")
        usual, large = (list(runners[part](*capture(size, seed), folder)) for size in (rows, 10 * rows))
        for (name, seconds, peak), (_, large_seconds, large_peak) in zip(usual, large, strict=True):
            print_row(f"  {name}", seconds, round(peak), large_seconds, round(large_peak), large_seconds / seconds)
