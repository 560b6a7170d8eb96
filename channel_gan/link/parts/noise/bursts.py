"""Noise whose level jumps and then stays, as in the Gilbert-Elliott and Markov-Middleton models."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops
from scipy import special

from channel_gan.dataset.pairs import Pairs, thin
from channel_gan.dsp.markov import infer_states, log_likelihoods
from channel_gan.layers.base import Tensor, register
from channel_gan.link.draft import Draft
from channel_gan.link.evidence import is_gain
from channel_gan.link.memory import SELECTION_ROWS, current_row, unexplained
from channel_gan.link.part import Density, Part, Stage, Wave
from channel_gan.link.parts.noise.conditions import ROW_PARTS
from channel_gan.link.parts.noise.covariance import cholesky_root, whitened

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

MAX_LEVELS = 4
MAX_LENGTH = 1 << 14
FITTED_ROWS = 200_000
MOST_ROUNDS = 30
# The rounds end when no parameter changes by this share.
SETTLED = 0.01
# In nats a row: what the chain, and each further level, must gain.
WORTHWHILE = 0.01
# The least correlation between the sizes of neighbouring rows' noise that counts as bursts.
CLUSTERED = 0.04
# Levels within 5 dB of each other are more often the trace of a gain that wanders slightly.
LEAST_CONTRAST = 1.78
# A level is held for at least this many mean lifetimes before it lapses, which one in a thousand reaches.
LIFETIMES = 7


@register
class Bursts(Part):
    """A Markov chain of noise levels. On each row, with probability `renewal`, a level is drawn anew by `shares`.

    A draw looks back only `noise_memory` rows for the last renewal, so rows are drawn in parallel.
    The first row always renews, which makes the chain stationary.
    """

    kind, stage, noise_columns = "noise_bursts", Stage.NOISE, 1

    def __init__(self, levels: Sequence[float], shares: Sequence[float], renewal: float, **kwargs: Any) -> None:
        super().__init__({"levels": list(levels), "shares": list(shares), "renewal": renewal}, **kwargs)
        self.levels, self.shares, self.renewal = np.array(levels), np.array(shares), renewal
        self.doublings = int(np.ceil(np.log2(LIFETIMES / renewal)))
        self.noise_memory = self.inverse_memory = 1 << self.doublings

    def call(self, wave: Wave, noise: Tensor = None, state: Tensor = None) -> Wave:
        return replace(wave, noise=wave.noise * self.draw_levels(noise))

    def log_density(self, wave: Wave, noise: Tensor, before: Density) -> Tensor:
        by_level = [before(noise / level) - noise.shape[-1] * math.log(level) for level in self.levels.tolist()]
        return log_likelihoods(ops.stack(by_level, axis=-1), self.shares.astype("float32"), self.renewal, ops)

    def draw_levels(self, noise: Tensor) -> Tensor:
        level = ops.concatenate([self._draw(noise[:, :1], 1.0), self._draw(noise[:, 1:], self.renewal)], axis=1)
        for lag in (1 << doubling for doubling in range(self.doublings)):
            level = ops.where(level > 0, level, ops.pad(level, [[0, 0], [lag, 0], [0, 0]])[:, :-lag])
        return ops.where(level > 0, level, float(self.levels[self.shares.argmax()]))

    def _draw(self, noise: Tensor, renewal: float) -> Tensor:
        """A level, or zero on rows that do not renew."""
        bounds = special.ndtri(np.minimum(renewal * np.cumsum(self.shares), 1 - 1e-12))
        drawn = ops.zeros_like(noise)
        for bound, level in zip(bounds[::-1].tolist(), self.levels[::-1].tolist(), strict=True):
            drawn = ops.where(noise < bound, level, drawn)
        return drawn


def propose_bursts(draft: Draft, trainer: Trainer) -> Draft | None:
    """Where the other parts leave noise whose size clusters in time. It is fitted by expectation-maximisation."""
    bare, width, is_forced = draft.without(*ROW_PARTS), draft.pairs.y.shape[1], Bursts.kind in draft.forced
    train = draft.left.rows(1, 0)[0]
    rows = thin(train, SELECTION_ROWS // width)
    if not (is_forced or are_clustered(draft.noise[rows - 1], draft.noise[rows])):
        return None
    log_power = np.log(
        np.square(whitened(cholesky_root(bare.noise[train]), bare.noise)).mean(axis=1, keepdims=True) + 1e-9
    )
    # What x explains of the noise's size is no hidden state. In logarithms, the bursts hardly sway that fit.
    powers = replace(draft.left, y=np.exp(unexplained(draft.left, log_power, *current_row(draft.left), ridge=1e-4)))
    fitted = replace(powers, usable=powers.usable & ~powers.is_held_out).excerpt(FITTED_ROWS)
    best, best_score = None, -np.inf
    for count in range(2, MAX_LEVELS + 1):
        chain = _fit_chain(fitted, width, count)
        densities = _log_densities(fitted, width, chain.levels)
        score = log_likelihoods(densities, chain.shares, chain.renewal).mean()
        rival = max(best_score, log_likelihoods(densities, chain.shares, 1.0).mean())
        is_idle = score < rival + WORTHWHILE or chain.levels.max() < LEAST_CONTRAST * chain.levels.min()
        if is_idle and (best or not is_forced):
            break
        best, best_score = chain, score
    if not best:
        return None
    densities = _log_densities(powers, width, best.levels)
    posterior, _ = infer_states(densities, best.shares, best.renewal)
    states = (trainer.rng.random((len(posterior), 1)) > posterior.cumsum(axis=1)[:, :-1]).sum(axis=1)
    # The parts behind it see the noise at a level drawn from the posterior. Each row pays for having been told it.
    told = densities[np.arange(len(states)), states] - log_likelihoods(densities, best.shares, best.renewal)
    level = best.levels[states].astype(np.float32)
    return bare.adding(best, noise=bare.noise / level[:, None], charge=told + width * np.log(level))


def are_clustered(epsilon: np.ndarray, following: np.ndarray) -> bool:
    """Whether noise that should be independent and standard normal, (n, outputs), is large where the next row's is."""
    sizes = [np.minimum(np.square(each), 16).sum(axis=1) for each in (epsilon, following)]
    products = np.prod([(size - size.mean()) / (size.std() + 1e-9) for size in sizes], axis=0)
    return bool(is_gain(products) and products.mean() > CLUSTERED)


