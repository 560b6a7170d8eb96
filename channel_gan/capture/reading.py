"""From a path to a signal: tell the format, read it and choose the columns."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path

from channel_gan.capture import arrays, raw, recordings, text
from channel_gan.capture.columns import select_columns
from channel_gan.capture.signal import Signal
from channel_gan.capture.table import Table

_WITH_VARIABLES = {".mat": arrays.read_mat, ".npz": arrays.read_npz, ".h5": arrays.read_hdf5, ".hdf5": arrays.read_hdf5}
_SELF_DESCRIBING: dict[str, Callable[[Path], Table]] = {
    ".npy": arrays.read_npy,
    ".wav": recordings.read_wav,
    **dict.fromkeys(text.SUFFIXES, text.read_text),
    **dict.fromkeys(recordings.SIGMF_SUFFIXES, recordings.read_sigmf),
}
_SIGNATURES = {b"\x93NUMPY": ".npy", b"MATLAB ": ".mat", b"RIFF": ".wav", b"PK\x03\x04": ".npz", b"\x89HDF": ".h5"}
_NOT_CAPTURES = (".xls", ".xlsx", ".ods", ".pkl", ".pickle", ".json", ".keras", ".zip", ".gz", ".pdf", ".png", ".jpg")


def read_signal(
    path: str | PathLike[str],
    *,
    dtype: str | None = None,
    key: str | None = None,
    columns: str | None = None,
    sample_rate: float | None = None,
) -> Signal:
    """Open a capture, read-only. Integers stay in converter counts, and unsigned I/Q is centred on zero.

    Args:
        path: SigMF, headerless I/Q, MATLAB, HDF5, NumPy, WAV, CSV or TSV.
        dtype: The sample type of a headerless file, such as "int16". Other formats state their own.
        key: The variable in a .mat, .npz or HDF5 file: "rx", a field "run.rx", or several, "I,Q".
        columns: Numbers from 0, or names: "1", "0,1" (I and Q), "0+1,2+3" (two pairs) or "real:0,1" (no pairing).
        sample_rate: Samples a second, for a file that states none.

    Raises:
        ValueError: The file is missing, damaged or ambiguous. The message names the remedy.
    """
    path = Path(path)
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name the capture file inside it.")
    if not path.is_file():
        raise ValueError(f"{path} does not exist, or is not a regular file. Check the path.")
    if path.stat().st_size == 0:
        raise ValueError(f"{path} is empty. Record or export it again.")

    suffix = _format_suffix(path, dtype)
    if suffix in _WITH_VARIABLES:
        table = _WITH_VARIABLES[suffix](path, key)
    elif key is not None:
        raise ValueError(f"{path} holds no named variables. Leave out --tx-key or --rx-key for it.")
    elif suffix in _SELF_DESCRIBING:
        table = _SELF_DESCRIBING[suffix](path)
    else:
        table = raw.read_raw(path, dtype)
    signal = select_columns(table, columns, str(path) if key is None else f"{path} ({key})")
    return signal if signal.sample_rate is not None else replace(signal, sample_rate=sample_rate)


def _format_suffix(path: Path, dtype: str | None) -> str:
    """The usual extension of the file's format. Its content decides where the name, such as rx.dat, does not."""
    name = path.name.lower()
    for suffix in (*_WITH_VARIABLES, *_SELF_DESCRIBING):
        if name.endswith(suffix):
            return suffix
    if name.endswith(_NOT_CAPTURES):
        raise ValueError(
            f"{path} is not in a capture format. Unpack it, or save it as SigMF, .npy, .mat, WAV, CSV or raw I/Q."
        )
    with path.open("rb") as file:
        head = file.read(1 << 16)
    for signature, suffix in _SIGNATURES.items():
        if head.startswith(signature):
            return suffix
    return ".csv" if text.looks_like_text(head) and (dtype is None or b"." in head) else ".raw"
