"""CSV and TSV, as instruments, spreadsheets, NumPy and MATLAB write them."""

import re
import warnings
from itertools import islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from channel_gan.capture.damage import reading_as
from channel_gan.capture.table import MAX_COLUMNS, Table, check_loadable
from channel_gan.capture.text_layout import NUMBER, WHITESPACE, Layout, find_layout, split_line

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = (".csv", ".tsv", ".txt")
_LINES_INSPECTED = 1000
_ENCODING = "utf-8-sig"


def looks_like_text(head: bytes) -> bool:
    """Whether a file's first bytes are lines of digits, not binary samples."""
    digits = len(re.findall(rb"\d", head))
    return b"\n" in head and digits > len(head) / 5 and not re.search(rb"[\x00-\x08\x0e-\x1f]", head)


def read_text(path: Path) -> Table:
    """Load a text table. Blank rows, title rows and a closing remark are skipped, and any other bad cell is refused."""
    import pandas as pd

    check_loadable(path, path.stat().st_size)
    with path.open(encoding=_ENCODING, errors="replace") as file:
        lines = list(islice(iter(lambda: file.readline(1 << 26), ""), _LINES_INSPECTED))
    if any("\0" in line for line in lines[:2]):
        raise ValueError(f"{path} is binary or UTF-16. Save it as CSV in UTF-8, or rename it and give --dtype.")
    layout = find_layout(path, lines)
    names, numeric = layout.names, layout.numeric

    if len(lines) < _LINES_INSPECTED and len(layout.numeric) > max(len(lines), 32):  # row vectors, a line each
        rows = filter(None, (split_line(line, layout.separator) for line in lines[layout.first_row :]))
        frame = pd.DataFrame(np.array(list(zip_longest(*rows)), dtype=object))
        names, numeric = (), (True,) * frame.shape[1]
    elif len(layout.numeric) <= MAX_COLUMNS:
        frame = _load(path, layout)
    else:
        raise ValueError(f"{path} has more than {MAX_COLUMNS} columns. Export it with one sample a row.")

    columns = [
        _numbers(path, frame[column], layout) if is_numeric else None for column, is_numeric in enumerate(numeric)
    ]
    return Table(
        len(frame),
        lambda start, stop: [None if values is None else values[start:stop] for values in columns],
        names,
        lacks_complex_type=True,
        may_hold_time=True,
    )


def _load(path: Path, layout: Layout) -> pd.DataFrame:
    """Every line from the first sample on, indexed by its line number."""
    import pandas as pd

    width = len(layout.numeric)
    with (
        reading_as(path, "a table"),
        warnings.catch_warnings(),
        path.open(encoding=_ENCODING, errors="replace") as file,
    ):
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        for _ in range(layout.first_row):
            file.readline()
        # Spreadsheets pad rows with empty cells, up to the width of the widest title.
        start = file.tell()
        padded = 1 + (width if layout.separator == WHITESPACE else file.readline().count(layout.separator) + 1)
        file.seek(start)
        frame = pd.read_csv(
            file,
            sep=r"\s+" if layout.separator == WHITESPACE else layout.separator,
            decimal=layout.decimal,
            names=range(padded),
            index_col=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=[""],
        )
    frame.index += layout.first_row + 1
    frame = _without_remarks(frame)
    overfull = frame.iloc[:, width:].notna().any(axis=1)
    if overfull.any():
        raise ValueError(f"{path}, line {overfull.idxmax()}: there are more than {width} cells. Mend or remove it.")
    return frame


def _without_remarks(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop blank rows, comment rows and the rows at the end that hold no number."""
    frame = frame.dropna(how="all")
    if frame[0].dtype.kind == "O":
        blank = frame[0].astype(str).str.isspace() & frame.iloc[:, 1:].isna().all(axis=1)
        frame = frame[~(blank | frame[0].astype(str).str.match(r"[#%](\s|$)"))]
    end = len(frame)
    while end and not any(NUMBER.fullmatch(str(cell).strip()) for cell in frame.iloc[end - 1].dropna()):
        end -= 1
    return frame.iloc[:end]


def _numbers(path: Path, column: pd.Series, layout: Layout) -> np.ndarray:
    """One column as float64, or complex128 if any cell is a complex literal."""
    if column.dtype.kind in "iuf" and not column.hasnans:
        return column.to_numpy(float)
    cells = column.astype(object).fillna("").astype(str).str.strip()
    is_number = cells.str.fullmatch(NUMBER)
    if layout.decimal == ".":
        is_number &= ~cells.str.contains(",", regex=False)
    if not is_number.all():
        line = is_number.idxmin()
        fault = f"'{cells[line][:40]}' is not a number" if cells[line] else "a value is missing"
        raise ValueError(f"{path}, line {line}: {fault}. Mend it, or remove that row from both TX and RX.")
    spelling = str.maketrans({",": ".", "−": "-", " ": None, "*": None})
    literals = [re.sub(r"i(?!n|t)", "j", cell.lower().translate(spelling).replace("+-", "-")) for cell in cells]
    values = np.array([complex(literal.strip("()")) for literal in literals])
    return values if any("j" in literal for literal in literals) else values.real.copy()
