"""Files of arrays: NumPy, MATLAB, Octave and HDF5. Nothing is ever unpickled."""

import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np

from channel_gan.capture.columns import quadrature_partners
from channel_gan.capture.damage import reading_as
from channel_gan.capture.signal import complex_from
from channel_gan.capture.table import MAX_COLUMNS, Table, check_loadable, split_columns

_RATE_NAME = re.compile(r"fs|samp(le|ling)?_?(rate|freq|frequency)(_?hz)?", re.IGNORECASE)
# A variable in Octave's text: name, type, sizes and values. Sizes after "ndims" are a line of their own.
_OCTAVE_ARRAY = re.compile(
    r"# name: (\w+)\n# type: (?:global )?(?:float |bool |u?int\d+ )?(complex )?(?:matrix|scalar)\n"
    r"(?:# rows: (\d+)\n# columns: (\d+)\n|# ndims: \d+\n(.*)\n)?([^#]*)"
)


@dataclass(frozen=True)
class _Variable:
    """A numeric array whose shape is known before `load` reads or maps it."""

    shape: tuple[int, ...]
    load: Callable[[], Any]


def read_npy(path: Path) -> Table:
    """Map a .npy file."""
    with reading_as(path, "a NumPy array of numbers"):
        array = np.lib.format.open_memmap(path, mode="r")
    return _table(path, array, array.dtype.names or ())


def read_npz(path: Path, key: str | None) -> Table:
    """Load one array of a .npz file."""

    def load(member: zipfile.ZipInfo) -> np.ndarray:
        check_loadable(path, member.file_size)
        with reading_as(path, "NumPy arrays of numbers"), np.load(path, allow_pickle=False) as archive:
            return archive[member.filename]

    variables = {}
    with reading_as(path, "NumPy arrays"), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                np.lib.format.read_magic(file)
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            if dtype.kind in "biufcV":
                variables[member.filename.removesuffix(".npy")] = _Variable(shape, partial(load, member))
    return _choose(path, variables, key)


def read_mat(path: Path, key: str | None) -> Table:
    """Read one variable, or field of a struct, from a MATLAB file of any version."""
    import h5py
    from scipy.io import matlab

    with reading_as(path, "a MATLAB file"):
        is_hdf5 = h5py.is_hdf5(path)
        listing = [] if is_hdf5 else matlab.whosmat(path)
    if is_hdf5:
        return read_hdf5(path, key)

    @cache
    def load(name: str, shape: tuple[int, ...]) -> Any:
        check_loadable(path, 8 * prod(shape))
        with reading_as(path, "a MATLAB file"):
            return matlab.loadmat(path, variable_names=[name], simplify_cells=True)[name]

    variables: dict[str, _Variable] = {}
    for name, shape, matlab_class in listing:
        if matlab_class in ("struct", "cell"):
            variables.update(_members(name, load(name, shape)))
        elif re.fullmatch(r"double|single|logical|u?int\d+", matlab_class):
            variables[name] = _Variable(shape, partial(load, name, shape))
    return _choose(path, variables, key)


def read_hdf5(path: Path, key: str | None) -> Table:
    """Open one dataset of an HDF5 file, which is what MATLAB v7.3 writes."""
    import h5py

    variables = {}

    def note(name: str, item: Any) -> None:
        is_numeric = isinstance(item, h5py.Dataset) and item.dtype.kind in "biufcV" and item.shape is not None
        # MATLAB keeps its bookkeeping under #refs#, and stores text and empty arrays as integers.
        if is_numeric and name[0] != "#" and item.attrs.get("MATLAB_class") not in (b"char", b"string", "char"):
            shape = (0,) if item.attrs.get("MATLAB_empty") else item.shape
            variables[name.replace("/", ".")] = _Variable(shape, lambda: item)

    with reading_as(path, "MATLAB v7.3 or HDF5"):
        h5py.File(path, "r").visititems(note)
    return _choose(path, variables, key and key.strip("/").replace("/", "."))


def read_octave(path: Path, key: str | None) -> Table:
    """Read one variable of the text that Octave's `save` writes by default."""

    def load(text: str, is_complex: bool, shape: tuple[int, ...], order: Literal["C", "F"]) -> np.ndarray:
        with reading_as(path, "Octave text"):
            values = np.fromstring(text.translate(str.maketrans("(,)", "   ")).replace("NA", "NaN"), sep=" ")
            if len(values) != (expected := prod(shape) * (1 + is_complex)):
                raise ValueError(f"a variable has {len(values):,} numbers, where its header gives {expected:,}")
        return values.view(complex if is_complex else float).reshape(shape, order=order)

    check_loadable(path, path.stat().st_size)
    variables: dict[str, _Variable] = {}
    for name, is_complex, rows, columns, sides, text in _OCTAVE_ARRAY.findall(path.read_text("utf-8", "replace")):
        shape = tuple(map(int, re.findall(r"\d+", f"{rows} {columns} {sides}")))
        unique = f"{name}.{len(variables) + 1}" if name in variables else name  # Two structs may share a field's name.
        variables[unique] = _Variable(shape, partial(load, text, bool(is_complex), shape, "F" if sides else "C"))
    return replace(_choose(path, variables, key), lacks_complex_type=True)


