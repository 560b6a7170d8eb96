"""One column of TX and of RX, and the measurements that the rest of alignment makes on them."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, special

from channel_gan.alignment.columns import block_sums, squared
from channel_gan.dsp.least_squares import least_squares

HALF_FILTER = 8  # taps on either side of the strongest path
QUIET = 0.02  # of the mean power: TX sends nothing
FALSE_MATCH = 1e-2  # of one window at a given lag
TIE = 0.9  # of the best score
_MIN_REACH = 24  # rows; paths this close together belong to one response
# Independent complex samples in a window and in a block. With fewer, symbols repeat and gains fit by chance.
_WINDOW_SAMPLES, _BLOCK_SAMPLES = 24, 6
_CLEAR_MATCH = 1e-17  # the chance of a typical window's score, which leaves room for weaker windows and wide searches
_CALIBRATION_ROWS = 1 << 15
# If typical windows must be this many times longer than the best, the link is not weak: it matches only in parts.
_INTERMITTENT, _BEST_SHARE = 4, 0.99
_REFERENCE_WINDOWS = 8
_SHORTEST_PAUSE = 17  # rows
_RIDGE = 1e-4
_NEWTON_STEPS, _MARGIN_ROWS = 3, 64
_FLOOR = 1e-3  # of the mean power; keeps silence from matching


class Burst(NamedTuple):
    """RX's `rows` answer TX's rows `lag` earlier. TX's rows count on past a loop."""

    rows: range
    lag: int


class Delay(NamedTuple):
    rows: float
    error: float
    closeness: float


