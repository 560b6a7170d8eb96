"""The gain through each packet: their shared carrier offset, their own phases, and steps in the receiver's gain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import signal, stats

from channel_gan.alignment.carrier import STEADY_RIPPLE, Carrier, measure_carrier, strongest_tone
from channel_gan.alignment.columns import squared
from channel_gan.alignment.timing import SIGNIFICANT
from channel_gan.alignment.trend import FALSE_ALARM, FEWEST_POINTS, steady_slope
from channel_gan.dsp.signals import TINY

_MAX_GAIN_STEPS = 4  # a gain that steps more often is the channel's
_SMALLEST_STEP = np.log(10) / 20  # 1 dB
_CLEAR_STEP = 8  # times the gain's scatter between steps; a ramp cut into steps gives 3.5
_FEWEST_CELLS = 4  # on either side of a step
_HOP_CELLS = 4  # hops are sought in this many cells for each usual one, since packets may be short
_STEADY_PHASE = 0.3  # radians RMS
_NEGLIGIBLE_RADIANS = 1e-3
_LEVELS = 16  # of amplitude, at which compression is measured


@dataclass(frozen=True, eq=False)
class Packets:
    """One column of a pair in which `x` has been through the link's filter, so that y is x times a gain.

    Attributes:
        times: When each row was received, in rows of RX.
        edges: The first row of each packet, then n.
        cell: Rows of signal over which a gain is measured.
    """

    x: np.ndarray
    y: np.ndarray
    times: np.ndarray
    edges: np.ndarray
    cell: int

    def scaled(self, factor: np.ndarray) -> Packets:
        return replace(self, y=self.y * factor)

    def cut(self, rows: Sequence[int] | np.ndarray) -> Packets:
        """With more packets, from these rows on. One with too little signal to show a gain joins the one before."""
        edges = np.union1d(self.edges, rows).astype(int)
        energy = np.add.reduceat(squared(self.x), edges[:-1], dtype=float)
        is_shown = energy > squared(self.x).mean() * self.cell / _HOP_CELLS
        return replace(self, edges=np.r_[0, edges[:-1][is_shown][1:], edges[-1]])

    def sums(self, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gain, the energy of x and the time at its centre, from each of `starts` to the next."""
        weight = squared(self.x)
        energy = np.add.reduceat(weight, starts, dtype=float) + TINY
        gains = np.add.reduceat(self.y * self.x.conj(), starts, dtype=complex) / energy + TINY
        return gains, energy, np.add.reduceat(weight * self.times, starts) / energy

    def explained(self, frequency: float) -> float:
        """The energy of y that this offset explains, when each packet has a gain of its own."""
        gains, energy, _ = self.scaled(phasor(-frequency, self.times)).sums(self.edges[:-1])
        return float(squared(gains) @ energy)

    def compressed(self, frequency: float) -> Packets:
        """With x compressed as y is. An amplifier's phase follows the local power, and would tilt the carrier's."""
        steady = self.scaled(phasor(-frequency, self.times))
        x = self.x * np.repeat(steady.sums(self.edges[:-1])[0], np.diff(self.edges))
        size = np.abs(self.x)
        levels = np.minimum(size * _LEVELS / size.max(), _LEVELS - 1).astype(int)
        product, energy = steady.y * x.conj(), np.bincount(levels, squared(x)) + TINY
        gains = (np.bincount(levels, product.real) + 1j * np.bincount(levels, product.imag)) / energy
        return replace(self, x=(self.x * gains[levels]).astype(self.y.dtype))

    def cells(self, each: int | None = None) -> np.ndarray:
        """The first rows of cells of equal energy within each packet: `each` of them, or else two or more."""
        weight = squared(self.x).astype(float)
        so_far, usual = np.cumsum(weight), weight.mean() / np.mean(weight > weight.mean() / 2) / 2
        starts = []
        for start, stop in pairwise(self.edges):
            count = each or max(2, int(min(stop - start, (so_far[stop - 1] - so_far[start]) / usual) / self.cell))
            inner = np.searchsorted(so_far, np.linspace(so_far[start], so_far[stop - 1], count + 1)[1:-1])
            starts += [start, *np.clip(inner, start, stop - 1)]
        return np.array(starts)


