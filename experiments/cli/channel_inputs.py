"""The files that `channel-gan` reads: their options, their alignment, and their protection from outputs."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from experiments.cli.channel_results import MODEL
from experiments.running.command import naming_flags

if TYPE_CHECKING:
    import numpy as np

    from channel_gan import Capture
    from channel_gan.capture import Signal
    from channel_gan.dataset.alignment import Alignment
    from channel_gan.dataset.layout import Layout

SIGMF_PAIR = (".sigmf-meta", ".sigmf-data")


@dataclass(frozen=True)
class Source:
    """Where to find the signal of one `side`, "tx" or "rx"."""

    side: str
    path: Path
    dtype: str | None
    key: str | None
    columns: str | None
    sample_rate: float | None

    def __str__(self) -> str:
        parts = [f"{name} {value}" for name, value in (("key", self.key), ("columns", self.columns)) if value]
        return f"{self.path} ({', '.join(parts)})" if parts else str(self.path)

    def read(self) -> Signal:
        from channel_gan.capture import read_signal

        with naming_flags({name: f"--{self.side}-{name}" for name in ("dtype", "key", "columns")}):
            return read_signal(
                self.path, dtype=self.dtype, key=self.key, columns=self.columns, sample_rate=self.sample_rate
            )

    def in_layout(self, values: np.ndarray, layout: Layout) -> np.ndarray:
        """`values` as the model takes them. I and Q are the same signal as one complex column or as two real ones."""
        import numpy as np

        from channel_gan.dsp.signals import real_columns

        real = real_columns(values)
        if real.shape[1] != layout.width:
            raise ValueError(
                f"{self} has {real.shape[1]} real columns, counting I and Q apart, but the model's {self.side.upper()} "
                f"has {layout.width}. Choose the columns that it was fitted on with --{self.side}-columns."
            )
        if not np.isfinite(real).all():
            raise ValueError(f"{self} holds NaN or infinite values. Remove those rows.")
        return layout.from_real(real)

    def signal_in_layout(self, signal: Signal, layout: Layout) -> Signal:
        return replace(signal, fetch=lambda start, stop: self.in_layout(signal[start:stop], layout))


@dataclass(frozen=True)
class Recording:
    """An aligned capture and the files that it came from."""

    tx: Source
    rx: Source
    capture: Capture

    @property
    def alignment(self) -> Alignment:
        return cast("Alignment", self.capture.alignment)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """The libraries speak of x and y; a command's user knows them as files."""
        try:
            yield
        except ValueError as error:
            raise ValueError(f"With {self.tx} as x and {self.rx} as y: {error}") from error


def read_pair(tx: Source, rx: Source, correct: bool) -> Recording:
    from channel_gan.alignment import align

    return Recording(tx, rx, align(tx.read(), rx.read(), correct=correct))


def source_options(*sides: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add a file argument and reading options for each side, and pass the command one `Source` for each."""
    rate = click.FloatRange(0, min_open=True)
    parameters = [
        *(click.argument(side, type=click.Path(path_type=Path)) for side in sides),
        click.option("--dtype", metavar="TYPE", help="Samples of a headerless file: complex64, int16, ci16_be..."),
        click.option("--sample-rate", type=rate, metavar="HZ", help="For a file that states none."),
    ]
    for side in sides:
        name = side.upper()
        parameters += [
            click.option(f"--{side}-dtype", metavar="TYPE", help=f"As --dtype, for {name} alone."),
            click.option(f"--{side}-key", metavar="NAME", help=f"{name}'s variable, or its SigMF recording."),
            click.option(f"--{side}-columns", metavar="LIST", help=f"{name}'s columns, by name or from 0: 1, or I,Q."),
        ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_sources(dtype: str | None, sample_rate: float | None, **options: Any) -> None:
            for side in sides:
                own_dtype, key, columns = (options.pop(f"{side}_{name}") for name in ("dtype", "key", "columns"))
                options[side] = Source(side, options[side], own_dtype or dtype, key, columns, sample_rate)
            command(**options)

        return functools.reduce(lambda wrapped, parameter: parameter(wrapped), reversed(parameters), with_sources)

    return decorate


def refuse_overwriting(outputs: list[Path], inputs: list[Path]) -> None:
    """Raise ValueError if writing an output would replace an input, under any of its names, or a folder above one.

    An input that is a folder stands for the model in it.
    """
    from channel_gan.capture import files_of

    sources = [file for path in inputs for file in files_of(path / MODEL if path.is_dir() else path) if file.exists()]
    for output in (file for path in outputs for file in _files_written(path) if file.exists()):
        for source in sources:
            if output.samefile(source) or source.resolve().is_relative_to(output.resolve()):
                raise ValueError(f"Writing {output} would overwrite the input {source}. Choose another --out.")


def _files_written(path: Path) -> list[Path]:
    return [path.with_suffix(suffix) for suffix in SIGMF_PAIR] if path.suffix.lower() in SIGMF_PAIR else [path]
