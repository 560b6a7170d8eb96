"""WAV and its long forms, RF64 and Wave64. libsndfile reads the header, whose length of the samples is often wrong."""

import re
import warnings
from pathlib import Path
from typing import Literal

import numpy as np

from channel_gan.capture.damage import reading_as
from channel_gan.capture.table import Table, split_columns

_ENCODINGS = {"PCM_U8": "u1", "PCM_16": "i2", "PCM_24": "i3", "PCM_32": "i4", "FLOAT": "f4", "DOUBLE": "f8"}
_UNKNOWN_SIZE = 0x7FFF0000  # A writer that cannot seek states about 2 or 4 GiB.
_MAX_PADDING = 0.01  # Of the stated length. So few bytes after the samples may be anything, and are not missed.


def read_wav(path: Path) -> Table:
    """Map a WAV file. Two channels are I and Q."""
    import soundfile

    with reading_as(path, "WAV"), path.open("rb") as file:
        try:
            sound = soundfile.SoundFile(file)
        except soundfile.LibsndfileError as error:
            raise ValueError(error.error_string) from error
        with sound:
            first_byte, channels, rate, stated_rows = file.tell(), sound.channels, sound.samplerate, sound.frames
            if sound.format not in ("WAV", "WAVEX", "RF64", "W64") or sound.subtype not in _ENCODINGS:
                raise ValueError(f"it holds {sound.format} as {sound.subtype_info}, not plain PCM or floating point")
            encoding = _ENCODINGS[sound.subtype]
    octets: np.ndarray = np.memmap(path, mode="r")
    order: Literal["big", "little"] = "big" if octets[:4].tobytes() == b"RIFX" else "little"
    stated_size, octets = int.from_bytes(octets[first_byte - 4 : first_byte].tobytes(), order), octets[first_byte:]
    if len(octets) < stated_size < _UNKNOWN_SIZE:
        raise ValueError(f"{path} is truncated: it has {len(octets):,} of {stated_size:,} bytes. Copy it again.")

    row_size = channels * int(encoding[1])
    rows = stated_rows
    rest = octets[rows * row_size :]
    # A chunk starts on an even byte, though not every writer pads.
    has_metadata = any(_starts_with_metadata(rest[pad:], order) for pad in (0, rows * row_size % 2))
    if len(rest) >= max(row_size, _MAX_PADDING * rows * row_size) and not has_metadata:
        rows = len(octets) // row_size
        if stated_rows:
            warnings.warn(f"{path} states {stated_rows:,} samples but holds {rows:,}. All were read.", stacklevel=2)

    def fetch(start: int, stop: int) -> list[np.ndarray | None]:
        words = octets[start * row_size : stop * row_size].reshape(-1, int(encoding[1]))
        words = words[:, ::-1] if order == "big" else words
        if encoding == "i3":
            values = np.pad(words, ((0, 0), (1, 0))).view("<i4").astype(np.float32) / 256
        else:
            values = np.ascontiguousarray(words).view(f"<{encoding}") - np.float32(128 if encoding == "u1" else 0)
        return split_columns(values.reshape(-1, channels))

    return Table(rows, fetch, sample_rate=float(rate), lacks_complex_type=True)


def _starts_with_metadata(octets: np.ndarray, order: Literal["big", "little"]) -> bool:
    """Whether these bytes open with an ID3 tag, or with a chunk's name and a size that fits."""
    head = octets[:8].tobytes()
    is_chunk = re.match(rb"\w[\w ]{3}", head) is not None and int.from_bytes(head[4:], order) <= len(octets)
    return is_chunk or head.startswith((b"ID3", b"TAG"))