def _fit_chain(pairs: Pairs, width: int, count: int) -> Bursts:
    """`pairs.y` is each row's noise power."""
    usable = pairs.usable
    power, typical = pairs.y[usable, 0], np.median(pairs.y[usable])
    levels = np.sqrt(np.geomspace(typical / 2, np.quantile(power, 0.999) / 2 + typical, count))
    shares, renewal = np.full(count, 1 / count), 0.05
    for _ in range(MOST_ROUNDS):
        posterior, switch_rate = infer_states(_log_densities(pairs, width, levels), shares, renewal)
        posterior, last = posterior[usable] + 1e-9, np.log([*levels, *shares, renewal])
        levels, shares = np.sqrt(power @ posterior / posterior.sum(axis=0)), posterior.sum(axis=0) / posterior.sum()
        renewal = float(np.clip(switch_rate / (1 - shares @ shares), LIFETIMES / MAX_LENGTH, 1))
        if np.abs(np.log([*levels, *shares, renewal]) - last).max() < SETTLED:
            break
    return Bursts(levels.tolist(), shares.tolist(), renewal)


def _log_densities(pairs: Pairs, width: int, levels: np.ndarray) -> np.ndarray:
    """Of Gaussian noise at each level, up to a constant. A row that is not usable favours none."""
    return np.where(pairs.usable[:, None], -width * (pairs.y / (2 * levels**2) + np.log(levels)), 0)
