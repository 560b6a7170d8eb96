"""The one delay and gain that best describe a link."""

import numpy as np
from scipy import signal

from channel_gan.dsp.long_filter import MAX_LAG


def main_path(x: np.ndarray, y: np.ndarray) -> tuple[int, complex]:
    """The lag at which y, (n,), is most like x, and the gain there."""
    products, lags = signal.correlate(y, x, method="fft"), signal.correlation_lags(len(y), len(x))
    best = np.argmax(np.abs(products) * (np.abs(lags) <= MAX_LAG))
    return int(lags[best]), complex(products[best] / np.vdot(x, x).real)
