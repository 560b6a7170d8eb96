"""How a text table is laid out: its separator, decimal mark, title rows and header."""

import csv
import re
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from channel_gan.capture.columns import quadrature_partners

WHITESPACE = " "
COMMENT = r"[ \t]*[#%](?:[ \t,;][^\n]*)?"
_SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)
_REAL = r"(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+−]?\d+)?|nan|inf(?:inity)?)"
_COMPLEX = rf"[-+−]?{_REAL}(?:\s*[-+−]\s*-?{_REAL})?\s*\*?[ij]"
NUMBER = re.compile(rf"[-+−]?{_REAL}|{_COMPLEX}|\({_COMPLEX}\)", re.IGNORECASE | re.ASCII)
_DAMAGED_NUMBER = re.compile(r"\W{0,2}[\d.,e+\- ]+\W?|#[a-z/0]+[!?]?|n/?a|null|", re.IGNORECASE)
_CLOCK_TIME = re.compile(r"\d[\d./-]*[ T]?[\d:.,]*\s*(?:Z|[ap]m|[-+][\d:]+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_FRACTION = re.compile(r"0\d+(?:e[-+]?\d+)?|\d{11,}(?:e[-+]?\d+)?", re.IGNORECASE)
_UNIT = re.compile(
    r"[(\[].*[)\]]|[kmunpµμ]?(?:s|secs?|seconds?|v|volts?|a|w|hz)|db\w*|deg|rad|counts?|lsb|sequence|-?", re.IGNORECASE
)
_CHANNEL = re.compile(r"ch(?:an(?:nel)?)? ?(?:\d+|[a-d])", re.IGNORECASE)
_INCREMENT = re.compile(r"(?:x ?)?inc(?:rement)?|sampl(?:e|ing) ?(?:interval|period)", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """`first_row` is the index of the first line of samples. `numeric` says which columns hold numbers."""

    separator: str
    decimal: str
    first_row: int
    names: tuple[str, ...]
    numeric: tuple[bool, ...]
    units: tuple[str, ...]
    sample_rate: float | None


def split_line(line: str, separator: str) -> list[str]:
    """A line's cells, without padding, quotes or the empty cells at its end."""
    line = " ".join(line.split()) if separator == WHITESPACE else line
    try:
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:  # A row vector under the wrong separator is one cell, too long for the library.
        return [line]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_layout(path: Path, lines: list[str]) -> Layout:
    """Work out the layout from a file's first lines, or raise ValueError where they can be read in two ways."""
    filled = [line for line in lines if line.strip(' \t\r\n,;|"') and not _is_comment(line)]
    sample = filled[len(filled) // 2 :][-40:]
    separator = _find_separator(sample)
    if separator is None:
        example = "".join(sample[-1:]).strip()[:50]
        raise ValueError(
            f"{path} has no rows of plain numbers at its start, only lines like {example!r}. "
            "Save it as CSV in UTF-8, one sample a row, without units or thousands separators in the cells."
        )
    layout, rows = _layout_with(separator, lines, sample)
    if separator == "," and _commas_are_decimal(path, layout, rows, lines):
        layout, rows = _layout_with(";", lines, sample)

    if layout.first_row and re.fullmatch(r"0(\W1(\W\d+)*)?", numbers := lines[layout.first_row - 1].strip()):
        warnings.warn(
            f"{path}, line {layout.first_row}: '{numbers[:20]}' may be the header that pandas gives unnamed columns, "
            "and was skipped. If it is a sample, write its 0 as 0.0.",
            stacklevel=2,
        )
    above = [_title_cells(line, layout.separator) for line in lines[: layout.first_row] if line.strip()][-1:]
    if above and len(above[0]) > len(layout.numeric) and _has_i_and_q(above[0]):
        raise ValueError(f"{path} has values for only some of its columns {', '.join(above[0])}. Export it again.")
    cells = [cell for row in rows for cell, numeric in zip(row, layout.numeric, strict=False) if numeric]
    marked = [cell for cell in cells if "," in cell or "." in cell]
    whole = [cell for cell in cells if re.fullmatch(r"-\d{3}", cell)]
    if marked and whole and all(map(_GROUPED.fullmatch, marked)):
        raise ValueError(
            f"{path}: '{marked[0]}' may have a decimal mark or a thousands separator. "
            "Export it without thousands separators."
        )
    return layout


def _is_comment(line: str) -> bool:
    return re.fullmatch(COMMENT, line.rstrip()) is not None


def _pattern(cells: list[str]) -> tuple[bool, ...]:
    return tuple(NUMBER.fullmatch(cell) is not None for cell in cells)


def _usual_pattern(sample: list[str], separator: str) -> tuple[bool, ...]:
    """Which columns hold numbers, among the rows of the commonest width."""
    patterns = [_pattern(split_line(line, separator)) for line in sample]
    width = Counter(map(len, patterns)).most_common(1)[0][0]
    return tuple(map(any, zip(*(pattern for pattern in patterns if len(pattern) == width), strict=True)))


def _find_separator(sample: list[str]) -> str | None:
    """The first separator that leaves numbers, beside which there may be dates and labels but no pieces of numbers."""
    if not sample:
        return None
    for separator in _SEPARATORS:
        pattern = _usual_pattern(sample, separator)
        cells = next(c for c in (split_line(line, separator) for line in reversed(sample)) if len(c) == len(pattern))
        others = [cell for cell, numeric in zip(cells, pattern, strict=True) if not numeric]
        is_clean = all(not re.match(r"[-+−(]?[\d.]", cell) or _is_clock_time(cell) for cell in others)
        if len(pattern) > 1 and any(pattern) and is_clean:
            return separator
        if separator == "," and pattern == (True,):
            return separator
    return None


def _is_clock_time(cell: str) -> bool:
    return bool(_CLOCK_TIME.fullmatch(cell) and re.search(r"\d:\d|\d([-/.])\d+\1\d", cell))


def _layout_with(separator: str, lines: list[str], sample: list[str]) -> tuple[Layout, list[list[str]]]:
    """The layout under a known separator, and the first rows of samples."""
    numeric = _usual_pattern(sample, separator)
    rows = [(index, cells) for index, line in enumerate(lines) if (cells := split_line(line, separator))]
    rows = [(index, cells) for index, cells in rows if not _is_comment(lines[index])]
    patterns = (_pattern(cells) == numeric for _, cells in rows)
    run = first = 0
    for position, fits in enumerate(patterns):
        run = run + 1 if fits else 0
        first = position + 1 - run if fits else first
        if run == 8:
            break
    # Step back over damaged samples, so that they are reported and not skipped as titles.
    while first and _may_be_sample([cells for _, cells in rows[:first]], numeric):
        first -= 1
    if _is_numbered_header(rows[first:], has_titles=first > 0):
        first += 1

    samples = [cells for _, cells in rows[first:]]
    has_commas = any("," in cell for cells in samples for cell, n in zip(cells, numeric, strict=False) if n)
    titles = [cells for line in lines[: rows[first][0]] if (cells := _title_cells(line, separator))]
    names, units = _header(titles, separator, len(numeric))
    decimal = "," if has_commas else "."
    return Layout(separator, decimal, rows[first][0], names, numeric, units, _rate_of_increment(titles)), samples


def _may_be_sample(rows: list[list[str]], numeric: tuple[bool, ...]) -> bool:
    """Whether the last of `rows` is a sample, sound or not. A title may hold numbers too, but starts with a word."""
    cells, leading = rows[-1], numeric.index(True)
    if len(cells) <= leading or (len(cells) < len(numeric) and len(rows) == 1):
        return False
    if NUMBER.fullmatch(cells[leading]):
        return True
    if len(cells) != len(numeric):
        return False
    if len(rows) > 1 and _has_i_and_q(rows[-2]) and any(_pattern(cells)):
        return True
    return bool(_DAMAGED_NUMBER.fullmatch(cells[leading])) and (cells[0] != "" or any(_pattern(cells)))


def _is_numbered_header(rows: list[tuple[int, list[str]]], has_titles: bool) -> bool:
    """Whether the first row is the 0,1,... that pandas writes for unnamed columns, above rows of fractions."""
    labels = rows[0][1][1:] if rows[0][1][0] == "" else rows[0][1]
    if len(rows) < 2 or labels != [str(number) for number in range(len(labels))]:
        return False
    has_integers = any(cell.lstrip("-").isdecimal() for _, cells in rows[1:] for cell in cells)
    return rows[0][1][0] == "" or not (has_titles or has_integers)


def _title_cells(line: str, separator: str) -> list[str]:
    return split_line(line.lstrip("#%! "), separator)


def _header(titles: list[list[str]], separator: str, width: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The columns' names and units, from the last two title rows. An oscilloscope adds settings to their right."""

    def has_names(cells: list[str]) -> bool:
        # A sentence also splits at its spaces, or at a comma.
        fits = len(cells) == width or (len(cells) > width > 1 and separator != WHITESPACE)
        are_numbered = width > 2 and cells[1:] == [str(channel) for channel in range(1, width)]  # x-axis,1,2
        return fits and all(cells[1:width]) and not any(_pattern(cells[:1] if are_numbered else cells))

    upper, lower = [[], [], *titles][-2:]
    units = (lower + [""] * width)[:width]
    known = sum(_UNIT.fullmatch(unit) is not None for unit in units)
    are_units = not any(_pattern(units)) and (known > width / 2 or len(set(units)) < width)
    if has_names(upper) and (are_units or (has_names(lower) and _has_i_and_q(upper) and not _has_i_and_q(lower))):
        return tuple(upper[:width]), tuple(units)
    if has_names(lower):
        return tuple(lower[:width]), ()
    # Without names, two channels would be taken for I and Q, so look further up for them.
    named = [cells for cells in titles if len(cells) >= width and any(map(_CHANNEL.fullmatch, cells[:width]))]
    return tuple(named[-1][:width]) if named else (), ()


def _has_i_and_q(cells: list[str]) -> bool:
    return bool(quadrature_partners(tuple(cells)))


def _rate_of_increment(titles: list[list[str]]) -> float | None:
    """The sample rate from an oscilloscope's step in seconds, which stands to the right of its label or under it."""
    for cells, below in zip(titles, [*titles[1:], []], strict=False):
        for column in (column for column, cell in enumerate(cells) if _INCREMENT.fullmatch(cell.rstrip(": "))):
            for value, unit, *_ in ([*cells[column + 1 :], "", ""], [*below[column : column + 1], "", ""]):
                is_seconds = re.fullmatch(_REAL, value, re.IGNORECASE) and unit in ("", "s", value)
                if is_seconds and 0 < (step := float(value.replace(",", ".").replace("−", "-"))) < 1:
                    return float(f"{1 / step:.7g}")
    return None


def _commas_are_decimal(path: Path, layout: Layout, rows: list[list[str]], lines: list[str]) -> bool:
    """Decide between two columns of integers and one of decimals, as in 12,5."""
    if layout.names or len(layout.numeric) % 2 or not all(layout.numeric):
        return False
    seconds = [cell for row in rows for cell in row[1::2]]
    if any("." in cell for row in rows for cell in row) or not all(cell[:1].isdecimal() for cell in seconds):
        return False
    is_decimal = any(map(_FRACTION.fullmatch, seconds)) or any(row[0] == "-0" for row in rows)
    if len(layout.numeric) == 2 and is_decimal:
        return True
    if len(layout.numeric) > 2 and not is_decimal:
        return False
    raise ValueError(
        f"{path}, line {layout.first_row + 1}: the commas in '{lines[layout.first_row].strip()[:60]}' may separate "
        "columns or mark decimals. Add a header row such as I,Q, or export it with decimal points."
    )