def shared_carrier(packets: Packets, step: float) -> Carrier:
    """The carrier offset in cycles a row of RX, of which there are `step` for each row of the pair."""
    lengths = np.diff(packets.edges)
    rows = slice(*packets.edges[np.argmax(lengths) :][:2])

    def measured(rows: slice) -> Carrier:
        carrier = measure_carrier(packets.x[rows], packets.y[rows])
        return replace(carrier, frequency=carrier.frequency / step)

    carrier = measured(rows)
    if len(lengths) < FEWEST_POINTS or 2 * lengths.max() > lengths.sum():
        whole = measured(slice(None)) if len(lengths) > 1 and np.diff(packets.times).max() < 2 else carrier
        return max(whole, carrier, key=lambda found: packets.explained(found.frequency))
    # The turn from the first half of a packet to the second does not depend on the packet's own phase.
    # Pulses within a packet alias that turn, so it is measured from the likeliest start.
    start = max(carrier.frequency, 0, strongest_tone(packets.y * packets.x.conj())[0] / step, key=packets.explained)
    gains, energy, times = packets.scaled(phasor(-start, packets.times)).sums(packets.cells(2))
    spans = times[1::2] - times[::2] + TINY
    turns = start + np.angle(gains[1::2] / gains[::2]) / (2 * np.pi * spans)
    weights = np.abs(gains[1::2] * gains[::2]) * energy[::2] * spans**2
    # A packet may hide a hop too small to have been found.
    weights *= (off := np.abs(turns - np.median(turns)) * np.sqrt(weights)) <= SIGNIFICANT * _scatter(off)
    frequency = float(np.average(turns, weights=weights))
    scatter = np.sqrt(np.average((turns - frequency) ** 2, weights=weights))
    freedom = max(weights.sum() ** 2 / (weights @ weights) - 1, 1)
    uncertainty = stats.t.isf(FALSE_ALARM, freedom) * scatter / np.sqrt(freedom)
    is_steady = np.abs(gains).std() < STEADY_RIPPLE * np.abs(gains).mean()
    noise = 2 * np.pi * scatter * np.median(spans)  # radians, from one half to the other
    if not is_steady and noise > _STEADY_PHASE:  # it fades within a packet
        return measured(slice(None))
    # Under fading the scatter is Doppler, which an offset has to clear.
    is_offset = abs(frequency) > max(uncertainty, 0 if is_steady else scatter, _NEGLIGIBLE_RADIANS / times.max())

    # If the oscillators ran on through the pauses, the phases of whole packets give the offset far more closely.
    gains, _, times = packets.scaled(phasor(-frequency, packets.times)).sums(packets.edges[:-1])
    phases = np.unwrap(np.angle(gains))
    slope = steady_slope(times, phases)[0]
    if abs(slope) < 2 * np.pi * uncertainty and np.std(phases - slope * times) < noise:
        slope, is_trend = steady_slope(times, phases + 2 * np.pi * frequency * times)
        frequency = slope / (2 * np.pi)
        is_offset |= bool(is_steady and is_trend and abs(slope) * np.ptp(times) > _NEGLIGIBLE_RADIANS)
    return Carrier(frequency, bool(is_offset or (is_steady and carrier.is_offset and start != 0)), carrier.is_stable)


def phasor(frequency: float, times: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.pi * (frequency * times % 1).astype(np.float32))


def gain_steps(packets: Packets) -> dict[int, float]:
    """The rows at which an otherwise steady gain steps, and the ratio by which it does."""
    starts = packets.cells()
    gains = packets.sums(starts)[0]
    levels, cuts, steps = np.log(np.abs(gains)), [0, len(gains)], {}
    for _ in range(_MAX_GAIN_STEPS):
        splits = [_best_split(levels, *span) for span in pairwise(cuts) if span[1] - span[0] >= 2 * _FEWEST_CELLS]
        if not splits:
            break
        cuts = sorted([*cuts, max(splits)[1]])
        means = np.array([np.median(levels[start:stop]) for start, stop in pairwise(cuts)])
        scatter = np.std(levels - np.repeat(means, np.diff(cuts)))
        if np.abs(np.diff(means)).min() > max(_SMALLEST_STEP, _CLEAR_STEP * scatter):
            steps = dict(zip(cuts[1:-1], np.diff(means), strict=True))
    found = {}
    for cut, step in steps.items():
        before, after = (squared(packets.x[starts[cut + side] : starts[cut + side + _FEWEST_CELLS - 1]])
                         for side in (-_FEWEST_CELLS, 0))  # fmt: skip
        # Where TX's own level steps further, this is an amplifier's compression.
        if abs(np.log(before @ before / before.sum() * after.sum() / (after @ after))) / 2 < abs(step):
            rows = slice(starts[cut - 1], starts[cut + 1])
            found[_row_of_change(packets, rows, gains[cut - 2], gains[cut + 1])] = float(np.exp(step))
    return found


