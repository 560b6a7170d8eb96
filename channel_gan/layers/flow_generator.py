"""The generator of `method="flow"`: a mean, a drifting state and learned noise, each present only if it was found."""

import math
from typing import Any

import numpy as np
from keras import ops

from channel_gan.layers.base import Tensor, register
from channel_gan.layers.bursts import Bursts
from channel_gan.layers.colour import Colour
from channel_gan.layers.drift import Drift
from channel_gan.layers.envelope import Envelope
from channel_gan.layers.learned_noise import LearnedNoise
from channel_gan.layers.mean_response import MeanResponse
from channel_gan.layers.mixer import Mixer
from channel_gan.layers.oscillators import SEED_WIDTH, Oscillators
from channel_gan.layers.part import Part
from channel_gan.layers.random_gains import RandomGains
from channel_gan.layers.tones import Tones
from channel_gan.layers.turning import polar, turn
from channel_gan.layers.windows import crop, to_columns, to_sequences, window


@register
class FlowGenerator(Part):
    """`y = receiver(drift(envelope(response(x)), noise)) + tones`, standardised.

    The noise is `colour(bursts * turn(gains(mixing @ shape(epsilon))))`.
    x is (batch, n + 2 memory, width), already padded. The noise depends on `noise_reach` rows of x on each side.
    If it is `turned`, it is drawn as radial and tangential parts, and then given the phase of the response.
    The columns of `noise` are epsilon, then the seed of the drift and the tones, then one for the bursts.
    """

    def __init__(
        self,
        response: MeanResponse,
        drift: Drift | None = None,
        colour: Colour | None = None,
        gains: RandomGains | None = None,
        shape: LearnedNoise | None = None,
        noise_reach: int = 0,
        turned: bool = False,
        envelope: Envelope | None = None,
        bursts: Bursts | None = None,
        receiver: Mixer | None = None,
        tones: Tones | None = None,
        **kwargs: Any,
    ) -> None:
        parts = {"response": response, "drift": drift, "colour": colour, "gains": gains, "shape": shape}
        parts |= {"envelope": envelope, "bursts": bursts, "receiver": receiver, "tones": tones}
        super().__init__({**parts, "noise_reach": noise_reach, "turned": turned}, **kwargs)
        self.receiver, self.tones = receiver, tones
        self.response, self.drift, self.colour, self.gains, self.shape = response, drift, colour, gains, shape
        self.noise_reach, self.turned, self.envelope, self.bursts = noise_reach, turned, envelope, bursts
        self.outputs = response.bias.shape[0]
        self.memory = max(noise_reach, *(part.reach for part in (response, envelope, drift) if part))
        self.noise_memory = (colour.length - 1 if colour else 0) + (bursts.length if bursts else 0)
        self.noise_width = self.outputs + (SEED_WIDTH if drift or tones else 0) + (1 if bursts else 0)
        self.mixing = self.add_weight(shape=(self.outputs, self.outputs), initializer="identity", name="mixing")

    def call(self, x: Tensor, noise: Tensor, *states: Tensor) -> Tensor:
        """`states`, one for each of `oscillators`, carry them into a later stretch of the same sequence."""
        y = self.static(x)
        conditions = self.conditions(x, y)
        z = to_columns(noise[..., : self.outputs])
        z = ops.matmul(self.mixing, self.shape(conditions, z) if self.shape else z)
        z = self.gains(conditions, z) if self.gains else z
        z = to_sequences(turn(z, to_columns(y)) if self.turned else z, y)
        z = z * self.bursts(noise[..., -1:]) if self.bursts else z
        z = self.colour(z) if self.colour else z
        states = states or self.starting_states(noise)
        y = self.drift(crop(x, self.memory - self.drift.reach), y, z, states[0]) if self.drift else y + z
        y = self.receiver(y) if self.receiver else y
        return self.tones(y, states[-1]) if self.tones else y

    def at_rest(self) -> FlowGenerator:
        """The same layers without the drift."""
        settings: dict[str, Any] = self._settings() | {"drift": None}
        generator = FlowGenerator(**settings)
        generator.mixing.assign(self.mixing)
        return generator

    def oscillators(self) -> list[Oscillators]:
        return [part for part in (self.drift, self.tones) if part]

    def starting_states(self, noise: Tensor) -> tuple[Tensor, ...]:
        return tuple(part.start(noise[:, 0, self.outputs : self.outputs + SEED_WIDTH]) for part in self.oscillators())

    def static(self, x: Tensor) -> Tensor:
        y = self.response(crop(x, self.memory - self.response.reach))
        return self.envelope(crop(x, self.memory - self.envelope.reach), y) if self.envelope else y

    def mean(self, x: Tensor) -> Tensor:
        y = self.static(x) * (self.drift.mean_gain() if self.drift else 1.0)
        return self.receiver(y) if self.receiver else y

    def conditions(self, x: Tensor, static: Tensor) -> Tensor:
        """What the noise may depend on, (conditions, batch n). With memory, the response sums up the far rows."""
        near = window(crop(x, self.memory - self.noise_reach), self.noise_reach)
        columns = to_columns(ops.concatenate([near, static], axis=-1) if self.response.reach else near)
        return ops.concatenate([polar(to_columns(static))[0] - 1, columns]) if self.turned else columns

    def log_density(self, x: Tensor, innovations: Tensor) -> Tensor:
        """Of the residual with its colour removed, (batch, n, outputs), at each level of noise: (batch, n, levels)."""
        static = self.static(x)
        conditions = self.conditions(x, static)
        densities = [
            self._log_density(static, conditions, innovations / level) - self.outputs * math.log(level)
            for level in (self.bursts.levels.tolist() if self.bursts else [1.0])
        ]
        return ops.concatenate(densities, axis=-1)

    def _log_density(self, static: Tensor, conditions: Tensor, innovations: Tensor) -> Tensor:
        z, log_scale = to_columns(innovations), 0.0
        if self.turned:
            z = turn(z, to_columns(static), back=True)
        if self.gains:
            z, log_scale = self.gains.invert(conditions, z)
        z = ops.solve_triangular(self.mixing, z, lower=True)
        log_scale = log_scale + ops.log(ops.diagonal(self.mixing))[:, None]
        if self.shape:
            z, log_derivative = self.shape.invert(conditions, z)
            log_scale = log_scale + log_derivative
        log_density = ops.sum(-0.5 * (z * z + float(np.log(2 * np.pi))) - log_scale, axis=0, keepdims=True)
        return to_sequences(log_density, innovations)
