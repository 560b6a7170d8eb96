"""Carry out a plan: cut the stretches, put RX on TX's clock, and take out its carrier offset, phases and gain steps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from channel_gan.alignment.columns import as_table, rotated, squared
from channel_gan.alignment.link import Link, cut_at_pauses, silences
from channel_gan.alignment.locating import Anchor
from channel_gan.alignment.packets import Packets, gain_steps, own_phases, phase_hops, phasor, shared_carrier
from channel_gan.alignment.planning import Plan
from channel_gan.alignment.resampling import read_evenly
from channel_gan.alignment.weighting import weighted
from channel_gan.capture import Signal
from channel_gan.dsp.least_squares import least_squares
from channel_gan.dsp.signals import TINY, power

_ROWS_FOR_FILTER, _ROWS_FOR_RECEIVER = 1 << 13, 1 << 17
_CLEAR_OFFSET, _CLEAR_IMAGE = 25, 150  # times the power that chance gives each; fading raises that of the image
_STRONGEST_IMAGE = 0.25  # of the signal's power


@dataclass(frozen=True, eq=False)
class Corrected:
    """The pair, and what was done to RX's carrier and gain. `gain_steps` is as in `Alignment`."""

    x: np.ndarray
    y: np.ndarray
    breaks: list[int]
    cfo: float = 0.0
    removed_image: bool = False
    matched_phases: int = 0
    gain_steps: tuple[tuple[int, float], ...] = ()


def correct(tx: Signal, rx: Signal, plan: Plan, anchor: Anchor | None, rate_ratio: float) -> Corrected:
    """Pair the plan's rows. `rx` is at its own sample rate, `rate_ratio` times TX's."""
    x = np.concatenate([_looped(tx, stretch.rows) for stretch in plan.stretches])
    edges = np.cumsum([0, *(len(stretch.rows) for stretch in plan.stretches)])

    def received(frequency: float, clean: Callable[[np.ndarray], np.ndarray] = lambda values: values) -> np.ndarray:
        def prepare(values: np.ndarray, row: int) -> np.ndarray:
            return rotated(clean(values), -frequency / rate_ratio, row - plan.delay * rate_ratio)

        step = plan.rx_step * rate_ratio
        parts = [read_evenly(rx, part.rx_start * rate_ratio, step, len(part.rows), prepare) for part in plan.stretches]
        return np.concatenate(parts)

    if anchor is None or not anchor.match.has_phase:
        return Corrected(x, received(0), edges[1:-1].tolist())
    # The rough offset is taken out so that interpolation is exact, and is put back to be judged.
    times = np.concatenate([part.rx_start + plan.rx_step * np.arange(len(part.rows)) for part in plan.stretches])
    times -= plan.delay
    first = int(plan.stretches[0].rx_start * rate_ratio)
    mean = rx[first : first + _ROWS_FOR_RECEIVER].mean(axis=0)
    rough = as_table(received(plan.frequency, lambda values: values - mean))
    sent = as_table(x.conj() if plan.inverted else x)[:, anchor.tx_column]
    packets, filtered = _packets(sent, rough[:, anchor.rx_column], times, edges, plan.link)
    cfo, is_complex = 0.0, np.iscomplexobj(rough)
    if is_complex:
        hops = phase_hops(packets) if plan.link else []
        packets = packets.scaled(phasor(plan.frequency, times)).cut(hops)
        carrier = shared_carrier(packets, plan.rx_step)
        if carrier.is_offset and carrier.is_stable:
            carrier = replace(shared_carrier(packets.compressed(carrier.frequency), plan.rx_step), is_offset=True)
        cfo = carrier.frequency if carrier.is_offset else 0.0
        packets = packets.scaled(phasor(-cfo, times))

    steps = gain_steps(packets) if plan.link else {}
    factor = 1 / _held(dict(zip(steps, np.cumprod(list(steps.values())), strict=True)), len(x), 1)
    breaks = np.array([*edges[1:-1], *steps], int)
    packets = packets.scaled(factor).cut(breaks)
    phases = own_phases(packets, breaks) if plan.link and is_complex else {}
    if not (cfo or steps or phases):
        return Corrected(x, received(0), breaks.tolist())

    if is_complex:
        factor = factor * np.exp(-1j * _held(phases, len(x), 0))
    rows = slice(_ROWS_FOR_RECEIVER)
    recorded = rough[rows] * phasor(plan.frequency, times[rows])[:, None] + mean
    offset, image = _receiver_faults(filtered[rows], recorded, factor[rows] * phasor(-cfo, times[rows]))
    offset, image = (fault.reshape(mean.shape) if is_complex else 0 * mean for fault in (offset, image))
    y = received(cfo, lambda values: (values - offset - image * (values - offset).conj()).astype(values.dtype))
    y = ((y.T * factor).T + offset).astype(y.dtype)
    named = [
        (round((times[row] + plan.delay) * rate_ratio), 20 * float(np.log10(ratio))) for row, ratio in steps.items()
    ]
    return Corrected(x, y, [*breaks, *phases], cfo, bool(image.any()), len(phases) + bool(phases), tuple(named))


