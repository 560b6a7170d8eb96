"""CSV and TSV, as instruments, spreadsheets, NumPy and MATLAB write them."""

import codecs
import io
import re
import warnings
from itertools import islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from channel_gan.capture.table import MAX_COLUMNS, Table, check_loadable
from channel_gan.capture.text_layout import COMMENT, NUMBER, WHITESPACE, Layout, find_layout, split_line

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = (".csv", ".tsv", ".txt")
_LINES_INSPECTED = 1000
_REMARK = re.compile(rf"\n(?:{COMMENT}|[ \t]+)(?=\n|\Z)".encode())
_PAIR = re.compile(rb"\(([-+\w.]+), ?\+?([-+\w.]+)\)")  # (re,im), as C++ prints a complex number


def looks_like_text(head: bytes) -> bool:
    """Whether a file's first bytes are lines of digits, not binary samples."""
    digits = len(re.findall(rb"\d", head))
    has_lines = b"\n" in head or len(head) > 256
    return has_lines and digits > len(head) / 5 and not re.search(rb"[\x00-\x08\x0e-\x1f]", head)


def read_text(path: Path) -> Table:
    """Load a text table. Blank rows, title rows and a closing remark are skipped, and any other bad cell is refused."""
    import pandas as pd

    check_loadable(path, path.stat().st_size)
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if any("\0" in line for line in _lines(content, 2)):
        raise ValueError(f"{path} is binary or UTF-16. Save it as CSV in UTF-8, or rename it and give `dtype`.")
    content = _PAIR.sub(rb"\1+\2j", content) if _PAIR.search(content[-1000:]) else content
    lines = _lines(content, _LINES_INSPECTED)
    layout = find_layout(path, lines)
    names, numeric = layout.names, layout.numeric

    if len(lines) < _LINES_INSPECTED and len(layout.numeric) > max(len(lines), 32):  # row vectors, a line each
        rows = filter(None, (split_line(line, layout.separator) for line in lines[layout.first_row :]))
        frame = pd.DataFrame(np.array(list(zip_longest(*rows)), dtype=object))
        names, numeric = (), (True,) * frame.shape[1]
    elif len(layout.numeric) <= MAX_COLUMNS:
        frame = _load(path, content, layout)
    else:
        raise ValueError(f"{path} has more than {MAX_COLUMNS} columns. Export it with one sample a row.")

    columns = [
        _numbers(path, frame[column], layout) if is_numeric else None for column, is_numeric in enumerate(numeric)
    ]
    return Table(
        len(frame),
        lambda start, stop: [None if values is None else values[start:stop] for values in columns],
        names,
        layout.sample_rate,
        layout.units if names else (),
        lacks_complex_type=True,
        may_hold_time=True,
    )


def _lines(content: bytes, count: int) -> list[str]:
    return [line.decode(errors="replace") for line in islice(io.BytesIO(content), count)]


def _load(path: Path, content: bytes, layout: Layout) -> pd.DataFrame:
    """The samples, indexed by line number. Remarks go first, since one word makes pandas read a column as text."""
    import pandas as pd

    content = _REMARK.sub(b"\n", content[sum(map(len, islice(io.BytesIO(content), layout.first_row))) :])
    end = len(content)
    while (newline := content.rfind(b"\n", 0, end)) >= 0:
        cells = split_line(content[newline + 1 : end].decode(errors="replace"), layout.separator)
        if any(map(NUMBER.fullmatch, cells)):
            break
        end = newline

    width = len(layout.numeric)
    # Spreadsheets pad rows with empty cells, up to the width of the widest title.
    padded = 1 + (width if layout.separator == WHITESPACE else "".join(_lines(content, 1)).count(layout.separator) + 1)
    too_wide = f"there are more than {width} cells. Mend or remove it."
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO(content[:end]),
                sep=r"\s+" if layout.separator == WHITESPACE else layout.separator,
                decimal=layout.decimal,
                names=range(padded),
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                encoding_errors="replace",
            )
    except pd.errors.ParserError as error:
        line = re.search(r"in line (\d+)", str(error))
        fault = (
            f", line {layout.first_row + int(line[1])}: {too_wide}" if line else " has a quote that is never closed."
        )
        raise ValueError(f"{path}{fault}") from error
    frame.index += layout.first_row + 1
    frame = frame.dropna(how="all")
    overfull = frame.iloc[:, width:].notna().any(axis=1)
    if overfull.any():
        raise ValueError(f"{path}, line {overfull.idxmax()}: {too_wide}")
    return frame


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
