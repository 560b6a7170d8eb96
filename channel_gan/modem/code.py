"""The size of a code, and the limits that its codewords must keep."""

from dataclasses import dataclass, field

import numpy as np
from keras import ops

from channel_gan.dataset.input_range import InputRange
from channel_gan.layers.base import Tensor

MAX_MESSAGES = 4096
PROJECTION_ROUNDS = 4


@dataclass(frozen=True)
class Code:
    """`messages` codewords, each `uses` rows of x. A codebook is real, `(messages, uses, width)`, I then Q.

    `power` is the most that a row may have on average, summed over its columns, so it is E|x|² for one complex column.
    Left at 0, it is the highest at which square QAM stays in `input_range`. `held` fixes real columns that are side
    conditions, such as an SNR, at a value; they carry no data and no power.
    """

    input_range: InputRange
    messages: int = 16
    uses: int = 1
    power: float = 0.0
    held: dict[int, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        low, high = self.input_range.low, self.input_range.high
        if not 2 <= self.messages <= MAX_MESSAGES or self.uses < 1:
            raise ValueError(
                f"A code needs 2 to {MAX_MESSAGES} messages and at least one use, not {self.messages} and {self.uses}."
            )
        for column, value in self.held.items():
            if not 0 <= column < len(low):
                raise ValueError(f"Column {column} cannot be held: the model has real columns 0 to {len(low) - 1}.")
            if not low[column] <= value <= high[column]:
                raise ValueError(
                    f"Column {column} is valid from {low[column]:g} to {high[column]:g}, not at {value:g}."
                )
        if not self.free.any():
            raise ValueError("Every column is held, which leaves none to carry data.")
        if self.power == 0:
            object.__setattr__(self, "power", self._highest_qam_power())
        least = float(np.sum(self.free * self.input_range.rest**2))
        if not least < self.power < np.inf:
            raise ValueError(f"The power must be finite and above {least:g} to fit the input range, not {self.power}.")

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.messages, self.uses, len(self.input_range.low)

    @property
    def free(self) -> np.ndarray:
        """1 for each real column that carries data, and 0 for each that is held."""
        return np.array([column not in self.held for column in range(self.shape[2])], "float32")

    @property
    def rms(self) -> float:
        """The RMS value of one real column that carries data."""
        return float(np.sqrt(self.power / self.free.sum()))

    def random_codebook(self, rng: np.random.Generator) -> np.ndarray:
        start = self._qam_centre() + self.rms * rng.standard_normal(self.shape)
        return ops.convert_to_numpy(self.project(start.astype("float32")))

    def mean_power(self, codebook: Tensor) -> Tensor:
        return ops.mean(ops.sum(ops.square(codebook * self.free), axis=-1))

    def project(self, codebook: Tensor) -> Tensor:
        """A nearby codebook that spends the power, as far as the input range lets it, and never leaves that range."""
        low, high = self._bounds()
        # Scaling about the range's point of least power, then clipping, can only end at or below the budget.
        origin = np.clip(0, low, high)
        spare = self.power - float(np.sum(self.free * origin**2))
        for _ in range(PROJECTION_ROUNDS):
            step = ops.clip(codebook, low, high) - origin
            square, cross = self.mean_power(step), ops.mean(ops.sum(step * origin, axis=-1))
            codebook = origin + step * (ops.sqrt(cross**2 + square * spare) - cross) / square
        return self._within_peak(ops.clip(codebook, low, high))

    def square_qam(self) -> np.ndarray:
        """Evenly spaced levels on each real dimension. With more dimensions than bits, each bit is repeated."""
        if self.messages.bit_count() != 1:
            raise ValueError(f"Square QAM needs a power of two messages, not {self.messages}.")
        unit, centre = self._unit_qam(), self._qam_centre()
        spare = self.power - np.sum(self.free * centre**2)
        codebook = centre + unit * np.sqrt(max(spare, 0) / np.mean(np.sum(unit**2, axis=-1)))
        if spare <= 0 or self.input_range.outside(codebook.reshape(-1, self.shape[2])).any():
            raise ValueError(
                f"Square QAM at a power of {self.power:g} does not fit the model's input range. "
                f"The highest power that fits is {self._highest_qam_power():.3g}."
            )
        return codebook.astype("float32")

    def _unit_qam(self) -> np.ndarray:
        """Square QAM from −1 to 1, with zeros in the held columns, for the next power of two messages."""
        bits, dimensions = (self.messages - 1).bit_length(), self.uses * int(self.free.sum())
        levels = [2 ** len(share) for share in np.array_split(range(bits), min(bits, dimensions))]
        grid = np.stack(np.meshgrid(*(np.arange(1 - count, count, 2) for count in levels), indexing="ij"), axis=-1)
        points = grid.reshape(2**bits, -1)[:, np.arange(dimensions) % len(levels)]
        codebook = np.zeros((2**bits, *self.shape[1:]))
        codebook[..., self.free == 1] = points.reshape(2**bits, self.uses, -1) / points.max()
        return codebook

    def _qam_centre(self) -> np.ndarray:
        """Zero, but the middle of a column that keeps one sign, as an intensity does."""
        low, high = self._bounds()
        return np.where(low * high < 0, 0, (low + high) / 2)

    def _highest_qam_power(self) -> float:
        (low, high), centre = self._bounds(), self._qam_centre()
        reach = np.minimum(high - centre, centre - low)[self.free == 1].min()
        if self.is_complex:
            reach = min(reach, min(self.input_range.peak) / np.sqrt(2))
        return float(np.mean(np.sum(self.free * (centre + reach * self._unit_qam()) ** 2, axis=-1)))

    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array([self.input_range.low, self.input_range.high], "float32")
        for column, value in self.held.items():
            low[column] = high[column] = value
        return low, high

    @property
    def is_complex(self) -> bool:
        return len(self.input_range.peak) < len(self.input_range.low)

    def _within_peak(self, codebook: Tensor) -> Tensor:
        if not self.is_complex:
            return codebook
        pairs = ops.reshape(codebook, (*self.shape[:2], -1, 2))
        peak = np.array(self.input_range.peak, "float32")[:, None]
        return ops.reshape(pairs * (peak / ops.maximum(ops.norm(pairs, axis=-1, keepdims=True), peak)), self.shape)
