"""From a path to a signal: tell the format, read it and choose the columns."""

import re
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from channel_gan.capture import arrays, raw, sigmf, text, wav
from channel_gan.capture.columns import select_columns
from channel_gan.capture.signal import Signal
from channel_gan.capture.table import Table

_WITH_KEYS: dict[str, Callable[[Path, str | None], Table]] = {
    ".mat": arrays.read_mat,
    ".npz": arrays.read_npz,
    ".octave": arrays.read_octave,
    **dict.fromkeys((".h5", ".hdf5"), arrays.read_hdf5),
    **dict.fromkeys(sigmf.SUFFIXES, sigmf.read_sigmf),
}
_SELF_DESCRIBING: dict[str, Callable[[Path], Table]] = {
    ".npy": arrays.read_npy,
    ".wav": wav.read_wav,
    **dict.fromkeys(text.SUFFIXES, text.read_text),
}
_SIGNATURES = {
    ".npy": rb"\x93NUMPY",
    ".mat": rb"MATLAB ",
    ".wav": rb"RIFF|RIFX|RF64|riff",
    ".npz": rb"PK\x03\x04",
    ".h5": rb"\x89HDF",
    ".octave": rb"(\xef\xbb\xbf)?(#.*\n|\s)*# name: .*\n# type: ",
}
_NOT_CAPTURES = (
    *(".xls", ".xlsx", ".ods", ".pkl", ".pickle", ".json", ".keras", ".zip", ".gz", ".xz", ".tar"),
    *(".pdf", ".png", ".jpg", ".flac", ".mp3", ".ogg"),
)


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
        path: SigMF, headerless I/Q, MATLAB, Octave, HDF5, NumPy, WAV, CSV or TSV.
        dtype: The sample type of a headerless file, such as "int16" or "ci16_be". Other formats state their own.
        key: The variable in a MATLAB, Octave, .npz or HDF5 file: "rx", a field "run.rx", or several, "I,Q".
            For SigMF, a recording in an archive or collection, "rx", and one of its frequencies, "rx@915e6".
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
    if suffix in _WITH_KEYS:
        table = _WITH_KEYS[suffix](path, key)
    elif key is not None:
        raise ValueError(f"{path} holds no named variables. Leave out `key` for it.")
    elif suffix in _SELF_DESCRIBING:
        table = _SELF_DESCRIBING[suffix](path)
    else:
        table = raw.read_raw(path, dtype)
    return select_columns(table, columns, str(path) if key is None else f"{path} ({key})", sample_rate)


def _format_suffix(path: Path, dtype: str | None) -> str:
    """The usual extension of the file's format. Its content decides where the name, such as rx.dat, does not."""
    name = path.name.lower()
    named = next((suffix for suffix in (*_WITH_KEYS, *_SELF_DESCRIBING) if name.endswith(suffix)), None)
    if named in sigmf.SUFFIXES:  # A dataset may open with any header.
        return named
    if name.endswith(_NOT_CAPTURES):
        raise ValueError(
            f"{path} is not in a capture format. Unpack it, or save it as SigMF, .npy, .mat, WAV, CSV or raw I/Q."
        )
    with path.open("rb") as file:
        head = file.read(1 << 16)
    shown = next((suffix for suffix, signature in _SIGNATURES.items() if re.match(signature, head)), None)
    if shown == ".octave":  # Octave's `save` writes text under any name, .mat included.
        return shown
    return named or shown or (".csv" if text.looks_like_text(head) and (dtype is None or b"." in head) else ".raw")
