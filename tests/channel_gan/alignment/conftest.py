"""Seeded signals and impairments, written without the code under test."""

import numpy as np
import pytest
from scipy import signal


class Bench:
    """Signals have unit power and `rows` rows, unless told otherwise."""

    rows = 20_000

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def gaussian(self, shape=rows):
        return (self.rng.normal(size=shape) + 1j * self.rng.normal(size=shape)) / np.sqrt(2)

    def bpsk(self):
        return self.rng.choice([-1.0, 1.0], self.rows)

    def qpsk(self, shape=rows):
        return np.exp(0.5j * np.pi * (self.rng.integers(4, size=shape) + 0.5))

    def shaped(self, rows=rows):
        """QPSK at four samples a symbol."""
        return signal.resample_poly(self.qpsk(rows // 4), 4, 1)

    def jakes(self, doppler):
        edges = np.fft.fftfreq(self.rows) + np.array([[-0.5], [0.5]]) / self.rows
        spectrum = np.diff(np.arcsin(np.clip(edges / doppler, -1, 1)), axis=0)[0]
        gain = np.fft.ifft(np.sqrt(spectrum) * self.gaussian())
        return gain / np.sqrt(np.mean(abs(gain) ** 2))

    def wiener(self, step):
        return np.exp(1j * np.cumsum(step * self.rng.normal(size=self.rows)))

    def noisy(self, y, snr_db):
        noise = self.gaussian(y.shape) if np.iscomplexobj(y) else self.rng.normal(size=y.shape)
        return y + 10 ** (-snr_db / 20) * noise

    @staticmethod
    def turned(y, cfo):
        return (y.T * np.exp(2j * np.pi * cfo * np.arange(len(y)))).T

    @staticmethod
    def delayed(y, delay, ppm=0.0):
        """An oversampled y as a receiver with its own clock records it, by windowed-sinc interpolation."""
        times = (np.arange(int(len(y) + delay + 100)) - delay) / (1 + 1e-6 * ppm)
        rows = np.floor(times).astype(int)[:, None] + np.arange(-7, 9)
        distance = times[:, None] - rows
        kernel = np.sinc(distance) * np.cos(np.pi * distance / 16) ** 4
        return np.sum(kernel * y.take(rows, mode="clip") * ((rows >= 0) & (rows < len(y))), axis=1)

    @staticmethod
    def error_db(pair):
        """What a short linear filter of x, with a DC term, leaves of y."""
        taps = np.stack([np.roll(pair.x, lag) for lag in range(-3, 4)] + [np.ones(len(pair.x))], axis=1)
        inside = np.ones(len(pair.x), bool)
        for edge in (0, *pair.breaks, len(pair.x)):
            inside[max(edge - 3, 0) : edge + 3] = False
        taps, y = taps[inside], pair.y[inside]
        return 10 * np.log10(np.var(y - taps @ np.linalg.lstsq(taps, y)[0]) / np.var(y))


@pytest.fixture(params=[0, 1])
def bench(request):
    return Bench(request.param)


@pytest.fixture
def make_bench():
    return Bench
