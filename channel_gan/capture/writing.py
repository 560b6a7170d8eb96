"""Write a signal chunk by chunk, in the format that the file's extension names."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path

import numpy as np

from channel_gan.capture.raw import type_named

# SciPy and Octave read MATLAB v5, but it is written in one piece. Longer signals are streamed as v7.3.
_MAX_MAT5_VALUES = 1 << 24


@dataclass(frozen=True)
class _Stream:
    """Chunks that add up to an array of `shape` and `dtype`."""

    chunks: Iterator[np.ndarray]
    shape: tuple[int, ...]
    dtype: np.dtype
    sample_rate: float | None

    @property
    def columns(self) -> int:
        return int(np.prod(self.shape[1:]))


def check_writable_format(path: str | PathLike[str], columns: int = 1) -> None:
    """Raise ValueError unless `path` names a format that holds a signal of this many columns. Complex counts as one."""
    if _writer(Path(path)) is _write_raw and columns > 1:
        raise ValueError(
            f"{path} is raw I/Q, which cannot hold {columns} columns. End its name in .npy or .sigmf-meta."
        )


def write_signal(
    path: str | PathLike[str], chunks: Iterable[np.ndarray], rows: int, sample_rate: float | None = None
) -> None:
    """Write `chunks`, each (n,) or (n, d) and `rows` rows in all, without holding more than one of them.

    The extension chooses .npy, raw complex64 (.cf32, .cfile, ...), SigMF, .mat (variable `y`), .csv or .tsv.
    SigMF and .mat keep `sample_rate`. A SigMF pair writes both of its files.
    """
    path = Path(path)
    write = _writer(path)
    remaining = iter(chunks)
    first = next(remaining, None)
    if first is None:
        raise ValueError(f"There are no samples to write to {path}.")
    shape, dtype = (rows, *first.shape[1:]), np.result_type(first.dtype, np.float32)

    def checked() -> Iterator[np.ndarray]:
        written = 0
        for chunk in chain([first], remaining):
            written += len(chunk)
            if chunk.shape[1:] != shape[1:] or written > rows:
                raise ValueError(f"A chunk of shape {chunk.shape} does not fit {path}, whose shape is {shape}.")
            yield chunk.astype(dtype, casting="same_kind", copy=False)
        if written < rows:
            raise ValueError(f"{path} was to have {rows:,} rows, but only {written:,} came.")

    stream = _Stream(checked(), shape, dtype, sample_rate)
    check_writable_format(path, stream.columns)
    write(path, stream)


def _writer(path: Path) -> Callable[[Path, _Stream], None]:
    suffix = path.suffix.lower()
    if suffix in _WRITERS:
        return _WRITERS[suffix]
    if (type_named(suffix) == type_named("complex64") and suffix != ".float") or suffix in (
        ".bin",
        ".dat",
        ".iq",
        ".raw",
    ):
        return _write_raw
    raise ValueError(
        f"{path} names no format that can be written. "
        "End its name in .npy, .cf32 (raw complex64), .sigmf-meta, .sigmf, .mat, .csv or .tsv."
    )


def _write_npy(path: Path, stream: _Stream) -> None:
    with path.open("wb") as file:
        header = {"descr": stream.dtype.str, "fortran_order": False, "shape": tuple(map(int, stream.shape))}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(chunk.tobytes() for chunk in stream.chunks)


def _write_raw(path: Path, stream: _Stream, dtype: str = "<c8") -> None:
    with path.open("wb") as file:
        file.writelines(chunk.astype(dtype).tobytes() for chunk in stream.chunks)


def _write_sigmf(path: Path, stream: _Stream) -> None:
    import sigmf

    is_complex = stream.dtype.kind == "c"
    fields: dict[str, object] = {
        "core:datatype": "cf32_le" if is_complex else "rf32_le",
        "core:num_channels": stream.columns,
    }
    if stream.sample_rate is not None:
        fields["core:sample_rate"] = float(stream.sample_rate)
    is_archive = path.suffix.lower() == ".sigmf"
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        data = (Path(scratch) / path.name if is_archive else path).with_suffix(".sigmf-data")
        _write_raw(data, stream, "<c8" if is_complex else "<f4")
        recording = sigmf.SigMFFile(data_file=data, global_info=fields)
        recording.add_capture(0)
        recording.tofile(path if is_archive else path.with_suffix(".sigmf-meta"), overwrite=True)


def _write_mat(path: Path, stream: _Stream) -> None:
    from scipy.io import savemat

    if stream.shape[0] * stream.columns > _MAX_MAT5_VALUES:
        _write_mat73(path, stream)
        return
    rate = {} if stream.sample_rate is None else {"fs": float(stream.sample_rate)}
    with path.open("wb") as file:
        savemat(file, {"y": np.concatenate(list(stream.chunks)), **rate}, oned_as="column")


def _write_mat73(path: Path, stream: _Stream) -> None:
    """HDF5 behind MATLAB's 512-byte header, with axes reversed and complex numbers as `real` and `imag` fields."""
    import h5py

    part = np.finfo(stream.dtype).dtype
    stored = np.dtype([("real", part), ("imag", part)]) if stream.dtype.kind == "c" else part
    with h5py.File(path, "w", userblock_size=512) as file:
        signal = file.create_dataset("y", (stream.columns, stream.shape[0]), stored)
        signal.attrs["MATLAB_class"] = np.bytes_("single" if part == np.float32 else "double")
        start = 0
        for chunk in stream.chunks:
            signal[:, start : start + len(chunk)] = chunk.reshape(len(chunk), stream.columns).T.copy().view(stored)
            start += len(chunk)
        if stream.sample_rate is not None:
            file.create_dataset("fs", data=[[float(stream.sample_rate)]]).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as header:
        header.write(b"MATLAB 7.3 MAT-file, HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\x00\x02IM")


def _write_text(path: Path, stream: _Stream) -> None:
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    part = np.finfo(stream.dtype).dtype
    labels = ("I", "Q") if stream.dtype.kind == "c" else ("y",)
    names = [f"{label}{column if stream.columns > 1 else ''}" for column in range(stream.columns) for label in labels]
    row_format = separator.join(["%.9g" if part == np.float32 else "%.17g"] * len(names)) + "\n"
    with path.open("w", encoding="utf-8") as file:
        file.write(separator.join(names) + "\n")
        for chunk in stream.chunks:
            file.write(row_format * len(chunk) % tuple(chunk.ravel().view(part).tolist()))


_WRITERS: dict[str, Callable[[Path, _Stream], None]] = {
    ".npy": _write_npy,
    ".mat": _write_mat,
    **dict.fromkeys((".csv", ".tsv"), _write_text),
    **dict.fromkeys((".sigmf", ".sigmf-meta", ".sigmf-data"), _write_sigmf),
}