@dataclass(frozen=True, eq=False)
class Link:
    """Weighted columns of unit power. `x` is conjugated if the link inverts, and `y` has lost its rough offset.

    Attributes:
        is_cyclic: `x` is all of TX, so RX may hold it again and again.
        window: Rows, in whole blocks, that it usually takes to show a match.
        block: Rows over which the gain holds still, and are summed coherently.
        redundancy: How many rows make one independent complex sample. Oversampling raises it.
    """

    x: np.ndarray
    y: np.ndarray
    is_cyclic: bool
    window: int
    block: int
    redundancy: float = 1.0

    @property
    def reach(self) -> int:
        """Lags on either side of a path that are examined with it."""
        return max(_MIN_REACH, int(4 * self.redundancy))

    def sent(self, start: int, stop: int, taps: np.ndarray | None = None) -> np.ndarray:
        """Any rows of x, filtered by `taps` if given. Outside TX it repeats, or else is zero."""
        if taps is not None:
            return np.correlate(self.sent(start - HALF_FILTER, stop + HALF_FILTER), taps.conj())
        if 0 <= start <= stop <= len(self.x):
            return self.x[start:stop]
        rows = np.arange(start, stop)
        return self.x[rows % len(self.x)] * (self.is_cyclic | (rows >= 0) & (rows < len(self.x)))

    def pair(self, rows: range, lag: int, taps: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        return self.sent(rows.start - lag, rows.stop - lag, taps), self.y[rows.start : rows.stop]

    def closeness(self, rows: range, lag: int, reach: int = 0, taps: np.ndarray | None = None) -> np.ndarray:
        """The squared correlation coefficient of each whole block, as (blocks, lags from `lag` − `reach` up)."""
        block = min(self.block, len(rows))
        y = self.y[rows.start : rows.start + len(rows) // block * block].reshape(-1, block)
        sent = self.sent(rows.start - lag - reach, rows.start + y.size - lag + reach, taps)
        x = sliding_window_view(sent, block + 2 * reach)[::block]
        if reach:
            size = fft.next_fast_len(block + 2 * reach)
            sums = fft.ifft(fft.fft(x, size) * fft.fft(y, size).conj())[:, : 2 * reach + 1]
        else:
            sums = np.vecdot(y, x)[:, None]
        running = np.r_[0, np.cumsum(squared(sent), dtype=float)]
        energy = sliding_window_view((running[block:] - running[:-block]).astype(np.float32), 2 * reach + 1)[::block]
        heard = squared(y).sum(axis=1, keepdims=True) + QUIET / 2 * block
        # A pause holds only what weighting smeared into it, which must not match the like in the other signal.
        return (squared(sums) * (energy > QUIET * block) / (heard * (energy + _FLOOR * block)))[:, ::-1]

    def scores(self, rows: range, lag: int, reach: int = 0) -> np.ndarray:
        """The log-likelihood of a match in each whole window, as (windows, lags). By chance it is 1 for each block."""
        closeness = np.minimum(self.closeness(rows, lag, reach), 1 - _FLOOR)
        # A block that holds only the edge of a packet has fewer samples to show. For Gaussian noise `fill` is 1.
        heard = squared(self.y[rows.start :][: len(closeness) * self.block]).reshape(len(closeness), -1)
        fill = (2 if np.iscomplexobj(self.y) else 3) * heard.mean(axis=1) ** 2 / ((heard**2).mean(axis=1) + _FLOOR**4)
        samples = np.minimum(fill, 1) * self.block / self.redundancy
        return block_sums(-samples[:, None] * np.log1p(-closeness), self.window // self.block)

    def threshold(self, false_alarm: float, windows: int = 1) -> float:
        """What the summed scores of unrelated windows exceed with that probability."""
        return float(special.gammainccinv(windows * self.window // self.block, false_alarm))

    def gains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """For each row, the gain from x to y in its block."""
        starts = np.arange(0, max(len(x) - self.block, 0) + 1, self.block)
        lengths = np.diff(starts, append=len(x))
        energy = np.add.reduceat(squared(x), starts) + _FLOOR**2 * self.block
        return np.repeat(np.add.reduceat(y * x.conj(), starts) / energy, lengths)

    def reference(self, rows: range, at_end: bool) -> range:
        """Enough of `rows` to fit a filter on, at one end. The outermost rows may lie beyond a jump."""
        inset = min(self.window, len(rows) // 4)
        inner, length = rows[inset : len(rows) - inset], _REFERENCE_WINDOWS * self.window
        return inner[-length:] if at_end else inner[:length]

    def fit_filter(self, rows: range, lag: int) -> np.ndarray:
        """The short filter that best explains `rows`, when each block has a gain of its own."""
        x, y = self.pair(rows, lag)
        half = min(HALF_FILTER, len(rows) // HALF_FILTER)
        lagged = sliding_window_view(self.sent(rows.start - lag - half, rows.stop - lag + half), 2 * half + 1)
        for _ in range(2):
            taps = least_squares(self.gains(x, y)[:, None] * lagged, y[:, None], _RIDGE)[:, 0]
            x = lagged @ taps
        return np.pad(taps, HALF_FILTER - half).astype(np.result_type(self.x, self.y))

    def delay(self, rows: range, lag: int, taps: np.ndarray | None) -> Delay:
        """The fractional lag, within `reach` of `lag`, at which filtered x best explains `rows`."""
        offsets = np.arange(-self.reach, self.reach + 1)
        profile = self.closeness(rows, lag, self.reach, taps).mean(axis=0)
        lag += int(offsets[np.argmax(profile * (1 - (1 - TIE) * np.abs(offsets) / self.reach))])
        y, first = self.y[rows.start : rows.stop], rows.start - lag - _MARGIN_ROWS
        size = fft.next_fast_len(len(rows) + 2 * _MARGIN_ROWS)
        # The taper keeps the ends of this piece of x from ringing when it is shifted.
        taper = np.interp(np.arange(size), [0, _MARGIN_ROWS - 4, size - _MARGIN_ROWS + 4, size], [0, 1, 1, 0])
        spectrum = fft.fft(self.sent(first, first + size, taps) * taper)
        spectra, fraction = np.stack([spectrum, -2j * np.pi * fft.fftfreq(size) * spectrum]), 0.0
        for _ in range(_NEWTON_STEPS):
            x, slope = fft.ifft(ndimage.fourier_shift(spectra, (0, fraction)))[:, _MARGIN_ROWS:][:, : len(rows)]
            if not np.iscomplexobj(self.x) and not np.iscomplexobj(y):
                x, slope = x.real, slope.real
            gains = self.gains(x, y)
            residual, slope = y - gains * x, gains * (slope - self.gains(x, slope) * x)
            sharpness = squared(slope).sum() + _FLOOR**2
            fraction += float(np.clip(np.vdot(slope, residual).real / sharpness, -1 / 2, 1 / 2))
        left = squared(residual).sum()
        error = np.sqrt(left / len(rows) * self.redundancy / (2 * sharpness))
        return Delay(lag + fraction, float(error), float(1 - left / (squared(y).sum() + _FLOOR**2)))


def calibrate(x: np.ndarray, y: np.ndarray, is_cyclic: bool, anchor: Burst, shortest: int) -> Link | None:
    """The link with the shortest window that clearly shows the match at `anchor`, or None if no window does."""

    @cache
    def redundancy(block: int) -> float:
        # Measured on blocks, because a chirp is narrow over a few rows however wide its sweep.
        own = Link(x, x, is_cyclic, block, block)
        rows = range(len(x))[max(0, anchor.rows.start - anchor.lag - _CALIBRATION_ROWS // 4) :]
        closeness = own.closeness(rows[: max(len(anchor.rows), _CALIBRATION_ROWS // 2)], 0, block)
        # The peak itself adds half as much again as chance does. A real sample is half of a complex one.
        chance = closeness.mean(axis=1) @ closeness[:, block] / (closeness[:, block].sum() + _FLOOR) / 1.5
        return max(block * float(chance), 1.0) * (1 if np.iscomplexobj(x) or np.iscomplexobj(y) else 2)

    at_best, longest = None, min(len(anchor.rows), _CALIBRATION_ROWS)
    for window in 2 ** np.arange((max(shortest, _WINDOW_SAMPLES) - 1).bit_length(), longest.bit_length(), dtype=object):
        if at_best and window > _INTERMITTENT * at_best.window:
            break
        energy = block_sums(squared(x[anchor.rows.start - anchor.lag : anchor.rows.stop - anchor.lag]), window)
        margins = {}
        for block in (window >> shift for shift in range(window.bit_length() - 3)):
            link = Link(x, y, is_cyclic, window, block, redundancy(block))
            if block >= _BLOCK_SAMPLES * link.redundancy and window >= _WINDOW_SAMPLES * link.redundancy:
                scores = link.scores(anchor.rows, anchor.lag)[energy >= energy.mean() / 2] - window // block
                clear = link.threshold(_CLEAR_MATCH) - window // block
                margins[link] = tuple(np.quantile(scores, [0.5, _BEST_SHARE]) / clear)
        if margins:
            link = max(margins, key=margins.__getitem__)
            if margins[link][0] > 1:
                return link
            link = max(margins, key=lambda link: margins[link][1])
            at_best = at_best or (link if margins[link][1] > 1 else None)
    return at_best


def cut_at_pauses(rows: range, is_silent: np.ndarray, shortest: int) -> list[range]:
    """`rows` in packets: cut in the middle of each silence that has `shortest` rows of signal on both sides."""
    sent = np.r_[0, np.cumsum(~is_silent)]
    cuts = [0]
    for (pause,) in ndimage.find_objects(ndimage.label(is_silent)[0]):
        if min(sent[pause.start] - sent[cuts[-1]], sent[-1] - sent[pause.stop]) >= shortest:
            cuts.append((pause.start + pause.stop) // 2)
    return [rows[start:stop] for start, stop in zip(cuts, [*cuts[1:], len(rows)], strict=True)]


def silences(x: np.ndarray) -> np.ndarray:
    """Mask of the rows in which a column of TX, as it was sent, pauses."""
    level = squared(x)
    return ndimage.grey_opening(level < QUIET * level.mean(), size=_SHORTEST_PAUSE)
