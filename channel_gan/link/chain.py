"""A link as a list of parts. Everything here follows from that list, and names no kind of part."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from keras import ops

from channel_gan.layers.base import Configured, Tensor, register
from channel_gan.layers.windows import crop
from channel_gan.link.oscillators import SEED_WIDTH
from channel_gan.link.part import Context, Density, Part, Wave

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def context_of(parts: Iterable[Part]) -> Context:
    """The rows of x, before and after, on which a row of the parts' output depends."""
    before = after = 0
    for part in parts:
        before, after = max(before + part.signal_memory, part.context[0]), max(after, part.context[1])
    return before, after


@register
class Chain(Configured):
    """Standardised x, (batch, n, width) with its `context` added at the ends, to standardised y, (batch, n, outputs).

    The columns of `noise` are one for each output; then SEED_WIDTH, if any part has a state; then the parts' own.
    """

    def __init__(self, parts: Sequence[Part], outputs: int, **kwargs: Any) -> None:
        super().__init__({"parts": list(parts), "outputs": outputs}, **kwargs)
        self.parts, self.outputs = list(parts), outputs
        self.context = context_of(parts)
        self.noise_memory = sum(part.noise_memory for part in parts)
        self.inverse_memory = sum(part.inverse_memory for part in parts)
        self.time_varying = any(part.is_hidden_state for part in parts)
        self._shared_columns = outputs + (SEED_WIDTH if self.stateful_parts() else 0)
        self.noise_width = self._shared_columns + sum(part.noise_columns for part in parts)

    def call(self, x: Tensor, noise: Tensor, *states: Tensor) -> Tensor:
        """`states`, one for each stateful part, carry them into a later stretch of the same sequence."""
        wave = self._silence(x, noise[..., : self.outputs])
        remaining, first = list(states or self.starting_states(noise)), self._shared_columns
        for part in self.parts:
            own, first = noise[..., first : first + part.noise_columns], first + part.noise_columns
            wave = part.call(wave, own, remaining.pop(0) if part.has_state else None)
        return wave.signal + wave.noise

    def mean(self, x: Tensor) -> Tensor:
        return self._mean_waves(x)[-1].signal

    def log_density(self, x: Tensor, y: Tensor) -> Tensor:
        """log p(y[t] | x, y[:t]), as (batch, n). Each part undoes itself, from the last to the first."""
        *waves, last = self._mean_waves(x)
        density: Density = lambda noise: ops.sum(-0.5 * noise * noise - HALF_LOG_TWO_PI, axis=-1)  # noqa: E731
        for part, wave in zip(self.parts, waves, strict=True):
            density = partial(part.log_density, wave, before=density)
        return density(y - last.signal)

    def at_rest(self) -> Chain:
        """The same layers, but for those that are hidden states."""
        return Chain([part for part in self.parts if not part.is_hidden_state], self.outputs)

    def stateful_parts(self) -> list[Any]:
        return [part for part in self.parts if part.has_state]

    def starting_states(self, noise: Tensor) -> list[Tensor]:
        return [part.start(noise[:, 0, self.outputs : self._shared_columns]) for part in self.stateful_parts()]

    def _silence(self, x: Tensor, noise: Tensor = None) -> Wave:
        """The signal begins early, by as many rows as the parts will look back along it."""
        margin = self.context[0] - sum(part.signal_memory for part in self.parts), self.context[1]
        batch, rows, _ = ops.shape(crop(x, *margin))
        return Wave(x, x, margin, ops.zeros((batch, rows, self.outputs)), noise)

    def _mean_waves(self, x: Tensor) -> list[Wave]:
        waves = [self._silence(x)]
        for part in self.parts:
            waves.append(part.respond(waves[-1]))
        return waves
