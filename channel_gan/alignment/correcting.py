"""Carry out a plan: cut the stretches, take the carrier offset out of RX and put it on TX's clock."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from channel_gan.alignment.carrier import Carrier, measure_carrier
from channel_gan.alignment.columns import as_columns, power, rotated, standardised
from channel_gan.alignment.distortion import distorted_like
from channel_gan.alignment.locating import Anchor
from channel_gan.alignment.planning import Plan, Stretch
from channel_gan.alignment.resampling import read_evenly
from channel_gan.capture import Signal

_ROWS_FOR_RECEIVER = 1 << 18


@dataclass(frozen=True, eq=False)
class Corrected:
    """The pair's stretches, and what was done to RX's carrier."""

    x: list[np.ndarray]
    y: list[np.ndarray]
    cfo: float = 0.0
    removed_image: bool = False
    matched_phases: bool = False


def correct(tx: Signal, rx: Signal, plan: Plan, anchor: Anchor | None, rate_ratio: float) -> Corrected:
    """Capture the plan's rows. `rx` is at its own sample rate, `rate_ratio` times TX's."""
    sent = [_looped(tx, stretch.rows) for stretch in plan.stretches]

    def received(stretch: Stretch, prepare: Callable[[np.ndarray, int], np.ndarray]) -> np.ndarray:
        return read_evenly(rx, stretch.rx_start * rate_ratio, plan.rx_step * rate_ratio, len(stretch.rows), prepare)

    def derotation(frequency: float) -> Callable[[np.ndarray, int], np.ndarray]:
        return lambda values, row: rotated(values, -frequency / rate_ratio, row - plan.delay * rate_ratio)

    if anchor is None or not anchor.has_phase or not np.iscomplexobj(rx[:1]):
        return Corrected(sent, [received(stretch, derotation(0)) for stretch in plan.stretches])

    def reference(x: np.ndarray) -> np.ndarray:
        column = as_columns(x)[:, anchor.tx_column]
        return standardised(column.conj() if plan.inverted else column)

    longest = max(range(len(sent)), key=lambda index: len(sent[index]))
    # The rough frequency is taken out only so that interpolation is exact, and is put back to be judged.
    rough = as_columns(received(plan.stretches[longest], derotation(plan.frequency)))
    start = plan.stretches[longest].rx_start - plan.delay
    rough = rotated(rough, plan.frequency * plan.rx_step, start / plan.rx_step)
    carrier = measure_carrier(reference(sent[longest]), standardised(rough[:, anchor.rx_column]))
    result = Corrected(sent, [])
    prepare = derotation(0)
    if carrier.is_offset:
        frequency = _refined(reference(sent[longest]), standardised(rough[:, anchor.rx_column]), carrier)
        cfo = frequency / plan.rx_step
        offset, image = _receiver_faults(reference(sent[longest]), rough, frequency)
        result = replace(result, cfo=cfo, removed_image=bool(image.any()))

        def prepare(values: np.ndarray, row: int) -> np.ndarray:
            centred = as_columns(values) - offset
            steady = derotation(cfo)(centred - image * centred.conj(), row)
            return (steady + offset).astype(values.dtype).reshape(values.shape)

    answers = [received(stretch, prepare) for stretch in plan.stretches]
    if len(answers) == 1 or not carrier.is_stable:
        return replace(result, y=answers)
    turns = [_phase(reference(x), as_columns(y)[:, anchor.rx_column]) for x, y in zip(sent, answers, strict=True)]
    if not any(abs(np.angle(turn / turns[0][0])) > 5 * (error + turns[0][1]) for turn, error in turns):
        return replace(result, y=answers)
    centre = offset.reshape(answers[0].shape[1:]) if carrier.is_offset else 0
    turned = [
        ((y - centre) * turns[0][0] / turn + centre).astype(y.dtype)
        for y, (turn, _) in zip(answers, turns, strict=True)
    ]
    return replace(result, y=turned, matched_phases=True)


def _looped(tx: Signal, rows: range) -> np.ndarray:
    """TX's `rows`, where row len(tx) is row 0 again."""
    start = rows.start % len(tx)
    head = tx[start : start + len(rows)]
    if len(head) == len(rows):
        return head
    repeats = tx[: len(rows) - len(head)]
    return np.concatenate([head, repeats[np.arange(len(rows) - len(head)) % len(repeats)]])


def _refined(x: np.ndarray, y: np.ndarray, carrier: Carrier) -> float:
    """The offset measured again against a distorted x. AM/PM follows the local power, and so tilts the phase."""
    modelled = distorted_like(x, rotated(y, -carrier.frequency)) if carrier.is_stable else x
    return carrier.frequency if modelled is x else measure_carrier(modelled, y).frequency


def _receiver_faults(x: np.ndarray, y: np.ndarray, frequency: float) -> tuple[np.ndarray, np.ndarray]:
    """The DC offset and I/Q image of each column of y that the receiver added after the carrier had turned.

    Derotation would set both spinning, and no model could follow them.
    """
    x, y = x[:_ROWS_FOR_RECEIVER].astype(complex), y[:_ROWS_FOR_RECEIVER].astype(complex)
    if abs(frequency) * len(x) < 0.5:  # too slow a turn to tell them from the transmitter's own
        return np.zeros(y.shape[1]), np.zeros(y.shape[1])
    turning = rotated(np.stack([x, np.ones_like(x)], axis=1), frequency)
    basis = np.column_stack([np.ones_like(x), turning, turning[:, 0].conj()])
    weights = np.linalg.lstsq(basis.conj().T @ basis, basis.conj().T @ y, rcond=1e-9)[0]
    chance = power(y - basis @ weights).mean(axis=0) / len(x)
    has_image = (power(weights[3]) > 150 * chance) & (power(weights[3]) < 0.25 * power(weights[1]))
    return weights[0], np.where(has_image, weights[3] / np.where(has_image, weights[1].conj(), 1), 0)


def _phase(x: np.ndarray, y: np.ndarray) -> tuple[complex, float]:
    """The gain's direction, as a unit phasor, and its standard error in radians."""
    y = standardised(y)
    coherence = complex(np.vdot(x, y)) / len(x) + 1e-12
    return coherence / abs(coherence), float(np.sqrt(max(1 / abs(coherence) ** 2 - 1, 1e-4) / len(x)))
