"""Complex test signals of unit power."""

import numpy as np
from scipy import fft

from channel_gan.channels.qam import draw_symbols, square_qam


def band_limited(rows: int, band: float, rng: np.random.Generator) -> np.ndarray:
    """Gaussian noise that fills this share of the sample rate."""
    return _unit_power(fft.ifft((rng.normal(size=(rows, 2)) @ [1, 1j]) * (np.abs(fft.fftfreq(rows)) <= band / 2)))


def single_carrier(rows: int, oversampling: int, rng: np.random.Generator, points: int = 16) -> np.ndarray:
    """Square QAM in root-raised-cosine pulses with a roll-off of 0.25."""
    impulses = np.zeros(rows, complex)
    impulses[::oversampling] = draw_symbols(square_qam(points), len(impulses[::oversampling]), rng)
    beyond = np.clip((np.abs(fft.fftfreq(rows)) * oversampling - 0.375) / 0.25, 0, 1)
    return _unit_power(fft.ifft(fft.fft(impulses) * np.cos(np.pi / 2 * beyond)))


def ofdm(rows: int, band: float, rng: np.random.Generator, size: int = 256, prefix: int = 18) -> np.ndarray:
    """QPSK on the carriers within this share of the sample rate."""
    symbols = draw_symbols(square_qam(4), size * (rows // size + 1), rng).reshape(-1, size)
    blocks = fft.ifft(symbols * (np.abs(fft.fftfreq(size)) <= band / 2))
    return _unit_power(blocks[:, np.arange(-prefix, size)].ravel()[:rows])


def _unit_power(x: np.ndarray) -> np.ndarray:
    return x / np.sqrt(np.mean(np.abs(x) ** 2))
