"""Takes fading out of a residual, so that what is left is alike for every trajectory of one channel."""

from collections.abc import Callable
from itertools import count

import numpy as np

from channel_gan.dsp.signals import TINY, power
from channel_gan.evaluation.outcome import MAX_PATHS, Outcome, Path

TREND_DEGREE = 2
# Shares of power: a mean below the first is only what fading left by chance, and the second is negligible.
FAINT, NEGLIGIBLE = 0.01, 1e-4


def track_fading(outcomes: list[Outcome], paths: list[Path]) -> list[Outcome]:
    """Move fading from each residual into its signal, by fitting each path's gain over short stretches of rows.

    The outcomes share x and their signal, and the first is the capture. The fit also takes a share of the noise, and
    the same share from a capture as from a model's draw.
    """
    x, mean = outcomes[0].x, outcomes[0].signal
    received = np.stack([outcome.y for outcome in outcomes], axis=2)
    signals = np.empty_like(received)
    for output, y in enumerate(received.swapaxes(0, 1)):
        sent = [path.sent(x) for path in paths if path.output == output][:MAX_PATHS]
        fit = _local_fit(_carriers(mean[:, output], sent, y[:, 0]))
        signal = fit(y)
        if np.iscomplexobj(y):
            # A receiver's image turns against the signal. All get the capture's, so that a wrong one is left over.
            image = signal.conj() - fit(signal.conj())
            energy = np.vdot(image[:, 0], image[:, 0]) + FAINT * np.vdot(y[:, 0], y[:, 0]) + TINY
            signal = signal + image * np.vdot(image[:, 0], (y - signal)[:, 0]) / energy
        signals[:, output] = signal
    return [
        Outcome(x, signals[..., side], (received - signals)[..., side], tracked=True) for side in range(len(outcomes))
    ]


def _carriers(mean: np.ndarray, sent: list[np.ndarray], y: np.ndarray) -> np.ndarray:
    """What the gains multiply, `(n, k)`."""
    carriers = np.column_stack([mean, *sent])
    if not np.iscomplexobj(y):
        return carriers.real
    # A mean may hold a receiver's image and DC offset, which do not turn with the rest of it.
    beyond_paths = mean - carriers[:, 1:] @ np.linalg.lstsq(carriers[:, 1:], mean)[0]
    if mean.var() > FAINT * y.var() and power(beyond_paths) > NEGLIGIBLE * power(mean):
        return np.column_stack([carriers, mean.conj(), np.ones(len(mean))])
    return carriers


def _local_fit(carriers: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The least-squares fit of `(n, d)` columns by `carriers` `(n, k)`, whose gains are parabolas over each stretch."""
    # A prime length does not fall into step with blocks of fading, so it meets their jumps alike wherever they start.
    lengths = count(5 * carriers.shape[1] * (TREND_DEGREE + 1))
    stretch = next(length for length in lengths if all(length % factor for factor in range(2, length)))
    padding = ((0, -len(carriers) % stretch), (0, 0))
    carriers = np.pad(carriers / np.sqrt(power(carriers) + TINY), padding)
    trend = np.polynomial.legendre.legvander(np.linspace(-1, 1, stretch), TREND_DEGREE)
    regressors = carriers.reshape(-1, stretch, carriers.shape[1], 1) * trend[:, None, :]
    regressors = regressors.reshape(len(regressors), stretch, -1)
    adjoint = regressors.conj().swapaxes(1, 2)
    gram = adjoint @ regressors + 1e-6 * np.eye(regressors.shape[2])

    def fit(y: np.ndarray) -> np.ndarray:
        gains = np.linalg.solve(gram, adjoint @ np.pad(y, padding).reshape(len(gram), stretch, -1))
        return (regressors @ gains).reshape(-1, y.shape[1])[: len(y)]

    return fit
