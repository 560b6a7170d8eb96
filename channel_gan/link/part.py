"""What a part of a link is, and what it works on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import ClassVar

from channel_gan.layers.base import Configured, Tensor
from channel_gan.layers.windows import crop

# Rows before and after. One of the two may be negative, for a window that leaves out the row itself.
type Context = tuple[int, int]
# Noise, (batch, n, outputs), to the log density of each row, (batch, n).
type Density = Callable[[Tensor], Tensor]


class Stage(IntEnum):
    """Where a part stands in a chain. Noise is shaped before anything fades, since it follows the static response."""

    RESPONSE = auto()
    THERMAL = auto()
    ECHOES = auto()
    NOISE = auto()
    TRANSMITTER = auto()
    FADING = auto()
    GAIN = auto()
    RECEIVER = auto()
    INTERFERENCE = auto()
    CONVERTER = auto()


@dataclass(frozen=True)
class Wave:
    """What passes down a chain, in standardised units. What is received at its end is `signal + noise`.

    `signal` and `noise` are (batch, n, outputs). `x` has `margin` more rows before and after, and so has `sent`,
    which is x as it leaves the transmitter for paths that fade.
    """

    x: Tensor
    sent: Tensor
    margin: Context
    signal: Tensor
    noise: Tensor = None

    def near(self, context: Context, sent: bool = False) -> Tensor:
        """x, or what is sent, with just these rows before and after those of the signal."""
        return crop(self.sent if sent else self.x, self.margin[0] - context[0], self.margin[1] - context[1])

    def plus(self, added: Tensor) -> Wave:
        return replace(self, signal=self.signal + added)


class Part(Configured):
    """One impairment. A part overrides only what it does: `respond` for the mean, `call` and `invert` for the rest."""

    kind: ClassVar[str]  # The name by which users forbid or force it.
    stage: ClassVar[Stage]
    is_hidden_state: ClassVar[bool] = False  # It changes in time, unseen, so that the chain has no likelihood.
    noise_columns: ClassVar[int] = 0  # Standard-normal values that it takes for each row.
    has_state: ClassVar[bool] = False  # It has `start` and `advance`, as `Oscillators` do.
    context: Context = (0, 0)  # Rows of x that it reads.
    signal_memory = 0  # Earlier rows of the signal that it reads.
    noise_memory = 0  # Earlier rows of noise that it reads.
    inverse_memory = 0  # Rows on each side that `log_density` reads.

    def respond(self, wave: Wave) -> Wave:
        """The wave with this part's mean effect on its signal."""
        return wave

    def call(self, wave: Wave, noise: Tensor = None, state: Tensor = None) -> Wave:
        """One draw, given the part's own columns of noise and its state on the first row."""
        return self.respond(wave)

    def invert(self, wave: Wave, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The noise as it was before this part, and the log-determinant of the part's effect on each row."""
        return noise, 0.0

    def log_density(self, wave: Wave, noise: Tensor, before: Density) -> Tensor:
        """Of the noise after this part, given the density of that `before` it."""
        undone, log_determinant = self.invert(wave, noise)
        return before(undone) - log_determinant
