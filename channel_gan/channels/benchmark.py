"""The benchmark of Fritschek and Schaefer (arXiv 2606.17893). Deviations are per real component."""

from dataclasses import dataclass
from typing import Any

from channel_gan.channels.memoryless import Memoryless, interleave


@dataclass(frozen=True)
class BenchmarkAwgn(Memoryless):
    deviation: float = 0.526

    def apply(self, x: Any, noise: Any, xp: Any) -> Any:
        return x + self.deviation * noise


@dataclass(frozen=True)
class Rayleigh(Memoryless):
    """Each real component has its own Rayleigh gain, of unit power."""

    deviation: float = 0.235

    def noise_width(self, width: int) -> int:
        return 3 * width

    def apply(self, x: Any, noise: Any, xp: Any) -> Any:
        u, v, additive = xp.split(noise, 3, axis=-1)
        return xp.sqrt((u * u + v * v) / 2) * x + self.deviation * additive


@dataclass(frozen=True)
class Sspa(Memoryless):
    """Rapp's solid-state amplifier on each I/Q pair: gain 5, saturation 1.5, smoothness 3."""

    deviation: float = 0.3251 / 2**0.5

    def apply(self, x: Any, noise: Any, xp: Any) -> Any:
        i, q = x[:, 0::2], x[:, 1::2]
        gain = 5 / (1 + ((i * i + q * q) * (5 / 1.5) ** 2) ** 3) ** (1 / 6)
        return interleave(gain * i, gain * q, xp) + self.deviation * noise


@dataclass(frozen=True)
class BlockFading(Memoryless):
    """Cyclic convolution of a row's I/Q pairs with complex Gaussian taps, drawn anew for each row."""

    deviation: float = 0.3162
    delays: tuple[int, ...] = (0, 1, 3)
    powers: tuple[float, ...] = (0.72, 0.20, 0.08)

    def noise_width(self, width: int) -> int:
        return width + 2 * len(self.delays)

    def apply(self, x: Any, noise: Any, xp: Any) -> Any:
        y = self.deviation * noise[:, 2 * len(self.delays) :]
        for tap, (delay, power) in enumerate(zip(self.delays, self.powers, strict=True)):
            real, imaginary = (noise[:, 2 * tap + part, None] * (power / 2) ** 0.5 for part in (0, 1))
            i, q = (xp.roll(x[:, part::2], delay, axis=1) for part in (0, 1))
            y = y + interleave(real * i - imaginary * q, real * q + imaginary * i, xp)
        return y


# Each channel with the width of its rows.
PUBLISHED: dict[str, tuple[Memoryless, int]] = {
    "awgn": (BenchmarkAwgn(), 7),
    "rayleigh": (Rayleigh(), 7),
    "sspa": (Sspa(), 8),
    "block_fading": (BlockFading(), 8),
}
