"""Headerless I/Q, as GNU Radio, UHD, HackRF and rtl-sdr write it."""

import warnings
from pathlib import Path

import numpy as np

from channel_gan.capture.signal import complex_from
from channel_gan.capture.table import Table, centred

# Each type's component, and its other names, which also serve as extensions. All but rf32 interleave I and Q.
_TYPES = {
    "complex64": ("<f4", ("cf32", "fc32", "cfile", "c64", "complex", "float32")),
    "complex128": ("<f8", ("cf64", "fc64", "c128", "float64")),
    "int32": ("<i4", ("cs32", "ci32", "sc32")),
    "int16": ("<i2", ("cs16", "ci16", "sc16", "complex32s", "short")),
    "int8": ("i1", ("cs8", "ci8", "sc8", "complex16s")),
    "uint8": ("u1", ("cu8", "uc8", "complex16u")),
    "uint16": ("<u2", ("cu16",)),
    "rf32": ("<f4", ("f32",)),
}
_TYPE_BY_NAME = {alias: name for name, (_, aliases) in _TYPES.items() for alias in (name, *aliases)}
_JOINED = "each value splits into two signals, as when narrower samples are joined"
_REMEDY = f"Give its sample type with --dtype (or --tx-dtype, --rx-dtype): {', '.join(_TYPES)}."


def type_of_suffix(path: Path) -> str | None:
    """The sample type that the file's extension stands for, if any."""
    return _TYPE_BY_NAME.get(path.suffix.lower().removeprefix("."))


def read_raw(path: Path, dtype: str | None) -> Table:
    """Map a headerless file. Its type is `dtype`, or else its extension's, or else GNU Radio's complex64."""
    name = _TYPE_BY_NAME.get(dtype.lower().removesuffix("_le")) if dtype else type_of_suffix(path) or "complex64"
    if name is None:
        raise ValueError(f"{path} cannot be read as '{dtype}', which is no known type. {_REMEDY}")
    component = np.dtype(_TYPES[name][0])
    width = 1 if name == "rf32" else 2
    size = path.stat().st_size
    if size % (width * component.itemsize):
        raise ValueError(
            f"{path} has {size:,} bytes, which is no whole number of {name} samples, "
            f"so it is truncated or of another type. {_REMEDY}"
        )
    samples = np.memmap(path, component, mode="r").reshape(-1, width)

    excerpt = _excerpt(samples)
    symptom = _float_symptom(excerpt) if component.kind == "f" else _integer_symptom(excerpt)
    if symptom:
        raise ValueError(f"{path} does not look like {name}: read that way, {symptom}. {_REMEDY}")
    if component.itemsize == 1 and _wraps_around(centred(excerpt)):
        message = f"{path} does not look like {name}: its values wrap around, as when int8 and uint8 are confused."
        if not dtype:
            raise ValueError(f"{message} {_REMEDY}")
        # Noisy symbols near full scale look the same, so a stated type has the last word.
        warnings.warn(f"{message} Check --dtype.", stacklevel=2)

    def fetch(start: int, stop: int) -> list[np.ndarray | None]:
        values = centred(samples[start:stop])
        return [values[:, 0] if width == 1 else complex_from(values[:, 0], values[:, 1])]

    return Table(len(samples), fetch)


def _excerpt(samples: np.ndarray, pieces: int = 16, rows: int = 1024) -> np.ndarray:
    """Rows from all over the file, since a recording may open with silence."""
    starts = range(0, len(samples), max(rows, len(samples) // pieces // rows * rows))
    return np.concatenate([samples[start : start + rows] for start in starts])


def _float_symptom(excerpt: np.ndarray) -> str | None:
    """Bytes of another type land in the exponent, which gives magnitudes that no instrument records."""
    size = np.abs(excerpt[excerpt != 0])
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


def _unevenness(octets: np.ndarray) -> float:
    """Total variation distance between the bytes' histogram and a flat one."""
    return float(np.abs(np.bincount(octets >> 4, minlength=16) / len(octets) - 1 / 16).sum() / 2)


def _wraps_around(values: np.ndarray) -> bool:
    """Whether 8-bit values gather just inside both rails, with a hole where zero should be."""
    size = np.abs(values.astype(float))
    near_rails = np.mean((size > 119) & (size < 127))
    return bool(len(np.unique(values)) > 4 and near_rails > max(0.03, 3 * np.mean(size < 8)) and np.median(size) > 85)
