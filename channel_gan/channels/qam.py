"""Constellations, and the two complex channels of the paper that the post reviews (arXiv 1805.06350)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from channel_gan.channels.memoryless import Memoryless, interleave


def bpsk() -> np.ndarray:
    return np.array([-1.0, 1.0])


def square_qam(order: int) -> np.ndarray:
    """The complex points, at unit mean power. Order 4 is QPSK."""
    side = round(order**0.5)
    if side < 2 or side * side != order:
        raise ValueError(f"A square constellation has 4, 16, 64, ... points, but received {order}.")
    levels = np.arange(side) - (side - 1) / 2
    points = np.add.outer(levels, 1j * levels).ravel()
    return points / np.sqrt(np.mean(np.abs(points) ** 2))


def draw_symbols(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return points[rng.integers(len(points), size=count)]


def noise_deviation(snr_db: float) -> float:
    """Per real component, for a complex signal of unit power."""
    return (10 ** (-snr_db / 10) / 2) ** 0.5


@dataclass(frozen=True)
class ComplexAwgn(Memoryless):
    snr_db: float = 10.0

    def apply(self, x: Any, noise: Any, xp: Any) -> Any:
        return x + noise_deviation(self.snr_db) * noise


@dataclass(frozen=True)
class NonlinearLink(Memoryless):
    """An amplifier, then a phase offset, white phase noise and AWGN. Angles are in radians.

    AM/AM is Rapp's curve with smoothness 2. AM/PM is Saleh's, `am_pm * r² / (1 + r²)`.
    """

    snr_db: float = 20.0
    saturation: float = 1.4
    am_pm: float = 0.35
    phase_offset: float = 0.15
    phase_deviation: float = 0.07

    def noise_width(self, width: int) -> int:
        return width + width // 2

    def apply(self, x: Any, noise: Any, xp: Any) -> Any:
        i, q = x[:, 0::2], x[:, 1::2]
        power, width = i * i + q * q, x.shape[1]
        gain = (1 + (power / self.saturation**2) ** 2) ** -0.25
        phase = self.am_pm * power / (1 + power) + self.phase_offset + self.phase_deviation * noise[:, width:]
        cos, sin = gain * xp.cos(phase), gain * xp.sin(phase)
        return interleave(i * cos - q * sin, i * sin + q * cos, xp) + noise_deviation(self.snr_db) * noise[:, :width]
