"""Follow the delay through the capture, window by window, and find it again where it is lost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.signal import windows

from channel_gan.alignment.columns import power
from channel_gan.alignment.link import Link
from channel_gan.alignment.locating import PROBE_ROWS
from channel_gan.alignment.search import find_match

REACH = 48  # a profile covers this many rows on either side of the expected delay
MAX_SLIP = REACH // 2
_FINE = 8
_MAX_MISSES = 8
_MAX_FAILED_SEARCHES = 12
_TAPER = windows.tukey(4 * REACH + 1, 0.4)


@dataclass(frozen=True, eq=False)
class Track:
    """The fractional delay of the strongest path at the middle row of each RX window that matched, in time order.

    `is_selective` says that the profile keeps changing shape, because paths fade on their own.
    """

    rows: np.ndarray
    delays: np.ndarray
    window: int
    is_selective: bool


class _Point(NamedTuple):
    row: float
    delay: float
    likeness: float  # 1 if the profile has the template's shape


class Tracker:
    """Measures each window's power delay profile against the one at the place where the link was calibrated.

    Power profiles ignore the carrier, and comparing whole profiles keeps multipath from looking like a change in delay.
    """

    def __init__(self, link: Link, lag: int, place: range) -> None:
        self.link, self.lag, self.place = link, lag, place
        self.window = max(2 * link.cell, 1 << int(np.log2(np.clip(min(len(link.x), len(link.y)) / 64, 128, 1024))))
        # Longer blocks than a cell needs cost less and measure better, for as long as the gain holds still.
        x, y = link.sent(np.arange(place.start, place.stop) - lag), link.y[place.start : place.stop]
        self.block = link.block
        while 2 * self.block <= min(self.window, len(x)) and (
            link.scores(x, y, 2 * self.block).mean() > 1.3 * link.scores(x, y, self.block).mean()
        ):
            self.block *= 2
        self.template = self.profile(link.y, place[len(place) // 2 - min(len(place) // 2, 4 * self.window) :], lag, 8)
        self.template_peak = _peak_of(self.template)
        self._points: list[_Point] = []

    def profile(self, received: np.ndarray, rows: range, lag: int, most_windows: int = 1) -> np.ndarray:
        """Correlation power above chance, in units of chance for one block, at lags `lag` ± REACH in half rows."""
        rows = rows[: most_windows * self.window]
        block = min(self.block, len(rows))
        stop = rows.start + len(rows) // block * block
        y = received[rows.start : stop].reshape(-1, block)
        sent = self.link.sent(np.arange(rows.start - lag - REACH, stop - lag + REACH))
        x = sliding_window_view(sent, block + 2 * REACH)[::block]
        size = fft.next_fast_len(block + 2 * REACH)
        spectrum = fft.fft(x, size) * fft.fft(y, size).conj()
        half_row = np.exp(1j * np.pi * fft.fftfreq(size)).astype(np.complex64)
        correlation = power(fft.ifft(np.stack([spectrum, spectrum * half_row], axis=-1), axis=1)[:, : 2 * REACH + 1])
        # Each lag sees slightly different rows of x. Dividing by their energy keeps the peak from leaning to one side.
        running = np.cumsum(power(x), axis=1, dtype=float)
        energy = running[:, block - 1 :] - np.pad(running[:, : 2 * REACH], ((0, 0), (1, 0)))
        energy = np.stack([energy, (energy + np.roll(energy, -1, axis=1)) / 2], axis=-1) + 0.01 * block
        chance = float(power(y).mean()) * min(self.link.redundancy, block)
        return (correlation / energy).sum(axis=0).ravel()[-2::-1] / (chance + 1e-12) - len(y)

    def track(self) -> Track:
        """Follow the link from its calibrated place, then search what is left for further stretches."""
        start = max(self.place.start + (len(self.place) - self.window) // 2, 0)
        points = self._points = []
        pending = self._follow(range(len(self.link.y)), start, self.lag)
        failures = 0
        while pending and failures < _MAX_FAILED_SEARCHES:
            rows, lag, is_after = pending.pop()
            if len(rows) < 2 * self.window:
                continue
            known = len(points)
            for size in sorted({min(size, len(rows)) for size in (8 * self.window, PROBE_ROWS, len(rows))}):
                found = self._search(rows[:size] if is_after else rows[-size:], lag)
                remaining = [] if found is None else self._follow(rows, *found)
                if len(points) > known:
                    pending += remaining
                    break
            failures += len(points) == known
        middles, delays, likeness = np.array(sorted(points)).reshape(-1, 3).T
        return Track(middles, delays, self.window, bool(np.sum(likeness < 0.93) > 1 + len(points) / 8))

    def has_path_at(self, rows: range, lag: int, peak_lag: float, is_selective: bool) -> bool:
        """Whether a path of its own arrives at `lag`. In a static profile it must rise above the strongest's skirt."""
        grid = np.arange(-2 * REACH * _FINE, 2 * REACH * _FINE + 1) / (2 * _FINE)
        received = _refined(self.profile(self.link.y, rows, lag, 256))
        own = _refined(self.profile(self.link.x, range(len(self.link.x)), 0, 64))
        at_lag, at_peak = np.interp([0, peak_lag - lag], grid, received)
        skirt, top = np.interp([lag - peak_lag, 0], grid, own)
        return bool(at_lag / at_peak - (0 if is_selective else skirt / top) > 0.03)

    def _follow(self, free: range, start: int, lag: int) -> list[tuple[range, int, bool]]:
        """Add the windows that match on both sides of `start`. Return the rest: rows, nearest lag, and its side."""
        rest = []
        for step in (-self.window, self.window):
            row, edge, current, misses = start + min(step, 0), start, lag, 0
            while misses < _MAX_MISSES and free.start <= row <= free.stop - self.window:
                point = self._measure(row, current)
                misses = misses + 1 if point is None else 0
                if point is not None:
                    self._points.append(point)
                    current, edge = round(point.delay - self.template_peak), row + max(step, 0)
                row += step
            rest.append((range(edge, free.stop) if step > 0 else range(free.start, edge), current, step > 0))
        return rest

    def _measure(self, start: int, lag: int) -> _Point | None:
        """The delay, near `lag`, of the window that begins at row `start`, or None if it shows no match."""
        profile = self.profile(self.link.y, range(start, start + self.window), lag)
        blocks = self.window // self.block
        if profile[REACH:-REACH].max() + blocks < 1.2 * self.link.threshold(blocks, 1e-7):
            return None
        profile, template = profile * _TAPER, self.template * _TAPER
        agreement = np.correlate(profile, template, "same") / np.linalg.norm(profile) / np.linalg.norm(template)
        delay = lag + _peak_of(agreement) + self.template_peak
        return _Point(start + (self.window - 1) / 2, delay, float(_refined(agreement).max()))

    def _search(self, rows: range, lag: int) -> tuple[int, int] | None:
        """The start and lag of the window in `rows` that best matches any part of TX near where `lag` points."""
        link = self.link
        first, stop = 0, len(link.x)
        if len(link.x) > 2 * PROBE_ROWS:
            reach = max(len(rows), 4 * self.window) * 8
            first, stop = rows.start - lag - reach, rows.stop - lag + reach
            first, stop = (first, stop) if stop - first < len(link.x) else (0, len(link.x))
        y = link.y[rows.start : rows.stop]
        match = find_match(link.sent(np.arange(first, stop)), y, lag + first - rows.start)
        if match is None or not match.has_phase:
            return None
        found = match.lag + rows.start - first
        scores = link.scores(link.sent(np.arange(rows.start, rows.stop) - found), y, self.block)
        per_window = np.convolve(scores, np.ones(self.window // self.block), "valid")
        start = rows.start + int(np.argmax(per_window)) * self.block
        return None if self._measure(start, found) is None else (start, found)


def _refined(curve: np.ndarray) -> np.ndarray:
    """A profile at `_FINE` times its resolution."""
    return fft.irfft(fft.rfft(curve), _FINE * len(curve))[: _FINE * (len(curve) - 1) + 1] * _FINE


def _peak_of(curve: np.ndarray) -> float:
    """Where a profile peaks, in rows from its middle. Of nearly equal peaks, the nearest one wins."""
    fine = _refined(curve * _TAPER)
    offsets = (np.arange(len(fine)) - len(fine) // 2) / (2 * _FINE)
    is_peak = np.r_[False, (fine[1:-1] >= fine[:-2]) & (fine[1:-1] > fine[2:]), False] & (np.abs(offsets) <= MAX_SLIP)
    if not is_peak.any():
        return 0.0
    peak = int(np.argmax(np.where(is_peak, fine * (1 - 0.2 * np.abs(offsets) / MAX_SLIP), -np.inf)))
    before, top, after = fine[peak - 1 : peak + 2]
    return float(offsets[peak] + (after - before) / (2 * (2 * top - before - after)) / (2 * _FINE))