def _looped(tx: Signal, rows: range) -> np.ndarray:
    """TX's `rows`, where row len(tx) is row 0 again."""
    start = rows.start % len(tx)
    head = tx[start : start + len(rows)]
    if len(head) == len(rows):
        return head
    repeats = tx[: len(rows) - len(head)]
    return np.concatenate([head, repeats[np.arange(len(rows) - len(head)) % len(repeats)]])


def _packets(
    x: np.ndarray, y: np.ndarray, times: np.ndarray, edges: np.ndarray, link: Link | None
) -> tuple[Packets, np.ndarray]:
    """The weighted pair in packets, and x as it was sent, both through the link's filter."""
    if link is None:
        return Packets(*weighted(x, y), times, edges, 0), x
    is_silent = silences(x)
    spans = [
        packet
        for start, stop in pairwise(edges)
        for packet in cut_at_pauses(range(start, stop), is_silent[start:stop], 2 * link.window)
    ]
    edges = np.array([*(span.start for span in spans), len(x)])
    # A carrier is as constant as the packet's phase, so it goes packet by packet.
    lengths = np.diff(edges)
    sent, received = weighted(
        *(v - np.repeat(np.add.reduceat(v, edges[:-1]) / lengths, lengths).astype(v.dtype) for v in (x, y))
    )
    link, longest = replace(link, x=sent, y=received, is_cyclic=False), max(spans, key=len)
    taps = link.fit_filter(longest[int(np.argmin(is_silent[longest])) :][: max(_ROWS_FOR_FILTER, link.window)], 0)
    filtered = replace(link, x=x).sent(0, min(len(x), _ROWS_FOR_RECEIVER), taps)
    return Packets(link.sent(0, len(x), taps), received, times, edges, 2 * link.window).cut([]), filtered


def _held(values: dict[int, float], rows: int, first: float) -> np.ndarray:
    """Each value from its row on, and `first` before them."""
    return np.repeat(np.array([first, *values.values()], np.float32), np.diff([0, *values, rows]))


def _receiver_faults(x: np.ndarray, y: np.ndarray, correction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The DC offset and I/Q image that the receiver added to each column of y, after the carrier had turned.

    Multiplying y by `correction` would set both spinning, and no model could follow them.
    """
    sent = np.column_stack([x / np.sqrt(power(x) + TINY), np.ones(len(x))]).astype(complex)
    sent = np.column_stack([sent, sent[:, 0].conj()]) / correction[:, None]
    faults = np.column_stack([np.ones(len(x)), sent[:, 0].conj()])
    design = np.hstack([faults, sent])
    weights = least_squares(design, y)
    # Where the carrier hardly turns, they cannot be told from the transmitter's own, and need not be.
    distinct = power(faults - sent @ least_squares(sent, faults))[:, None]
    clarity = squared(weights[:2]) * distinct * len(x) / (power(y - design @ weights) + TINY)
    has_image = (clarity[1] > _CLEAR_IMAGE) & (squared(weights[1]) < _STRONGEST_IMAGE * squared(weights[2]))
    return weights[0] * (clarity[0] > _CLEAR_OFFSET), has_image * weights[1] / (weights[2].conj() + TINY)
