"""Weighing losses on held-out rows. Losses and gains are in nats."""

import numpy as np

# In standard errors, for an estimator that picks the best of many sizes.
SIGNIFICANT = 3.5
# A gain below this, for each row, is not worth a larger model, however certain it is.
NEGLIGIBLE = 2e-4
# A row's loss counts in full up to about this, and by its logarithm beyond.
WILD = 10.0
# Slow effects make neighbouring rows alike, so the standard error is taken between this many stretches of rows.
STRETCHES = 40
# In a bursty signal only some stretches can gain, so their spread hides even a large gain. Chance never gives this one.
BEYOND_DOUBT = 0.7
# About the rounding error of standardised y. No noise is taken to be weaker.
RESOLUTION = 1e-6


def is_gain(gains: np.ndarray, bar: float = SIGNIFICANT) -> np.ndarray:
    """Whether the gains on each row, along the last axis, have a mean that is both certain and worth having."""
    mean = gains.mean(axis=-1, dtype=float)
    return (mean > bar * gains.std(axis=-1, dtype=float) / np.sqrt(gains.shape[-1])) & (mean > NEGLIGIBLE)


def mean_and_error(gains: np.ndarray) -> tuple[float, float]:
    """The mean of gains on rows in time order, with wild ones tamed, and its standard error."""
    typical = np.median(gains)
    means = [part.mean() for part in np.array_split(typical + soften(gains - typical), min(STRETCHES, len(gains)))]
    return float(np.mean(means)), float(np.std(means, ddof=1) / np.sqrt(len(means)))


def soften(losses: np.ndarray) -> np.ndarray:
    """With wild rows tamed, so that a few glitches in a capture cannot hide what the rest shows."""
    return np.sign(losses) * WILD * np.log1p(np.abs(losses) / WILD)


def robust_losses(errors: np.ndarray) -> np.ndarray:
    """Of errors (n, outputs), each column at the scale that suits it best. Softened, this is Student's t."""
    halved_squares = np.square(errors, dtype=float) / 2 + (10 * RESOLUTION) ** 2
    power = 2 * halved_squares.mean(axis=0)
    for _ in range(6):
        power = 2 * np.mean(halved_squares / (1 + halved_squares / (WILD * power)), axis=0)
    return np.sum(soften(halved_squares / power) + np.log(2 * np.pi * power) / 2, axis=1)


def ladder(top: int) -> list[int]:
    """0, 1, 2, 3, 4, 6, 8, 12, ... up to and including `top`."""
    steps = {step for power in range(top.bit_length()) for step in (1 << power, 3 << power >> 1)}
    return sorted({0, top} | {step for step in steps if step < top})
