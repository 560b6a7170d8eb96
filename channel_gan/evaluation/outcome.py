"""A received signal, measured or drawn, split into what x explains and what is left."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from channel_gan.evaluation.signals import TINY, delayed, lagged_products, power, standardised

MAX_PATHS = 8
MAX_PATH_DELAY = 16
MAX_SEARCH_ROWS = 100_000
TREND_DEGREE = 2


@dataclass(frozen=True)
class Outcome:
    """`signal + residual` is what was received for `x`. All are `(n, d)`, real or complex.

    If `tracked`, the signal follows one trajectory of a fading gain; otherwise it is a model's mean.
    """

    x: np.ndarray
    signal: np.ndarray
    residual: np.ndarray
    tracked: bool = False

    @property
    def y(self) -> np.ndarray:
        return self.signal + self.residual

    @cached_property
    def aligned(self) -> np.ndarray:
        """The residual turned by the signal's phase or sign: the real part is radial, the imaginary part tangential."""
        return self.residual * np.where(self.signal == 0, 1, np.sign(self.signal)).conj()


@dataclass(frozen=True)
class Path:
    """A way from x to y: `y[n, output] += gain[n] · x[n − delay, column]`, or its conjugate if `inverted`."""

    output: int
    column: int
    delay: int
    inverted: bool

    def sent(self, x: np.ndarray) -> np.ndarray:
        sent = delayed(x[:, self.column], self.delay)
        return sent.conj() if self.inverted else sent

    def power(self, x: np.ndarray, y: np.ndarray) -> float:
        """The power that arrives this way. Noise and, for a white x, the other paths do not outlast one row."""
        gain = y[:, self.output] * self.sent(x).conj()
        return float(lagged_products(gain[:, None], [1]).real.item() / (power(x[:, self.column]) + TINY))


def possible_paths(x: np.ndarray, y: np.ndarray) -> list[Path]:
    """Every path worth trying, the plainest first. Wide rows are blocks of symbols, so they are tried with no delay."""
    reach = MAX_PATH_DELAY if x.shape[1] * y.shape[1] <= 16 else 0
    return [
        Path(output, column, delay, inverted)
        for inverted in ((False, True) if np.iscomplexobj(x) else (False,))
        for delay in sorted(range(-reach, reach + 1), key=abs)
        for output, column in np.ndindex(y.shape[1], x.shape[1])
    ]


def find_paths(x: np.ndarray, y: np.ndarray) -> list[Path]:
    """The slowly changing paths with at least 1% of an output's power, strongest first. The list is never empty."""
    x, y = standardised(x[:MAX_SEARCH_ROWS]), y[:MAX_SEARCH_ROWS] / np.sqrt(power(y) + TINY)
    shares = {path: path.power(x, y) for path in possible_paths(x, y)}
    ranked = sorted(shares, key=shares.__getitem__, reverse=True)
    floor = max(0.01, 4 / np.sqrt(len(x)))
    return [ranked[0], *(path for path in ranked[1 : MAX_PATHS * y.shape[1]] if shares[path] > floor)]


def track_fading(outcomes: list[Outcome], paths: list[Path]) -> list[Outcome]:
    """Move fading from each residual into its signal, by fitting each path's gain over short stretches of rows.

    The outcomes share x and their signal, and the first is the capture. The fit also takes a share of the noise, and
    the same share from a capture as from a model's draw.
    """
    x, mean, received = outcomes[0].x, outcomes[0].signal, np.stack([outcome.y for outcome in outcomes])
    signals = np.empty_like(received)
    for output in range(mean.shape[1]):
        sent = [path.sent(x) for path in paths if path.output == output][:MAX_PATHS]
        carriers = np.column_stack([mean[:, output], *sent])
        signals[..., output] = _local_fit(
            carriers if np.iscomplexobj(mean) else carriers.real, received[..., output].T
        ).T
    return [Outcome(x, signal, y - signal, tracked=True) for y, signal in zip(received, signals, strict=True)]


def _local_fit(carriers: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The least-squares fit of each column of `y` by `carriers` `(n, k)`, whose gains are parabolas over each stretch.

    All include the constant that fits the first column, since a receiver's DC offset does not turn with the signal.
    """
    # A prime length does not fall into step with blocks of fading, so it meets their jumps alike wherever they start.
    lengths = count(5 * carriers.shape[1] * (TREND_DEGREE + 1))
    stretch = next(length for length in lengths if all(length % factor for factor in range(2, length)))
    padding = -len(y) % stretch
    carriers = np.pad(carriers / np.sqrt(power(carriers) + TINY), ((0, padding), (0, 0)))
    trend = np.polynomial.legendre.legvander(np.linspace(-1, 1, stretch), TREND_DEGREE)
    regressors = carriers.reshape(-1, stretch, carriers.shape[1], 1) * trend[:, None, :]
    regressors = regressors.reshape(len(regressors), stretch, -1)
    adjoint = regressors.conj().swapaxes(1, 2)
    gram = adjoint @ regressors + 1e-6 * np.eye(regressors.shape[2])
    targets = np.column_stack([y, np.ones(len(y))])
    gains = np.linalg.solve(gram, adjoint @ np.pad(targets, ((0, padding), (0, 0))).reshape(len(gram), stretch, -1))
    left, constant = np.hsplit(targets - (regressors @ gains).reshape(-1, targets.shape[1])[: len(y)], [-1])
    return y - left + constant * np.vdot(constant, left[:, 0]) / (np.vdot(constant, constant) + 1e-3 * len(y))
