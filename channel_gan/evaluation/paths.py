"""The delays at which x reaches y, found without regard to their phase, so that they may fade or turn."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from channel_gan.dsp.correlation import lagged_sums
from channel_gan.dsp.signals import TINY, delayed, power

MAX_PATHS = 8  # For each output.
MAX_DELAY = 4096
MAX_SEARCH_ROWS = 200_000
MAX_DELAYED_PAIRS = 16  # Wider rows are blocks of symbols, so they are tried with no delay.
WEAKEST_SHARE = 0.01
STEADY_WEIGHT = 0.003  # What is alike at every delay tells no paths apart, but it is all that a plain carrier has.
SIGNIFICANT = 6  # Standard errors, which chance does not reach among thousands of delays.


@dataclass(frozen=True)
class Path:
    """A way from x to y: `y[n, output] += gain[n] · x[n − delay, column]`, or its conjugate if `inverted`."""

    output: int
    column: int
    delay: int = 0
    inverted: bool = False

    def sent(self, x: np.ndarray) -> np.ndarray:
        sent = delayed(x[:, self.column], self.delay)
        return sent.conj() if self.inverted else sent


def path_powers(x: np.ndarray, y: np.ndarray, paths: list[Path]) -> np.ndarray:
    """(n, paths), whose mean is the power that arrives by each. For an oversampled x, the delays beside it add some."""
    steps, received = _steps(x), _steps(y)
    sent = steps - (1 - STEADY_WEIGHT) * steps.mean(axis=0)
    sent *= power(x) / (np.mean(steps * sent.conj(), axis=0).real + TINY)
    return np.array([(received[:, path.output] * path.sent(sent).conj()).real for path in paths]).T


def find_paths(x: np.ndarray, y: np.ndarray, spacing: int = 1) -> list[Path]:
    """The paths with at least 1% of an output's power, strongest first and at least `spacing` samples apart.

    Where none stands out, the list holds the plainest one.
    """
    sent, received = (_steps(signal[:MAX_SEARCH_ROWS] / np.sqrt(power(signal) + TINY)) for signal in (x, y))
    sent, received = sent - sent.mean(axis=0), received - received.mean(axis=0)
    sent = sent / (len(sent) * power(sent) + 1e-9)
    longest = min(MAX_DELAY, len(sent) // 4) if x.shape[1] * y.shape[1] <= MAX_DELAYED_PAIRS else 0
    delays = np.array(sorted(range(-longest, longest + 1), key=abs))
    versions = [sent, sent.conj()] if np.iscomplexobj(x) else [sent]
    shares = np.array([lagged_sums(received[:, :, None], each[:, None], delays).real for each in versions])
    inverted = int(shares.max(axis=(1, 2, 3)).argmax())
    shares, floor = shares[inverted], SIGNIFICANT / np.sqrt(len(sent))
    if longest:
        # Packets and pauses raise every delay alike.
        shares = shares - np.median(shares, axis=0)
        floor = SIGNIFICANT * stats.median_abs_deviation(shares, axis=0, scale="normal")
    found = np.argwhere(shares > np.maximum(floor, WEAKEST_SHARE))
    paths: list[Path] = []
    for index, output, column in found[np.argsort(-shares[tuple(found.T)], kind="stable")].tolist():
        own = [path for path in paths if path.output == output]
        is_apart = all(abs(path.delay - delays[index]) >= spacing for path in own if path.column == column)
        if is_apart and len(own) < MAX_PATHS:
            paths.append(Path(output, column, int(delays[index]), bool(inverted)))
    return paths or [Path(0, int(x.any(axis=0).argmax()))]


def find_shared_paths(x: np.ndarray, trajectories: list[np.ndarray], spacing: int) -> list[Path]:
    """The paths of one link, from several y for the same x."""
    rows = MAX_SEARCH_ROWS // len(trajectories)
    return find_paths(np.tile(x[-rows:], (len(trajectories), 1)), np.vstack([y[-rows:] for y in trajectories]), spacing)


def _steps(signal: np.ndarray) -> np.ndarray:
    """Each sample times the conjugate of the one before. A slow gain leaves only its power in this."""
    products = signal[1:] * signal[:-1].conj()
    return np.vstack([products[:1], products])
