"""From two recordings to one aligned pair."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from channel_gan.alignment import checks, correcting
from channel_gan.alignment.locating import PROBE_ROWS, Anchor, locate
from channel_gan.alignment.notes import describe
from channel_gan.alignment.planning import Plan, Stretch, plain_plan, plan_timing
from channel_gan.alignment.resampling import at_step
from channel_gan.capture import Signal
from channel_gan.capture.signal import complex_from
from channel_gan.dataset.alignment import Alignment
from channel_gan.dataset.capture import Capture

_MIN_ROWS = 64
_ROWS_MEASURED = 4096  # for the carrier, however few are returned
_MAX_RATE_RATIO = 1000
_SAME_RATE = 1e-9  # rates that differ by less were only rounded differently


def align(
    tx: Signal | np.ndarray, rx: Signal | np.ndarray, *, correct: bool = True, max_rows: int = 2_000_000
) -> Capture:
    """Pair each row of TX with the row of RX that answers it.

    Delay, carrier offset, clock drift and a difference in stated sample rates are removed where they are found, and
    stretches that do not match are dropped. Gain, phase, fractional delay, multipath, fading and phase noise stay.
    Each packet may have its own delay and carrier phase. Breaks that either signal states become breaks of the pair.

    Args:
        tx: What was sent, (n,) or (n, d), real or complex.
        rx: What was received, of any length and width.
        correct: False takes the rows as they are, and accepts a pair that seems unrelated or swapped.
        max_rows: The most rows to return. Longer captures are used from their start.

    Raises:
        ValueError: The signals hold NaN, are too short, constant, unrelated or swapped, or differ in length
            when `correct` is False.
    """
    if max_rows < 1:
        raise ValueError(f"max_rows must be positive, not {max_rows}.")
    tx, rx = (
        checks.finite(signal if isinstance(signal, Signal) else Signal.from_array(signal, name))
        for signal, name in ((tx, "TX"), (rx, "RX"))
    )
    if not correct:
        if len(tx) != len(rx):
            raise ValueError(
                f"{tx.name} has {len(tx):,} rows and {rx.name} has {len(rx):,}. "
                "Cut them to the same length, or leave out `correct=False`."
            )
        return _pair(tx, rx, plain_plan(tx, rx), None, 1.0, max_rows)
    _check_usable(tx, rx)

    # Arrays often keep I and Q as two real columns. They are aligned as complex, and returned as they came.
    layouts = tx[:1], rx[:1]
    if all(np.iscomplexobj(row) or row.shape[1:] == (2,) for row in layouts):
        tx, rx = _as_complex(tx), _as_complex(rx)
    plan, anchor, rate_ratio = _plan(tx, rx, max_rows)
    pair = _pair(tx, rx, plan, anchor, rate_ratio, max_rows)
    x, y = (
        values if np.iscomplexobj(values) == np.iscomplexobj(row) else np.column_stack([values.real, values.imag])
        for values, row in zip((pair.x, pair.y), layouts, strict=True)
    )
    return replace(pair, x=x, y=y)


def _check_usable(tx: Signal, rx: Signal) -> None:
    if tx.name == rx.name and len(tx) == len(rx) and np.array_equal(tx[:PROBE_ROWS], rx[:PROBE_ROWS]):
        raise ValueError(
            f"TX and RX are both {tx.name}. If that file holds both signals, "
            "tell them apart with `columns`, or with `key`."
        )
    for signal in (tx, rx):
        if len(signal) < _MIN_ROWS:
            raise ValueError(f"{signal.name} has too few rows: {len(signal)}. Record thousands, or more.")
        pieces = (signal[start : start + PROBE_ROWS] for start in range(0, len(signal), PROBE_ROWS))
        if all((piece == signal[:1]).all() for piece in pieces):
            raise ValueError(f"{signal.name} is constant, so it holds no signal. Check the recording and its columns.")


def _as_complex(signal: Signal) -> Signal:
    if np.iscomplexobj(signal[:1]):
        return signal
    return replace(signal, fetch=lambda start, stop: complex_from(*signal[start:stop].T))


def _plan(tx: Signal, rx: Signal, max_rows: int) -> tuple[Plan, Anchor | None, float]:
    """The plan, its anchor and the ratio of RX's rate to TX's. A stated ratio that gives no match is set aside."""
    stated = rx.sample_rate / tx.sample_rate if tx.sample_rate and rx.sample_rate else 1.0
    is_usable = abs(stated - 1) > _SAME_RATE and 1 / _MAX_RATE_RATIO <= stated <= _MAX_RATE_RATIO
    for ratio in (stated, 1.0) if is_usable else (1.0,):
        on_tx_clock = rx if ratio == 1 else at_step(rx, ratio)
        anchor = locate(tx, on_tx_clock)
        plan = None if anchor is None else plan_timing(tx, on_tx_clock, anchor, max_rows, whole_rows=ratio == 1)
        if plan is not None:
            break
    else:
        if len(tx) != len(rx) or not checks.rows_are_dependent(tx[:PROBE_ROWS], rx[:PROBE_ROWS]):
            raise ValueError(
                f"{rx.name} seems unrelated to {tx.name}: neither its waveform nor its envelope matches at any delay. "
                "Check that the files belong together, and their `dtype`, `columns` and `sample_rate`. "
                "If their rows do correspond one to one, pass `correct=False`."
            )
        plan, anchor = plain_plan(tx, rx), None

    first = plan.stretches[0]
    rows = min(len(first.rows), PROBE_ROWS)
    start = first.rows.start % len(tx) if len(tx) > PROBE_ROWS else 0
    if checks.looks_swapped(tx[start : start + PROBE_ROWS], _raw_rows(rx, first.rx_start, rows, ratio)):
        raise ValueError(
            f"TX and RX look swapped: {rx.name}, given as RX, holds clean symbols and {tx.name} does not. "
            "Give what was sent first. If the receiver really outputs decisions, pass `correct=False`."
        )
    return plan, anchor, ratio


def _raw_rows(rx: Signal, start: float, rows: int, rate_ratio: float) -> np.ndarray:
    """RX as recorded, during `rows` rows from `start`, both counted at TX's rate."""
    first = int(start * rate_ratio)
    return rx[first : first + max(1, min(rows, int(rows * rate_ratio)))]


