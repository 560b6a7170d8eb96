"""How a user's array maps to the real, standardised columns that networks see."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from channel_gan.dsp.signals import complex_columns, real_columns


def as_signal(values: Any, name: str, first_row: int = 0) -> np.ndarray:
    """`values` as a numeric array of shape (n,) or (n, d), with nothing but finite numbers."""
    array = np.asarray(values)
    if array.dtype.kind not in "biufc":
        raise ValueError(f"{name} must hold real or complex numbers, but its type is {array.dtype}.")
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise ValueError(f"{name} must have shape (n,) or (n, d), with rows in time order, but has {array.shape}.")
    finite = np.isfinite(array)
    if not finite.all():
        row = first_row + np.argwhere(~finite)[0, 0]
        raise ValueError(f"{name} holds NaN or infinite values, first in row {row}. Remove or repair them.")
    return array


@dataclass(frozen=True)
class Layout:
    """The form of one signal: `standardised = (real columns - offset) / scale`, one entry a real column."""

    name: str
    dtype: str
    flat: bool
    offset: tuple[float, ...]
    scale: tuple[float, ...]

    @classmethod
    def measure(cls, name: str, signal: np.ndarray) -> Layout:
        """Take the layout and the scaling from training rows."""
        is_complex = np.iscomplexobj(signal)
        table = signal.reshape(len(signal), -1)
        centre = table.mean(axis=0, dtype=np.complex128 if is_complex else np.float64)
        varies = (table != table[0]).any(axis=0)
        if not varies.any():
            raise ValueError(f"{name} is constant, so there is no channel to learn. Check that it is the right signal.")
        spread = np.array([np.std(column - mean) for column, mean in zip(table.T, centre, strict=True)])
        spread = np.where(varies, spread, np.where(centre == 0, 1, np.abs(centre)))
        if is_complex:
            # I and Q share a scale and keep their origin, so that amplitude and phase keep their meaning.
            centre = real_columns(np.where(np.abs(centre) > spread / 2, centre, 0)[None])[0]
            spread = np.repeat(spread / np.sqrt(2), 2)
        dtype = np.result_type(signal, np.float32) if signal.dtype.kind in "fc" else np.dtype(np.float64)
        return cls(name, dtype.name, signal.ndim == 1, tuple(centre.tolist()), tuple(spread.tolist()))

    @property
    def width(self) -> int:
        """Real columns."""
        return len(self.scale)

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

    def to_real(self, values: Any, first_row: int = 0) -> np.ndarray:
        """Check a user's array against this layout, and return it as (n, width) in the user's units."""
        array = as_signal(values, self.name, first_row)
        table = real_columns(array)
        if table.shape[1] != self.width or (np.iscomplexobj(array) and not self.is_complex):
            expected = f"{self.width // 2} complex" if self.is_complex else f"{self.width} real"
            received = f"{table.shape[1] // 2} complex" if np.iscomplexobj(array) else f"{table.shape[1]} real"
            raise ValueError(
                f"{self.name} has the wrong width: the model was fitted on {expected} column(s), "
                f"but received {received} column(s), of shape {array.shape}."
            )
        return table

    def from_real(self, table: Any) -> np.ndarray:
        """(n, width) in the user's units, in the shape and type that was fitted."""
        array = np.asarray(table, np.finfo(self.dtype).dtype)
        array = complex_columns(array) if self.is_complex else array
        return array[:, 0] if self.flat else array

    def standardise(self, table: np.ndarray) -> np.ndarray:
        """In float64 first, so that a large offset costs no precision."""
        return _by_column(lambda values, offset, scale: (values - offset) / scale, table, self, np.float32)

    def restore(self, standardised: np.ndarray) -> np.ndarray:
        precision = np.finfo(self.dtype).dtype
        return _by_column(lambda values, offset, scale: values * scale + offset, standardised, self, precision)


def _by_column(formula: Callable[..., np.ndarray], table: np.ndarray, layout: Layout, dtype: Any) -> np.ndarray:
    offset, scale, result = np.array(layout.offset), np.array(layout.scale), np.empty(table.shape, dtype)
    # NumPy broadcasts slowly along a short last axis.
    for column in range(layout.width) if layout.width <= 4 else [slice(None)]:
        result[..., column] = formula(table[..., column], offset[column], scale[column])
    return result
