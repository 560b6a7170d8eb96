"""Spectral lines: where a signal has them, and one line's phase along it. Signals are real, (n, columns)."""

import numpy as np
from scipy import fft, ndimage, signal

# Bins whose median is the level that a line stands above.
NEIGHBOURS = 129


def prominence(table: np.ndarray) -> np.ndarray:
    """Each column's periodogram over its own running median, (n // 2 + 1, columns)."""
    window = signal.windows.hann(len(table)).astype(np.float32)
    power = np.abs(fft.rfft((table - table.mean(axis=0)).T * window)) ** 2
    # Rounding error is no line, however far it stands above the rest.
    floor = 1e-9 * power.mean(axis=1) + 1e-30
    return np.column_stack(
        [own / (ndimage.median_filter(own, NEIGHBOURS) + least) for own, least in zip(power, floor, strict=True)]
    )


class Stretches:
    """A signal cut at `edges`, and again into stretches of at least `rows` rows. A tone has one phase in each."""

    def __init__(self, edges: np.ndarray, rows: int, frequency: float) -> None:
        counts = np.maximum(np.diff(edges) // rows, 1)
        starts = [np.linspace(*span, False) for span in zip(edges[:-1], edges[1:], counts, strict=True)]
        self.starts = np.concatenate(starts).astype(int)
        self.lengths = np.diff(self.starts, append=edges[-1])
        time = np.arange(edges[-1])
        position = (time + 0.5 - np.repeat(self.starts, self.lengths)) / np.repeat(self.lengths, self.lengths)
        # The taper keeps other tones, and this one's mirror image, out of the measurement.
        self.taper = np.sin(np.pi * position.astype(np.float32)) ** 2
        angle = (2 * np.pi * (frequency * time % 1)).astype(np.float32)
        self.wave = np.cos(angle) + 1j * np.sin(angle)

    def measure(self, table: np.ndarray) -> np.ndarray:
        """The complex c, (stretches, columns), for which the tone in each stretch is Re(c wave)."""
        sums = np.add.reduceat(table * (self.taper * self.wave.conj())[:, None], self.starts, dtype=complex)
        return 2 * sums / np.add.reduceat(self.taper, self.starts, dtype=float)[:, None]

    def tone(self, measured: np.ndarray, amplitude: np.ndarray) -> np.ndarray:
        """The tone of this complex amplitude in each column, turned to the phase that each stretch measured."""
        turns = np.exp(1j * np.angle(measured @ amplitude.conj())).astype(np.complex64)
        return np.outer(np.repeat(turns, self.lengths) * self.wave, amplitude.astype(np.complex64)).real
