"""SigMF recordings, archives and collections.

The `sigmf` package writes our files. It does not read them, because it mixes up the recordings of an archive, rounds
32-bit counts and takes headers for samples.
"""

import hashlib
import json
import tarfile
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from channel_gan.capture.damage import reading_as
from channel_gan.capture.sample_types import SampleType
from channel_gan.capture.table import Table, check_loadable, split_columns

META, DATA, COLLECTION = ".sigmf-meta", ".sigmf-data", ".sigmf-collection"
SUFFIXES = (META, DATA, COLLECTION, ".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip")
_MAX_HASHED_ROWS = 10**7  # A longer recording opens at once, and is read only where it is needed.

type _Files = dict[str, Callable[[], np.ndarray]]  # For each name, a function that maps or loads the file's bytes.


@dataclass(frozen=True)
class _Segment:
    """A capture segment: its first row in the dataset, its bytes, and the fields that describe it."""

    start: int
    octets: np.ndarray
    frequency: float | None
    global_index: int | None


def read_sigmf(path: Path, key: str | None) -> Table:
    """Map one recording. `key` is its name, "@915e6" for its segments at one frequency, "@all", or "rx@915e6"."""
    name, _, tuning = (key or "").partition("@")
    files, recordings = _contents(path)
    recording = _choose(path, recordings, name)
    where = f"{path} ({recording})" if len(recordings) > 1 else str(path)
    meta = _json(where, _bytes_of(path, files, recording + META), "global")
    fields = meta["global"]
    dataset = _dataset_of(recording, fields)
    if fields.get("core:metadata_only") and dataset not in files:
        raise ValueError(f"{where} was published as metadata only, without samples. Get its dataset.")
    octets = _bytes_of(path, files, dataset)

    sample_type = SampleType.named(str(fields.get("core:datatype")))
    if sample_type is None:
        raise ValueError(f"{where}: core:datatype is {fields.get('core:datatype')!r}, not a type such as ci16_le.")
    channels = _count(where, fields, "core:num_channels", default=1, least=1)
    row_size = channels * sample_type.size
    with reading_as(where, "SigMF metadata"):
        rate = None if fields.get("core:sample_rate") is None else float(fields["core:sample_rate"])
        required = [item["name"] for item in fields.get("core:extensions") or () if _is_required(item)]
    if required:
        warnings.warn(f"{where} requires the extension {', '.join(required)}, which was ignored.", stacklevel=2)
    digest = fields.get("core:sha512") if len(octets) < _MAX_HASHED_ROWS * row_size else None
    if digest and hashlib.sha512(octets.data).hexdigest() != str(digest).lower():
        raise ValueError(f"{where}: the samples do not match their checksum, core:sha512. Copy the recording again.")

    segments = _tuned_to(where, _segments(where, meta, octets, row_size), tuning)
    edges = np.cumsum([0, *(len(segment.octets) // row_size for segment in segments)]).tolist()
    breaks = tuple(
        row
        for (before, after), (start, row) in zip(pairwise(segments), pairwise(edges), strict=False)
        # Only the radio's own sample counter shows that nothing was lost between two segments.
        if before.global_index is None
        or (after.global_index, after.frequency) != (before.global_index + row - start, before.frequency)
    )

    def fetch(start: int, stop: int) -> list[np.ndarray | None]:
        first, last = np.searchsorted(edges, [start, stop - 1], side="right") - 1
        pieces = [
            segments[index].octets[max(start - edges[index], 0) * row_size : (stop - edges[index]) * row_size]
            for index in range(first, last + 1)
        ]
        return split_columns(sample_type.decode(np.concatenate(pieces)).reshape(-1, channels))

    return Table(edges[-1], fetch, sample_rate=rate, breaks=breaks)


def files_of(path: Path) -> list[Path]:
    """Every file that belongs to the capture at `path`. Only a SigMF pair or collection has more than one."""
    if path.suffix.lower() not in (META, DATA, COLLECTION) or not path.is_file():
        return [path]
    files, recordings = _contents(path)
    names = [recording + META for recording in recordings]
    for recording in recordings:
        meta = _json(path, files[recording + META](), "global") if recording + META in files else {"global": {}}
        names.append(_dataset_of(recording, meta["global"]))
    return [path, *(path.parent / name for name in names)]


def _contents(path: Path) -> tuple[_Files, list[str]]:
    """The files in an archive or beside `path`, and the names of the recordings that `path` stands for."""
    if path.suffix.lower() not in (META, DATA, COLLECTION):
        with reading_as(path, "a SigMF archive"):
            files = _zip_members(path) if path.suffix.lower() == ".zip" else _tar_members(path)
        # macOS adds a hidden ._ twin of each file.
        visible = (name for name in files if not PurePosixPath(name).name.startswith("._"))
        return files, [name.removesuffix(META) for name in visible if name.endswith(META)]
    files = {file.name: partial(_mapped, file) for file in path.parent.iterdir()}
    if path.suffix.lower() != COLLECTION:
        return files, [path.stem]
    collection = _json(path, _mapped(path), "collection")["collection"]
    with reading_as(path, "a SigMF collection"):  # Version 1.0 lists [name, hash], and later ones an object.
        names = [item[0 if isinstance(item, list) else "name"] for item in collection.get("core:streams", ())]
        return files, [name.removesuffix(META) for name in names]


def _mapped(path: Path, start: int = 0, size: int | None = None) -> np.ndarray:
    size = path.stat().st_size if size is None else size
    return np.memmap(path, mode="r", offset=start, shape=size) if size else np.empty(0, np.uint8)


def _tar_members(path: Path) -> _Files:
    def load(member: tarfile.TarInfo) -> np.ndarray:
        if path.suffix.lower() == ".sigmf" and not member.issparse():
            return _mapped(path, member.offset_data, member.size)
        check_loadable(path, member.size)
        with reading_as(path, "a SigMF archive"), tarfile.open(path) as archive:
            return np.frombuffer(archive.extractfile(member).read(), np.uint8)  # type: ignore[union-attr]

    with tarfile.open(path, "r:" if path.suffix.lower() == ".sigmf" else "r") as archive:
        return {str(PurePosixPath(member.name)): partial(load, member) for member in archive if member.isfile()}


def _zip_members(path: Path) -> _Files:
    def load(member: zipfile.ZipInfo) -> np.ndarray:
        check_loadable(path, member.file_size)
        with reading_as(path, "a SigMF archive"), zipfile.ZipFile(path) as archive:
            return np.frombuffer(archive.read(member), np.uint8)

    with zipfile.ZipFile(path) as archive:
        return {member.filename: partial(load, member) for member in archive.infolist()}


def _choose(path: Path, recordings: list[str], name: str) -> str:
    """The recording that `name` stands for, by its base name or its whole path within an archive."""
    base_names = [PurePosixPath(recording).name for recording in recordings]
    found = [whole for whole, base in zip(recordings, base_names, strict=True) if name in ("", whole, base)]
    if len(found) == 1:
        return found[0]
    if not recordings:
        raise ValueError(f"{path} holds no SigMF recording. Export it again.")
    kind = {COLLECTION: "a SigMF collection", META: "SigMF", DATA: "SigMF"}.get(path.suffix.lower(), "a SigMF archive")
    listing = ", ".join(base_names if len(set(base_names)) == len(recordings) else recordings)
    absent = "" if found else f", but not '{name}'"
    raise ValueError(f"{path} is {kind} with these recordings: {listing}{absent}. Choose one with `key`.")


def _dataset_of(recording: str, fields: dict[str, Any]) -> str:
    name = fields.get("core:dataset")
    return str(PurePosixPath(recording).parent / PurePosixPath(str(name)).name) if name else recording + DATA


def _bytes_of(path: Path, files: _Files, name: str) -> np.ndarray:
    if name not in files:
        or_raw = ", or rename this one and give its sample type with `dtype`" if path.suffix == DATA else ""
        raise ValueError(f"{path} has no {name} with it. Copy that file too{or_raw}.")
    return files[name]()


def _json(where: str | Path, octets: np.ndarray, section: str) -> dict[str, Any]:
    with reading_as(where, "SigMF metadata"):
        document = json.loads(octets.tobytes())
    if not isinstance(document, dict) or not isinstance(document.get(section), dict):
        raise ValueError(f'{where} is not SigMF: its metadata has no "{section}" object. Export it again.')
    return document


def _is_required(extension: Any) -> bool:
    return isinstance(extension, dict) and extension.get("optional") is False


def _count(where: str, fields: dict[str, Any], name: str, default: int = 0, least: int = 0) -> int:
    value = fields.get(name, default)
    if not isinstance(value, int | float) or value % 1 != 0 or value < least:
        raise ValueError(f"{where}: {name} is {value!r}, not a whole number from {least} up. Mend the metadata.")
    return int(value)


def _segments(where: str, meta: dict[str, Any], octets: np.ndarray, row_size: int) -> list[_Segment]:
    """Cut the dataset into its capture segments, without the headers before them or the trailing bytes."""
    with reading_as(where, "SigMF metadata"):
        captures, notes = ([dict(item) for item in meta.get(name) or ()] for name in ("captures", "annotations"))
        captures = captures or [{}]
        frequencies = [
            None if item.get("core:frequency") is None else float(item["core:frequency"]) for item in captures
        ]
    offset = _count(where, meta["global"], "core:offset")
    starts = [_count(where, capture, "core:sample_start", offset) for capture in captures]
    if starts != sorted(starts):
        raise ValueError(f"{where}: the capture segments are not in the order of core:sample_start. Sort them.")
    # Indices should count from core:offset, but some writers count from the start of the file.
    origin = offset if starts[0] >= offset else 0
    starts = [start - origin for start in starts]
    headers = np.cumsum([_count(where, capture, "core:header_bytes") for capture in captures]).tolist()
    rows, spare = divmod(len(octets) - headers[-1] - _count(where, meta["global"], "core:trailing_bytes"), row_size)
    if spare or rows < starts[-1]:
        fault = f"in the middle of a sample of {row_size} bytes" if spare else "before its last capture segment"
        raise ValueError(f"{where} ends {fault}, so it is truncated or its metadata is wrong. Copy it again.")
    ends = (_count(where, note, "core:sample_start") + _count(where, note, "core:sample_count") for note in notes)
    if max(ends, default=0) > offset + rows:
        warnings.warn(f"{where} has annotations beyond its {rows:,} samples, so it may be truncated.", stacklevel=3)

    # Samples before the first segment are a segment of which nothing is stated.
    segments = [_Segment(0, octets[: starts[0] * row_size], None, None)]
    for capture, frequency, skipped, (start, stop) in zip(
        captures, frequencies, headers, pairwise([*starts, rows]), strict=True
    ):
        index = _count(where, capture, "core:global_index") if "core:global_index" in capture else None
        segments.append(_Segment(start, octets[skipped:][start * row_size : stop * row_size], frequency, index))
    return [segment for segment in segments if len(segment.octets)]


def _tuned_to(where: str, segments: list[_Segment], tuning: str) -> list[_Segment]:
    """The segments at one centre frequency. Another frequency is another channel, so they are mixed only on request."""
    tuned = [segment for segment in segments if segment.frequency is not None]
    listing = ", ".join(f"@{hertz:.12g}" for hertz in list(dict.fromkeys(item.frequency for item in tuned))[:8])
    if not tuning and (retune := next((item for item in tuned if item.frequency != tuned[0].frequency), None)):
        raise ValueError(
            f"{where} has a retune in the capture segment at row {retune.start:,}: the centre frequency goes from "
            f"{tuned[0].frequency:,.12g} to {retune.frequency:,.12g} Hz, which is another channel. "
            f"Choose one frequency by ending `key` in one of {listing}, or in @all to mix them."
        )
    if tuning in ("", "all"):
        return segments
    try:
        chosen = [segment for segment in tuned if f"{segment.frequency:.12g}" == f"{float(tuning):.12g}"]
    except ValueError:
        chosen = []
    if not chosen:
        raise ValueError(f"{where} has no segment at '{tuning}' Hz. End `key` in {listing or '@all'}.")
    return chosen
