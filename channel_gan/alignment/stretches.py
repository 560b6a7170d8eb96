"""Decide which rows along each line match. A fade is the channel's doing, and stays."""

from dataclasses import replace
from math import ceil, floor

import numpy as np
from scipy import ndimage

from channel_gan.alignment.columns import autocorrelation, block_sums, power
from channel_gan.alignment.link import Link
from channel_gan.alignment.timing import Line
from channel_gan.alignment.tracking import MAX_SLIP, Track

_MAX_OUTAGES = 4  # more than this, and outages are a habit of the channel


def matching_stretches(link: Link, lines: list[Line], track: Track) -> tuple[list[Line], range]:
    """The stretches to keep, and the rows of RX that overlap TX from the first of them to the last."""
    stretches: list[Line] = []
    spans = []
    for index, line in enumerate(lines):
        start, stop = 0, len(link.y)
        earliest, latest = start, stop
        # The jump to a neighbouring line may lie in the outermost cell, which then still matches in part.
        if index > 0:
            start = line.rows.start - link.cell if _is_slip(lines[index - 1], line) else lines[index - 1].rows.stop
            earliest = start + link.cell
        if index + 1 < len(lines):
            stop = line.rows.stop + 2 * link.cell if _is_slip(line, lines[index + 1]) else lines[index + 1].rows.start
            latest = stop - 2 * link.cell
        span = _within_repeats(link, line, range(max(start, 0), min(stop, len(link.y))))
        spans.append(span)
        if track.is_selective:  # cells watch one path, which may fade while the others carry the signal
            reach = 4 * track.window
            first = span.start if index == 0 and line.rows.start - span.start < reach else line.rows.start
            last = span.stop if line is lines[-1] and span.stop - line.rows.stop < reach else line.rows.stop
            kept = [range(max(first, span.start), min(last, span.stop))]
        else:
            kept = _without_mismatches(link, line, span)
        for rows in (range(max(rows.start, earliest), min(rows.stop, latest)) for rows in kept):
            rows = rows[max(0, stretches[-1].rows.stop - rows.start) :] if stretches else rows
            if len(rows) >= 2 * link.cell:
                stretches.append(replace(line, rows=rows))
    return stretches, range(spans[0].start, spans[-1].stop)


def _is_slip(line: Line, following: Line) -> bool:
    """After a jump this small an oversampled signal still correlates, so cells cannot say where it happened."""
    return abs(line.offset - following.offset) <= MAX_SLIP


def _cells(link: Link, line: Line, rows: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each cell: whether it matches, whether TX is too quiet to tell, and the size of the gain."""
    x, y = link.sent(line.nearest_tx_rows(rows)), link.y[rows.start : rows.stop]
    blocks = link.cell // link.block
    energy = block_sums(power(x), link.cell)
    matches = block_sums(link.scores(x, y, link.block), blocks) > link.threshold(blocks)
    gain = block_sums(np.abs(block_sums(y * x.conj(), link.block)), blocks) / (energy + 1e-12)
    # One cell in a few hundred matches by chance, so it takes two in a row.
    return ndimage.binary_opening(matches, np.ones(2), border_value=0), energy < 0.05 * link.cell, gain


def _within_repeats(link: Link, line: Line, rows: range) -> range:
    """`rows`, cut to the transmissions of TX in which the line was seen."""
    period = len(link.x)
    first, last = 0, 1
    if link.is_cyclic:
        reach = len(line.rows) // 4 + 64 * link.cell
        near = range(max(rows.start, line.rows.start - reach), min(rows.stop, line.rows.stop + reach))
        matched = np.flatnonzero(ndimage.binary_opening(_cells(link, line, near)[0], np.ones(3)))
        seen = near[matched[0] * link.cell : (matched[-1] + 1) * link.cell] if matched.size else line.rows
        inset = min(2 * link.cell, len(seen) // 3)
        first, last = floor(line.tx_row(seen.start + inset) / period), ceil(line.tx_row(seen.stop - inset) / period)
    return range(max(rows.start, round(line.rx_row(first * period))), min(rows.stop, round(line.rx_row(last * period))))


def _without_mismatches(link: Link, line: Line, rows: range) -> list[range]:
    cell = link.cell
    if len(rows) < 4 * cell:
        return [rows]
    matches, is_quiet, gain = _cells(link, line, rows)
    if not matches.any():
        return []
    runs = [run for (run,) in ndimage.find_objects(ndimage.label(~matches)[0])]
    lengths = [int(np.count_nonzero(~is_quiet[run])) for run in runs]
    inner = [length for run, length in zip(runs, lengths, strict=True) if run.start > 0 and run.stop < len(matches)]
    # What the channel does again and again is no accident of the recording.
    habitual = sorted(inner)[-_MAX_OUTAGES - 1] if len(inner) > _MAX_OUTAGES else 0
    low, typical = np.quantile(gain[matches & ~is_quiet], [0.1, 0.5]) if (matches & ~is_quiet).any() else (0, 0)
    fades = low < 0.55 * typical  # Rayleigh fading gives 0.39

    fade_cells = int(np.argmax(autocorrelation(gain - gain.mean(), len(gain)).real < 0.3))

    kept, start = [], rows.start
    for run, length in zip(runs, lengths, strict=True):
        is_inner = run.start > 0 and run.stop < len(matches)
        suspect = rows[run.start * cell : run.stop * cell if run.stop < len(matches) else None]
        y = link.y[suspect.start : suspect.stop]
        if length < max(4 if is_inner else 1, (8 if is_inner or fades else 3) * habitual):
            continue
        # A fade is quiet and is entered gradually, and noise only hides a match that a longer look finds.
        neighbours = np.r_[gain[max(run.start - 4, 0) : run.start], gain[run.stop : run.stop + 4]]
        if np.median(neighbours) < 0.4 * typical and power(y).mean() < 2 * _power_beside(link, suspect, rows):
            continue
        is_brief = is_inner or length < 6 * fade_cells < len(gain) / 4
        if fades and is_brief and power(y).mean() < typical**2 and y.std() > 1e-6:
            continue
        if habitual and _is_drowned(link, line, suspect, typical):
            continue
        core = suspect[2 * cell * (run.start > 0) : len(suspect) - 2 * cell * (run.stop < len(matches))]
        if _matches_throughout(link, line, core):
            continue
        kept.append(range(start, suspect.start - cell))
        start = suspect.stop + cell
    return [stretch for stretch in (*kept, range(start, rows.stop)) if stretch]


def _power_beside(link: Link, suspect: range, rows: range) -> float:
    before = link.y[max(suspect.start - link.cell, rows.start) : suspect.start]
    return float(power(np.r_[before, link.y[suspect.stop : min(suspect.stop + link.cell, rows.stop)]]).mean())


def _is_drowned(link: Link, line: Line, rows: range, gain: float) -> bool:
    """Whether there is so much noise that TX, at its usual `gain`, might be under it."""
    x, y = link.sent(line.nearest_tx_rows(rows)), link.y[rows.start : rows.stop]
    energy = float(power(x).sum()) + 1e-12
    return bool(abs(np.vdot(x, y)) / energy + 3 * np.sqrt(power(y).mean() * link.redundancy / energy) > 0.7 * gain)


def _matches_throughout(link: Link, line: Line, rows: range) -> bool:
    halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    return all(
        link.evidence(link.sent(line.nearest_tx_rows(half)), link.y[half.start : half.stop]) > 1 for half in halves
    )