def phase_hops(packets: Packets) -> list[int]:
    """The rows at which a steady gain jumps in phase, as between packets that follow each other without a pause."""
    packets = replace(packets, cell=packets.cell // _HOP_CELLS)
    starts = packets.cells()
    gains, _, times = packets.sums(starts)
    sizes = np.abs(gains)
    if len(gains) < 2 * _FEWEST_CELLS or _scatter(np.log(sizes / np.median(sizes))) > 2 * STEADY_RIPPLE:
        return []
    # A hop within a cell is shared between its two edges, so it is measured across the cell. The offset goes first.
    frequency = np.median(np.angle(gains[1:] / gains[:-1]) / (np.diff(times) + TINY)) / (2 * np.pi)
    gains *= phasor(-frequency, times)
    steps, across = np.log(gains[1:] / gains[:-1]), np.log(gains[2:] / gains[:-2])
    limit = SIGNIFICANT * max(_scatter(steps.imag), _scatter(steps.real), _NEGLIGIBLE_RADIANS)
    peaks = signal.find_peaks(np.abs(across.imag) - 2 * np.abs(across.real), height=limit, distance=_FEWEST_CELLS - 1)[
        0
    ]
    packets, hops = packets.scaled(phasor(-frequency, packets.times)), []
    for cell in peaks[np.abs(across.real[peaks]) < limit / 2]:
        if not np.isin(starts[cell + 1 : cell + 3], packets.edges).any():
            hops.append(
                _row_of_change(
                    packets, slice(starts[cell], [*starts[cell + 3 :][:1], len(packets.x)][0]), *gains[[cell, cell + 2]]
                )
            )
    return [row for row in hops if np.abs(packets.edges - row).min() > packets.cell]


def _scatter(values: np.ndarray) -> float:
    """The RMS of Gaussian values about zero, whatever a few outliers do."""
    return float(np.median(np.abs(values)) / stats.norm.isf(1 / 4))


def _row_of_change(packets: Packets, rows: slice, before: complex, after: complex) -> int:
    early, late = (squared(packets.y[rows] - gain * packets.x[rows]) for gain in (before, after))
    error = np.r_[0, np.cumsum(early - late)]
    # Where the edge of a packet serves about as well, as anywhere in a pause does, that is the row.
    edges = packets.edges[(packets.edges > rows.start) & (packets.edges < rows.stop)] - rows.start
    error[edges] -= np.ptp(error) / packets.cell * SIGNIFICANT
    return int(rows.start + np.argmin(error))


def _best_split(levels: np.ndarray, start: int, stop: int) -> tuple[float, int]:
    """The most squared error that one step within these levels saves, and where it lies."""
    counts = np.arange(_FEWEST_CELLS, stop - start - _FEWEST_CELLS + 1)
    sums = np.cumsum(levels[start:stop] - levels[start:stop].mean())[counts - 1]
    saved = sums**2 * (stop - start) / (counts * (stop - start - counts))
    return float(saved.max()), start + int(counts[np.argmax(saved)])


def own_phases(packets: Packets, breaks: np.ndarray) -> dict[int, float]:
    """The rows from which the carrier has a phase of its own, and that phase against the first packet's.

    Fading moves the gain's size as much as its phase, and phase noise moves it within packets as well as between.
    """
    starts = packets.cells()
    gains, _, times = packets.sums(starts)
    changes, spans = np.log(gains[1:] / gains[:-1]), np.diff(times)
    # In a deep fade any small move of the gain is a large one of its phase, so it counts for less.
    turns, changes = changes.imag, changes * np.sqrt(np.abs(gains[1:] * gains[:-1]) / np.mean(squared(gains)))
    is_between = np.isin(starts[1:], packets.edges)
    if is_between.all() or not is_between.any():
        return {}
    rows, between = starts[1:][is_between], changes[is_between]
    within = _scatter(changes[~is_between].imag) ** 2 + _NEGLIGIBLE_RADIANS**2
    # Noise moves the size and the phase alike. What the phase moves beyond that is wander, which grows with time.
    noise = _scatter(changes[~is_between].real) ** 2 * (1 + SIGNIFICANT / np.sqrt(np.sum(~is_between)))
    wander = max(within - noise, 0) / np.median(spans[~is_between])
    expected = within + wander * spans[is_between] + _scatter(between.real) ** 2
    jumps = np.abs(between.imag) > SIGNIFICANT * np.sqrt(expected)
    # Random phases also fall close together, so where most packets have their own, all do.
    is_own = jumps | np.isin(rows, breaks) | (np.median(np.abs(between.imag) / np.sqrt(expected)) > SIGNIFICANT / 2)
    firsts = np.r_[0, rows[is_own]]
    means = packets.sums(firsts)[0]
    owner = np.searchsorted(firsts, starts, "right") - 1
    if np.std(np.angle(gains / means[owner])) < _STEADY_PHASE and np.std(np.log(np.abs(means))) < STEADY_RIPPLE:
        phases = np.angle(means[1:] / means[0])
        errors = np.sqrt(within * (1 / np.bincount(owner)[1:] + 1 / np.sum(owner == 0)))
        is_needed = (np.abs(phases) > SIGNIFICANT * errors + _NEGLIGIBLE_RADIANS).any()
        return dict(zip(firsts[1:].tolist(), phases.tolist(), strict=True)) if is_needed else {}
    # The gain moves, so each packet goes on from where the last one ended.
    jumps = is_own if 2 * jumps.sum() > len(jumps) else jumps & np.isin(rows, breaks)
    return dict(zip(rows[jumps].tolist(), np.cumsum(turns[is_between][jumps]).tolist(), strict=True))
