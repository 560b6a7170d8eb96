"""What a format's reader returns: a file's columns, before any is chosen or paired."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

MAX_COLUMNS = 1024
MAX_LOADED_BYTES = 2 * 2**30


@dataclass(frozen=True)
class Table:
    """Columns as the file holds them.

    Attributes:
        rows: How many rows there are.
        fetch: Returns rows `start` to `stop` as one (n,) array a column. A column of text is None.
        names: One a column, where the file has them.
        sample_rate: Where the file states one.
        units: One a column, where the file has a row of them.
        breaks: The rows at which the file says that the recording restarts.
        lacks_complex_type: The format usually stores I and Q side by side, so two unnamed columns are I and Q.
        may_hold_time: The format is a general table, so a column may be a time or an index.
    """

    rows: int
    fetch: Callable[[int, int], list[np.ndarray | None]]
    names: tuple[str, ...] = ()
    sample_rate: float | None = None
    units: tuple[str, ...] = ()
    breaks: tuple[int, ...] = ()
    lacks_complex_type: bool = False
    may_hold_time: bool = False


def split_columns(values: np.ndarray) -> list[np.ndarray | None]:
    """The columns of an (n,) or (n, d) array."""
    return list(values.reshape(len(values), -1).T)


def check_loadable(path: Path, size: int) -> None:
    """Refuse `size` bytes of a format that can only be read whole."""
    if size > MAX_LOADED_BYTES:
        raise ValueError(
            f"{path} holds {size / 2**30:.1f} GiB, and this format is read whole, up to {MAX_LOADED_BYTES >> 30} GiB. "
            "Save it as .npy, SigMF, MATLAB v7.3 or raw I/Q, which have no limit."
        )
