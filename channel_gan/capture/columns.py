"""Which of a file's columns are the signal, and which of those are I and Q."""

import re

import numpy as np

from channel_gan.capture.signal import Signal, complex_from
from channel_gan.capture.table import Table

_IQ_WORDS = (
    ("i", "q"),
    ("re", "im"),
    ("real", "imag"),
    ("real", "imaginary"),
    ("inphase", "quadrature"),
    ("inphase", "quad"),
)
_TIME_NAME = re.compile(r"(^|[^a-z])(time|timestamp|date|datetime|index|idx)($|[^a-z])")
_COUNTER_NAME = re.compile(r"(t|n|k|no|nr|row|samples?|seconds?|secs?)($|[^a-z])")
_TIME_UNIT = re.compile(r"(?:^|[ _(\[/])([munpµμ]?)(?:s|secs?|seconds?)[)\]]?$")
_SECONDS = {"": 1.0, "m": 1e-3, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12}
# Oscilloscopes give seconds without saying so. Times that step more slowly than this may be in a smaller unit.
_MIN_UNSTATED_RATE = 1e3
_ROWS_INSPECTED = 1 << 16


def select_columns(table: Table, option: str | None, name: str, sample_rate: float | None) -> Signal:
    """The signal in the columns that `option` names (see `read_signal`), or in all but time, index and text."""
    if table.rows == 0:
        raise ValueError(f"{name} holds no samples. Record or export it again.")
    head = table.fetch(0, min(table.rows, _ROWS_INSPECTED))
    names = table.names or ("",) * len(head)
    numeric = {column: values for column, values in enumerate(head) if values is not None}
    real = {column for column, values in numeric.items() if not np.iscomplexobj(values)}
    partners = {i: q for i, q in quadrature_partners(names).items() if {i, q} <= real}
    clocks = []
    for column in sorted(real - {*partners, *partners.values()}) if table.may_hold_time else ():
        is_suspect = len(head) > 1 and (column == 0 or (table.lacks_complex_type and not names[column]))
        if _is_clock(numeric[column], names[column], judge_by_values=is_suspect):
            clocks.append(column)

    as_stored = option is not None and option.lower().startswith("real:")
    if option is None:
        groups = [[column] for column in numeric if column not in clocks]
    else:
        groups = _parse(option[5:] if as_stored else option, names, name)
        name = f"{name} (columns {option})"
    for group in groups:
        for column in group:
            if column not in numeric or (len(group) == 2 and column not in real):
                kind = "real numbers" if len(group) == 2 else "numbers"
                raise ValueError(f"{name}: column {column} does not hold {kind}. Choose others with `columns`.")
            if column in clocks and not as_stored:
                raise ValueError(
                    f"{name}: column {column} is a time or an index. Columns count from 0: choose others with "
                    f"`columns`. If it is a ramp that you sent, write real:{option}."
                )
    if not groups:
        raise ValueError(f"{name} holds only times, indices or text. Export the samples too.")

    singles = [group[0] for group in groups if len(group) == 1]
    two_unnamed = len(groups) == 2 and len(real.intersection(singles)) == 2 and not any(names[c] for c in singles)
    if two_unnamed and (table.lacks_complex_type or option is not None):
        partners = {singles[0]: singles[1]}
    for in_phase, quadrature in partners.items():
        if not as_stored and [in_phase] in groups and [quadrature] in groups:
            groups[groups.index([in_phase])] = [in_phase, quadrature]
            groups.remove([quadrature])

    def fetch(start: int, stop: int) -> np.ndarray:
        stored: list = table.fetch(start, stop)
        chosen = [stored[g[0]] if len(g) == 1 else complex_from(stored[g[0]], stored[g[1]]) for g in groups]
        return chosen[0] if len(chosen) == 1 else np.stack(chosen, axis=1)

    stated, guessed = [table.sample_rate], []
    for column in clocks:
        unit = _TIME_UNIT.search((table.units or names)[column].casefold())
        if rate := _rate_of_clock(numeric[column] * (_SECONDS[unit[1]] if unit else 1.0)):
            if unit:
                stated.append(rate)
            elif rate >= _MIN_UNSTATED_RATE:
                guessed.append(rate)
    rate = next((rate for rate in (*stated, sample_rate, *guessed) if rate is not None), None)
    return Signal(name, table.rows, fetch, rate, table.breaks)


def quadrature_partners(names: tuple[str, ...]) -> dict[int, int]:
    """Map each I column to its Q column: the one whose name differs only as in tx_i, tx_q or Real (V), Imag (V)."""
    plain = [re.sub(r"[\W_]", "", name.casefold()) for name in names]
    partners: dict[int, int] = {}
    for column, name in enumerate(plain):
        for in_phase, quadrature in _IQ_WORDS:
            for match in re.finditer(in_phase, name):
                wanted = name[: match.start()] + quadrature + name[match.end() :]
                free = [other for other, text in enumerate(plain) if text == wanted and other not in partners.values()]
                if free:
                    partners.setdefault(column, free[0])
    return partners


def _parse(option: str, names: tuple[str, ...], file_name: str) -> list[list[int]]:
    """Turn "0+1,snr" into [[0, 1], [2]]."""
    folded = [name.casefold() for name in names]

    def number(word: str) -> int:
        word = word.strip()
        if word.isdecimal() and int(word) < len(names):
            return int(word)
        if word and folded.count(word.casefold()) == 1:
            return folded.index(word.casefold())
        listing = ", ".join(f"{column} {name}".strip() for column, name in enumerate(names))
        raise ValueError(f"{file_name} has no single column '{word}'. It has: {listing}. Choose with `columns`.")

    return [
        [number(word) for word in ([item] if item.strip().casefold() in folded else item.split("+", 1))]
        for item in option.split(",")
    ]


def _is_clock(values: np.ndarray, name: str, judge_by_values: bool) -> bool:
    """Whether a column is a time or an index. Times that were printed with few digits repeat, but never go back."""
    name = name.casefold()
    if _TIME_NAME.search(name):
        return True
    steps = np.diff(values.astype(float))
    if _COUNTER_NAME.match(name):
        return bool(np.mean(steps >= 0) > 0.99) if steps.size else True
    ticks = np.count_nonzero(steps)
    return judge_by_values and bool(np.all(steps >= 0) and ticks >= min(max(steps.size, 3), 100))


def _rate_of_clock(seconds: np.ndarray) -> float | None:
    """The sample rate, if the times step evenly but for their rounding. One lost row puts some half a step out."""
    if len(seconds) < 100 or not np.isfinite(seconds).all():
        return None
    rows, times = np.arange(len(seconds)), seconds.astype(float) - float(seconds[0])
    step, start = np.polyfit(rows, times, 1)
    return float(f"{1 / step:.7g}") if np.abs(times - start - step * rows).max() < step / 3 else None