def _pair(tx: Signal, rx: Signal, plan: Plan, anchor: Anchor | None, rate_ratio: float, max_rows: int) -> Capture:
    stretches: list[Stretch] = []
    room = max(max_rows, _ROWS_MEASURED)
    for stretch in plan.stretches:
        if room >= (_MIN_ROWS if stretches else 1):
            stretches.append(replace(stretch, rows=stretch.rows[:room]))
            room -= len(stretches[-1].rows)
    parts = tuple(part for stretch in stretches for part in _cut_at_breaks(stretch, tx, rx, plan.rx_step, rate_ratio))
    corrected = correcting.correct(tx, rx, replace(plan, stretches=parts), anchor, rate_ratio)
    raw = np.concatenate([_raw_rows(rx, stretch.rx_start, len(stretch.rows), rate_ratio) for stretch in stretches])
    alignment = Alignment(
        rows_used=min(len(corrected.x), max_rows),
        rows_available=sum(len(stretch.rows) for stretch in plan.stretches) + plan.dropped + plan.rows_beyond,
        delay=float(plan.delay),
        cfo=float(corrected.cfo),
        drift_ppm=1e6 * (plan.rx_step - 1),
        inverted=plan.inverted,
        resampled=rate_ratio != 1,
        dropped=plan.dropped,
        clipped=checks.clipped_share(raw),
        ambiguous=bool(anchor and anchor.match.ambiguous and (plan.delay or corrected.cfo)),
        gain_steps=corrected.gain_steps,
    )
    notes = tuple(describe(alignment, replace(plan, stretches=tuple(stretches)), corrected, tx, rx))
    sample_rate = tx.sample_rate or rx.sample_rate
    pair = Capture(corrected.x, corrected.y, sample_rate, corrected.breaks, alignment=replace(alignment, notes=notes))
    return pair.cut(0, max_rows)


def _cut_at_breaks(stretch: Stretch, tx: Signal, rx: Signal, rx_step: float, rate_ratio: float) -> list[Stretch]:
    """The stretch in parts, wherever either file says that its recording restarts."""
    rows = stretch.rows
    loops = np.arange(rows.start // len(tx) * len(tx), rows.stop, len(tx))
    in_tx = np.add.outer(loops, np.array(tx.breaks, int)).ravel() - rows.start
    in_rx = np.ceil((np.array(rx.breaks) / rate_ratio - stretch.rx_start) / rx_step).astype(int)
    cuts = np.unique(np.clip(np.r_[0, in_tx, in_rx, len(rows)], 0, len(rows))).tolist()
    return [Stretch(rows[start:stop], stretch.rx_start + start * rx_step) for start, stop in pairwise(cuts)]
