"""The post's three channels, and two more shapes of noise. Each knows its exact distribution."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import stats


class ScalarChannel(ABC):
    @abstractmethod
    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One draw of y for each x."""

    @abstractmethod
    def cdf(self, y: np.ndarray, x: float) -> np.ndarray:
        """P(Y ≤ y | x)."""


@dataclass(frozen=True)
class Awgn(ScalarChannel):
    deviation: float = 1.0

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return x + self.deviation * rng.standard_normal(x.shape)

    def cdf(self, y: np.ndarray, x: float) -> np.ndarray:
        return stats.norm.cdf(y, x, self.deviation)


@dataclass(frozen=True)
class ChiSquared(ScalarChannel):
    """y = x + the sum of k squared standard normals."""

    k: int = 2

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return x + np.square(rng.standard_normal((self.k, *x.shape))).sum(axis=0)

    def cdf(self, y: np.ndarray, x: float) -> np.ndarray:
        return stats.chi2.cdf(y - x, self.k)


@dataclass(frozen=True)
class UniformFading(ScalarChannel):
    """y = αx, with α uniform on (0, 1)."""

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return x * rng.random(x.shape)

    def cdf(self, y: np.ndarray, x: float) -> np.ndarray:
        return stats.uniform.cdf(y, min(x, 0), abs(x))


@dataclass(frozen=True)
class TwoMode(ScalarChannel):
    """Gaussian noise around +offset with probability `upper_share`, else around -offset."""

    offset: float = 1.0
    deviation: float = 0.2
    upper_share: float = 0.3

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        centre = np.where(rng.random(x.shape) < self.upper_share, self.offset, -self.offset)
        return x + rng.normal(centre, self.deviation)

    def cdf(self, y: np.ndarray, x: float) -> np.ndarray:
        upper, lower = (stats.norm.cdf(y, x + centre, self.deviation) for centre in (self.offset, -self.offset))
        return self.upper_share * upper + (1 - self.upper_share) * lower


@dataclass(frozen=True)
class Laplace(ScalarChannel):
    scale: float = 0.5

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.laplace(x, self.scale)

    def cdf(self, y: np.ndarray, x: float) -> np.ndarray:
        return stats.laplace.cdf(y, x, self.scale)
