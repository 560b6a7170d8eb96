"""One column of TX and of RX, and how many rows it takes to see whether they match."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from channel_gan.alignment.carrier import measure_carrier, strongest_tone
from channel_gan.alignment.columns import autocorrelation, block_sums, power, rotated

_CELL_FALSE_ALARM = 3e-3


@dataclass(frozen=True, eq=False)
class Link:
    """Standardised columns. `x` is conjugated if the link inverts, and `y` has lost the rough `frequency`.

    Attributes:
        is_cyclic: `x` is all of TX, so RX may hold it again and again.
        redundancy: How many rows make one independent sample. Oversampling raises it.
        block: Rows over which the gain holds still, and are summed coherently.
        cell: Rows, in whole blocks, that it usually takes to show a match. 0 if the link is too weak to follow.
    """

    x: np.ndarray
    y: np.ndarray
    is_cyclic: bool
    inverted: bool
    frequency: float
    redundancy: float
    block: int = 0
    cell: int = 0

    def sent(self, rows: np.ndarray) -> np.ndarray:
        """x at any whole rows. Outside TX it repeats, or else is zero."""
        if self.is_cyclic:
            return self.x[rows % len(self.x)]
        return self.x.take(rows, mode="clip") * ((rows >= 0) & (rows < len(self.x)))

    def scores(self, x: np.ndarray, y: np.ndarray, block: int) -> np.ndarray:
        """Each block's squared correlation, in units of what unrelated signals average."""
        chance = block_sums(power(x), block) * block_sums(power(y), block) * min(self.redundancy, block) / block
        return power(block_sums(y * x.conj(), block)) / (chance + 1e-12)

    def threshold(self, blocks: int, false_alarm: float = _CELL_FALSE_ALARM) -> float:
        """What the summed scores of unrelated blocks exceed with probability `false_alarm`."""
        freedom = 2 if np.iscomplexobj(self.x) and np.iscomplexobj(self.y) else 1
        return float(special.chdtri(freedom * blocks, false_alarm)) / freedom

    def evidence(self, x: np.ndarray, y: np.ndarray) -> float:
        """Above 1 if the rows match as a whole, at whichever block length suits their noise and fading."""
        blocks = [len(x) >> shift for shift in range(0, 24, 2) if len(x) >> shift >= max(16, 8 * self.redundancy)]
        best = 0.0
        for block in blocks:
            scores = self.scores(x, y, block)
            margin = self.threshold(len(scores), 1e-7) - 0.8 * len(scores)
            best = max(best, (float(scores.sum()) - 1.2 * len(scores)) / margin)
        return best


def calibrate(x: np.ndarray, y: np.ndarray, lag: int, rows: range, is_cyclic: bool) -> tuple[Link, range]:
    """Measure the link where it is clearest among `rows` of y, which answer x at `lag`, and return that place too."""
    for parts in (8, 1, 64):
        length = min(max(len(rows) // parts, 2048), len(rows))
        places = [rows[start : start + length] for start in range(0, len(rows) - length + 1, length)]
        pairs = [(x[place.start - lag : place.stop - lag], y[place.start : place.stop]) for place in places]
        tones = np.array([_tones(*pair) for pair in pairs])
        best = int(np.argmax(tones.max(axis=1)))
        inverted = bool(tones[best, 1] > 1.5 * tones[best, 0])
        sent, received = pairs[best]
        sent = sent.conj() if inverted else sent
        frequency = measure_carrier(sent, received).frequency if np.iscomplexobj(y) else 0.0
        received = rotated(received, -frequency)
        shared = autocorrelation(sent, 128) * autocorrelation(received, 128).conj()
        link = Link(x, y, is_cyclic, inverted, frequency, max(1.0, 2 * float(shared.real.sum()) - 1))
        block, cell = _shortest_cell(link, sent, received)
        if cell or parts == 1:
            found = replace(link, block=block, cell=cell), places[best]
        if cell:
            break
    link, place = found
    return replace(link, x=x.conj() if link.inverted else x, y=rotated(y, -link.frequency)), place


def _tones(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The coherence of y with x and with its conjugate, each at its best frequency."""
    energies = float(power(x).sum()) * float(power(y).sum()) + 1e-12
    direct = strongest_tone(y * x.conj())[1] / energies
    return direct, strongest_tone(y * x)[1] / energies if np.iscomplexobj(x) and np.iscomplexobj(y) else 0.0


def _shortest_cell(link: Link, x: np.ndarray, y: np.ndarray) -> tuple[int, int]:
    """The block and the shortest cell whose median score is well clear of chance."""
    sent_power = power(x)
    cell = 32
    while cell <= len(x) // 4:
        energy = block_sums(sent_power, cell)
        active = energy > 0.1 * energy.mean()
        margins = {}
        for block in (cell >> shift for shift in range(10) if cell >> shift >= 8):
            blocks = cell // block
            typical = np.median(block_sums(link.scores(x, y, block), blocks)[active]) if active.any() else 0
            margins[block] = (typical - blocks) / (link.threshold(blocks) - blocks)
        block = max(margins, key=lambda block: margins[block])
        if margins[block] > 5:
            return block, cell
        cell *= 2
    return 0, 0