def _members(name: str, value: Any) -> Iterator[tuple[str, _Variable]]:
    """The numeric arrays inside a MATLAB struct or cell array, named as in `run.rx` and `runs.1`."""
    if isinstance(value, dict):
        for field, member in value.items():
            yield from _members(f"{name}.{field}", member)
    elif isinstance(value, list) or np.asarray(value).dtype.kind == "O" and np.ndim(value) > 0:
        for number, member in enumerate(value, start=1):
            yield from _members(f"{name}.{number}", member)
    elif np.asarray(value).dtype.kind in "biufc":
        yield name, _Variable(np.shape(value), lambda: value)


def _choose(path: Path, variables: dict[str, _Variable], key: str | None) -> Table:
    """The table of the variables that `key` names, or of the only signal in the file."""
    signals = {name: variable for name, variable in variables.items() if prod(variable.shape) > 1}
    listing = ", ".join(f"{name} ({'x'.join(map(str, variable.shape))})" for name, variable in signals.items())
    if not signals:
        raise ValueError(f"{path} holds no array of numbers. Save the samples as a plain numeric array.")
    if key is not None:
        chosen = [key] if key in signals else [name.strip() for name in key.split(",")]
    elif len(signals) == 1 or (len(signals) == 2 and quadrature_partners(tuple(signals))):
        chosen = list(signals)
    else:
        raise ValueError(f"{path} holds several variables: {listing}. Choose one with `key`.")
    for name in chosen:
        if name not in signals:
            raise ValueError(f"{path} has no signal called '{name}'. It holds {listing}. Choose with `key`.")

    rate = _stated_rate(variables)
    if len(chosen) == 1:
        array = signals[chosen[0]].load()
        names = array.dtype.names if isinstance(array, np.ndarray) else None
        return _table(path, array, names or (), rate)
    tables = [_table(path, signals[name].load()) for name in chosen]
    if any(table.rows != tables[0].rows or len(table.fetch(0, 1)) != 1 for table in tables):
        raise ValueError(f"{path}: {', '.join(chosen)} are not vectors of one length. Choose with `key`.")
    return Table(
        tables[0].rows, lambda start, stop: [table.fetch(start, stop)[0] for table in tables], tuple(chosen), rate
    )


def _stated_rate(variables: dict[str, _Variable]) -> float | None:
    """The value of a scalar called `fs`, `sample_rate` or the like, unless several disagree."""
    rates = {
        float(np.real(np.asarray(variable.load()).item()))
        for name, variable in variables.items()
        if prod(variable.shape) == 1 and _RATE_NAME.fullmatch(name.rpartition(".")[2])
    }
    return rates.pop() if len(rates) == 1 else None


def _table(path: Path, array: Any, names: tuple[str, ...] = (), sample_rate: float | None = None) -> Table:
    """View a vector or matrix, in memory or on disk, with time along its longest axis."""
    fields = array.dtype.names or ()
    if any(dtype.kind not in "biufc" for dtype in [array.dtype[field] for field in fields] or [array.dtype]):
        raise ValueError(f"{path} holds {array.dtype}, not numbers. Save the samples as a plain numeric array.")
    sides = sorted(side for side in array.shape if side != 1)
    if not sides or sides[0] == 0:
        raise ValueError(f"{path} holds no signal, only an array of shape {array.shape}. Export it again.")
    if len(sides) > (1 if names else 2) or prod(sides[:-1]) > MAX_COLUMNS:
        raise ValueError(
            f"{path} holds an array of shape {array.shape}. "
            f"Reshape it to one row a sample, with at most {MAX_COLUMNS} columns."
        )
    time_axis = int(np.argmax(array.shape))

    def fetch(start: int, stop: int) -> list[np.ndarray | None]:
        with reading_as(path, "an array"):
            values = np.moveaxis(array[(slice(None),) * time_axis + (slice(start, stop),)], time_axis, 0)
        if names:
            return [values[name].ravel() for name in names]
        if fields:  # HDF5 has no complex type, so MATLAB stores the fields `real` and `imag`
            if len(fields) != 2:
                raise ValueError(f"{path} holds records of {', '.join(fields)}. Save the samples as a plain array.")
            in_phase, quadrature = ("real", "imag") if "real" in fields else fields
            values = complex_from(values[in_phase], values[quadrature])
        return split_columns(values)

    return Table(sides[-1], fetch, names, sample_rate, may_hold_time=True)
