"""Headerless I/Q, as GNU Radio, UHD, HackRF and rtl-sdr write it."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from channel_gan.capture.sample_types import SampleType, centred
from channel_gan.capture.table import Table

# Other names for SigMF's types, which also serve as extensions. `short`, `float` and `double` are UHD's.
_ALIASES = {
    "cf32": ("complex64", "fc32", "cfile", "c64", "complex", "float"),
    "cf64": ("complex128", "fc64", "c128", "double"),
    "ci32": ("int32", "cs32", "sc32"),
    "ci16": ("int16", "cs16", "sc16", "complex32s", "short"),
    "ci8": ("int8", "cs8", "sc8", "complex16s"),
    "cu8": ("uint8", "uc8", "complex16u"),
    "cu16": ("uint16",),
    "rf32": ("f32",),
}
_SIGMF_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in aliases}
_REAL_OR_COMPLEX = {"float32": "rf32 or complex64", "float64": "rf64 or complex128"}
_JOINED = "each value splits into two signals, as when narrower samples are joined"
_REMEDY = "Give its sample type with `dtype`: complex64, complex128, int16, int8, uint8, rf32, or any of SigMF's."


def type_named(name: str) -> SampleType | None:
    """The sample type that a name or an extension stands for, if any."""
    stem, mark, order = name.lower().removeprefix(".").partition("_")
    return SampleType.named(_SIGMF_NAMES.get(stem, stem) + mark + order)


def read_raw(path: Path, dtype: str | None) -> Table:
    """Map a headerless file. Its type is `dtype`, or else its extension's, or else GNU Radio's complex64."""
    name = (dtype or path.suffix.removeprefix(".")).lower()
    # As an extension, .float is also what GNU Radio's users call real samples.
    if choices := _REAL_OR_COMPLEX.get(name if dtype else {"float": "float32", "double": "float64"}.get(name, name)):
        raise ValueError(f"{path}: {name} may mean real samples or I and Q in turn. Give `dtype` as {choices}.")
    stated = type_named(name)
    if dtype and not stated:
        raise ValueError(f"{path} cannot be read as '{dtype}', which is no known type. {_REMEDY}")
    name, sample_type = (name, stated) if stated else ("complex64", SampleType(np.dtype("<f4"), is_complex=True))
    rows, spare = divmod(path.stat().st_size, sample_type.size)
    if rows == 0:
        raise ValueError(f"{path} is shorter than one {name} sample. Record it again.")
    octets: np.ndarray = np.memmap(path, mode="r", shape=(rows, sample_type.size))
    if sample_type.component.kind == "f":
        octets = _without_padding(path, octets, sample_type.component)

    excerpt = _excerpt(octets).view(sample_type.component)
    if not name.endswith(("_le", "_be")) and _is_byte_swapped(excerpt):
        swapped = replace(sample_type, component=sample_type.component.newbyteorder())
        raise ValueError(
            f"{path} seems to have big-endian byte order. Give `dtype` as {swapped}, or {sample_type} if it has not."
        )
    little_endian = excerpt.astype(excerpt.dtype.newbyteorder("<"))
    if symptom := (_float_symptom if excerpt.dtype.kind == "f" else _integer_symptom)(little_endian):
        raise ValueError(f"{path} does not look like {name}: read that way, {symptom}. {_REMEDY}")
    if not stated and _is_one_real_signal(excerpt):
        raise ValueError(f"{path} seems to hold real samples, not I and Q. Give `dtype` as rf32, or else complex64.")
    if excerpt.itemsize == 1 and _wraps_around(centred(excerpt)):
        message = f"{path} does not look like {name}: its values wrap around, as when int8 and uint8 are confused."
        if not dtype:
            raise ValueError(f"{message} {_REMEDY}")
        # Noisy symbols near full scale look the same, so a stated type has the last word.
        warnings.warn(f"{message} Check `dtype`.", stacklevel=2)
    if spare:
        warnings.warn(f"{path}: the last {name} sample was cut short, and is left out.", stacklevel=2)
    return Table(len(octets), lambda start, stop: [sample_type.decode(octets[start:stop].ravel())])


def _without_padding(path: Path, octets: np.ndarray, component: np.dtype) -> np.ndarray:
    """Drop the rows of NaN at either end, with which some programs fill the time that they did not record."""

    def padded(samples: np.ndarray, block: int = 1 << 16) -> int:
        for start in range(0, len(samples), block):
            if not (is_padding := _is_plain_nan(samples[start : start + block]).any(axis=1)).all():
                return start + int(is_padding.argmin())
        raise ValueError(f"{path} holds only NaN. Record it again.")

    lead, tail = padded(octets.view(component)), padded(octets.view(component)[::-1])
    if lead or tail:
        ends = " and ".join(f"{end} {count:,}" for end, count in (("first", lead), ("last", tail)) if count)
        warnings.warn(f"{path}: the {ends} rows are NaN padding, and were dropped.", stacklevel=3)
    return octets[lead : len(octets) - tail]


def _is_plain_nan(values: np.ndarray) -> np.ndarray:
    """The NaN that programs write. Bytes of another type give NaN with stray bits."""
    bits = values.dtype.str.replace("f", "u")
    return values.view(bits) << 1 == np.array([np.nan], values.dtype).view(bits) << 1


def _excerpt(samples: np.ndarray, pieces: int = 16, rows: int = 1024) -> np.ndarray:
    """Rows from all over the file, since a recording may open with silence."""
    starts = range(0, len(samples), max(rows, len(samples) // pieces // rows * rows))
    return np.concatenate([samples[start : start + rows] for start in starts])


def _float_symptom(excerpt: np.ndarray) -> str | None:
    """Bytes of another type land in the exponent, which gives magnitudes that no instrument records."""
    size = np.abs(excerpt[(excerpt != 0) & ~_is_plain_nan(excerpt)])
    if size.size and (np.mean(~(size < 1e12)) > 0.01 or np.mean(size < 1e-30) > 0.9):
        return "its values are absurdly large, absurdly small or not numbers"
    if excerpt.itemsize == 8:
        low_halves = np.unique(np.abs(excerpt.view("<f4")[:, ::2]))
        if len(low_halves) > 100 and np.mean((low_halves > 1e-12) & (low_halves < 1e12)) > 0.9:
            return _JOINED
    return None


def _integer_symptom(excerpt: np.ndarray) -> str | None:
    """Read at the wrong width, the low-order bytes, which are evenly spread, turn up in the wrong place."""
    words = excerpt.view(np.uint8).ravel()[: excerpt.nbytes // 8 * 8].reshape(-1, 8)
    words = words[words.any(axis=1)]
    if len(words) < 256:
        return None
    unevenness = [_unevenness(top_bytes) for top_bytes in words.T[excerpt.itemsize - 1 :: excerpt.itemsize]]
    if min(unevenness) < 0.12 and max(unevenness) > 0.3:
        return "some of its values are spread over the whole range and others are not, as when samples are cut up"
    distinct = np.unique(excerpt)
    if excerpt.itemsize > 1 and len(distinct) > 100:
        low, high = distinct.view(np.uint8).reshape(len(distinct), -1).T[[excerpt.itemsize // 2 - 1, -1]]
        if len(np.unique(low)) > 16 and len(np.unique(high)) > 16 and _unevenness(low) > 0.3:
            return _JOINED
    return None


def _is_byte_swapped(excerpt: np.ndarray) -> bool:
    """Whether little-endian values make sense only with their bytes reversed."""
    if excerpt.dtype.kind == "f":
        return bool(_float_symptom(excerpt)) and not _float_symptom(excerpt.byteswap())
    distinct = np.unique(excerpt)
    low, high = distinct.view(np.uint8).reshape(len(distinct), -1).T[[0, -1]]
    # A few clean symbols show nothing, and neither do narrower counts that were shifted up.
    if excerpt.itemsize == 1 or len(distinct) < 32 or np.ptp(low % 2) == 0:
        return False
    # True low bytes are evenly spread, so reversed values fill the range, with 0.58 of the largest possible spread.
    shrinks = np.std(distinct.byteswap()) < np.std(distinct) / 2
    return bool(shrinks or (_unevenness(high) < 0.12 and _unevenness(low) > 0.3))


def _is_one_real_signal(excerpt: np.ndarray) -> bool:
    """Whether each Q lies midway between two I's: as alike to both, and less so to the I before them."""
    pairs = excerpt[np.isfinite(excerpt).all(axis=1)].astype(float)
    if len(pairs) < 1000:
        return False
    i, q = (pairs - pairs.mean(axis=0)).T
    own, following, earlier = i[1:-1] @ q[1:-1], i[2:] @ q[1:-1], i[:-2] @ q[1:-1]
    return bool(abs(own) > (i @ i + q @ q) / 10 and abs(own - following) < abs(own - earlier) / 5)


def _unevenness(octets: np.ndarray) -> float:
    """Total variation distance between the bytes' histogram and a flat one."""
    return float(np.abs(np.bincount(octets >> 4, minlength=16) / len(octets) - 1 / 16).sum() / 2)


def _wraps_around(values: np.ndarray) -> bool:
    """Whether 8-bit values gather just inside both rails, with a hole where zero should be."""
    size = np.abs(values.astype(float))
    near_rails = np.mean((size > 119) & (size < 127))
    return bool(len(np.unique(values)) > 4 and near_rails > max(0.03, 3 * np.mean(size < 8)) and np.median(size) > 85)
