"""A sampled signal whose rows are fetched only when they are asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Signal:
    """Rows in time order. `signal[start:stop]` is a new floating-point array, (n,) or (n, d), real or complex.

    Attributes:
        name: What messages call the signal, usually its file.
        rows: How many rows there are.
        fetch: Returns rows `start` to `stop`, as (n,) or (n, d), for 0 <= start < stop <= rows.
        sample_rate: Rows a second, where it is known.
        breaks: The rows at which the file says that the recording restarts.
    """

    name: str
    rows: int
    fetch: Callable[[int, int], np.ndarray] = field(repr=False)
    sample_rate: float | None = None
    breaks: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.rows == 0:
            raise ValueError(f"{self.name} holds no samples. Record or export it again.")
        if self.sample_rate is not None and not 0 < self.sample_rate < np.inf:
            raise ValueError(
                f"{self.name} has a sample rate of {self.sample_rate}. "
                "Give a positive number of samples a second, in the file or with `sample_rate`."
            )

    @classmethod
    def from_array(cls, values: ArrayLike, name: str, sample_rate: float | None = None) -> Signal:
        """Wrap an (n,) or (n, d) array without copying it."""
        array = np.asarray(values)
        if array.dtype.kind not in "biufc" or array.ndim not in (1, 2):
            raise ValueError(f"{name} must be numbers of shape (n,) or (n, d), not {array.dtype} of {array.shape}.")
        return cls(name, len(array) if array.size else 0, lambda start, stop: array[start:stop], sample_rate)

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, step = rows.indices(self.rows)
        if step < 0:
            raise ValueError(f"{self.name} can only be read forwards.")
        values = self.fetch(start, stop)[::step] if start < stop else self.fetch(0, 1)[:0]
        # The smallest native floating-point type that holds every value exactly.
        return np.array(values, dtype=np.result_type(values.dtype, np.float32), order="C")

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)


def complex_from(in_phase: np.ndarray, quadrature: np.ndarray) -> np.ndarray:
    """Join I and Q of any real type, without loss."""
    values = in_phase.astype(np.result_type(in_phase.dtype, quadrature.dtype, np.complex64))
    values.imag = quadrature
    return values
