"""From a track of delays to straight lines: one clock drift, and a new delay after each loss of samples."""

from dataclasses import dataclass

import numpy as np

from channel_gan.alignment.tracking import MAX_SLIP, Track
from channel_gan.alignment.trend import steady_slope

_NEGLIGIBLE_DRIFT_ROWS = 0.005


@dataclass(frozen=True)
class Line:
    """RX's row m answers TX's row m - (offset + slope·m), for m in `rows`. TX's rows count on past a loop."""

    rows: range
    offset: float
    slope: float = 0.0

    def tx_row(self, rx_row: float) -> float:
        return rx_row * (1 - self.slope) - self.offset

    def rx_row(self, tx_row: float) -> float:
        return (tx_row + self.offset) / (1 - self.slope)

    def nearest_tx_rows(self, rx_rows: range) -> np.ndarray:
        return np.rint(np.arange(rx_rows.start, rx_rows.stop) * (1 - self.slope) - self.offset).astype(int)


def fit_lines(track: Track, period: int | None) -> tuple[list[Line], float]:
    """The lines, in time order, and the standard error of their offsets. TX may repeat every `period` rows."""
    rows = track.rows
    delays = track.delays if period is None else np.unwrap(track.delays, period=period)
    pieces = _split_at_jumps(rows, delays, track.is_selective)

    times = np.concatenate([rows[piece] - rows[piece].mean() for piece in pieces])
    centred = np.concatenate([delays[piece] - delays[piece].mean() for piece in pieces])
    # Pooled in order of time within the piece, several short pieces test the drift as one long piece would.
    order = np.argsort(times)
    slope, is_drift = steady_slope(times[order], centred[order])
    slope = slope if is_drift and abs(slope) * np.ptp(times) > _NEGLIGIBLE_DRIFT_ROWS else 0.0
    lines = [
        Line(
            range(int(rows[piece[0]] - track.window / 2 + 1), int(rows[piece[-1]] + track.window / 2 + 1)),
            float(np.median(delays[piece]) if slope == 0 else np.mean(delays[piece] - slope * rows[piece])),
            slope,
        )
        for piece in pieces
    ]
    return lines, float(np.std(centred - slope * times) / np.sqrt(min(map(len, pieces))))


def _split_at_jumps(rows: np.ndarray, delays: np.ndarray, is_selective: bool) -> list[np.ndarray]:
    """Indices of the points between jumps, without the windows that straddle a jump and without strays."""
    points = np.arange(len(rows))
    if len(rows) < 4:
        return np.split(points, np.flatnonzero(np.abs(np.diff(delays)) > MAX_SLIP) + 1)
    level = delays - np.median(np.diff(delays) / np.diff(rows)) * rows
    steps = np.abs(np.diff(level))
    small = steps[steps <= MAX_SLIP]
    scatter = float(np.quantile(small, 0.75)) if small.size else 0.0
    tolerance = min(max(0.3, 8 * scatter), MAX_SLIP)
    # The drift is known only roughly as yet, which matters across a long outage.
    slack = np.minimum(scatter * np.diff(rows) / np.diff(rows).min(), MAX_SLIP)

    runs = np.split(points, np.flatnonzero(steps > tolerance + slack) + 1)
    runs = [run for run in runs if len(run) > 1] or runs
    jumps = np.array(
        [level[after[:3]].mean() - level[run[-3:]].mean() for run, after in zip(runs, runs[1:], strict=False)]
    )
    slips = jumps[(np.abs(jumps) > 0.6) & (np.abs(jumps) <= MAX_SLIP)]
    # Lost samples move the delay one way. If it goes to and fro, fading paths are taking turns as the strongest.
    paths_alternate = is_selective or (slips.size > 0 and slips.min() < 0 < slips.max())
    pieces = [runs[0]]
    for run, jump in zip(runs[1:], jumps, strict=True):
        if abs(jump) > (MAX_SLIP if paths_alternate else 0.6):
            pieces.append(run)
        else:
            pieces[-1] = np.concatenate([pieces[-1], run])
    # A window at either end may match only in part, which biases its delay.
    return [piece[1:-1] if len(piece) > 7 else piece for piece in pieces]
