"""The chain so far, and what it leaves of the capture. Estimators read one draft and return another."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from keras import ops

from channel_gan.dataset.pairs import Pairs
from channel_gan.link.chain import HALF_LOG_TWO_PI, Chain, context_of
from channel_gan.link.evidence import robust_losses
from channel_gan.link.part import Part, Stage, Wave

# Rows that a part is run on at once, uncompiled.
BLOCK_ROWS = 1 << 15


@dataclass(frozen=True, eq=False)
class Finding:
    """A part, and what it accounts for in the capture. Tables have a row for each row of the capture.

    Attributes:
        effect: What it adds to y.
        noise: For a part that shapes noise, the noise as it was before it.
        charge: The nats that each row costs besides its noise: a log-determinant, or the price of a hidden state.
        is_standard: Whether that noise should now be standard normal.
        usable: The rows on which these hold, if that is fewer than its context says.
        evidence: What its estimator leaves for later ones.
    """

    part: Part
    effect: np.ndarray | None = None
    noise: Any = None
    charge: Any = 0.0
    is_standard: bool = False
    usable: np.ndarray | None = None
    evidence: Any = None


@dataclass(frozen=True, eq=False)
class Draft:
    """`findings` are in the order of their discovery. `memory` and `forced` are the user's options.

    `rounding` is faint noise that is added to y, so that even a noiseless link has a density.
    """

    pairs: Pairs
    memory: int | None = None
    forced: frozenset[str] = frozenset()
    rounding: np.ndarray | float = 0.0
    findings: Mapping[str, Finding] = field(default_factory=dict)
    _derived: dict[Callable, Any] = field(default_factory=dict, init=False)

    def __contains__(self, kind: str) -> bool:
        return kind in self.findings

    def __getitem__(self, kind: str) -> Finding:
        return self.findings[kind]

    def without(self, *kinds: str) -> Draft:
        kept = {kind: finding for kind, finding in self.findings.items() if kind not in kinds}
        return self if len(kept) == len(self.findings) else replace(self, findings=kept)

    def adding(self, part: Part, effect: np.ndarray | None = None, **more: Any) -> Draft:
        """With this part in place of any other of its kind."""
        return replace(self, findings={**self.without(part.kind).findings, part.kind: Finding(part, effect, **more)})

    def adding_response(self, part: Part, evidence: Any = None) -> Draft:
        """With a part that has no randomness, whose effect is found by running it."""
        rest = self.without(part.kind)
        effects = [part.respond(wave).signal - wave.signal[:, part.signal_memory :] for wave, _ in rest._waves(part)]
        return rest.adding(part, _joined(effects), evidence=evidence)

    def adding_noise(self, part: Part, given: np.ndarray | None = None, **more: Any) -> Draft:
        """With a part that shapes the noise that is left, or the noise `given`, which is undone by its inverse."""
        noises, charges = [], []
        for wave, own in self._waves(part, self.noise if given is None else given):
            noise, log_determinant = part.invert(wave, wave.noise)
            noises.append(noise[:, own])
            charges.append((log_determinant + ops.zeros_like(noise[..., 0]))[:, own])
        return self.adding(part, noise=_joined(noises), charge=_joined(charges), **more)

    def derived[Result](self, function: Callable[[Draft], Result]) -> Result:
        """`function` of this draft, computed once for all the estimators that need it."""
        if function not in self._derived:
            self._derived[function] = function(self)
        return self._derived[function]

    def chain(self) -> Chain:
        return Chain(self._parts, self.pairs.y.shape[1])

    def signal_before(self, stage: Stage) -> np.ndarray:
        effects = (each.effect for each in self.findings.values() if each.part.stage < stage)
        return sum((effect for effect in effects if effect is not None), np.zeros_like(self.pairs.y))

    @cached_property
    def signal(self) -> np.ndarray:
        """The static response."""
        return self.signal_before(Stage.NOISE)

    @cached_property
    def left(self) -> Pairs:
        """The pairs, with y less every effect, on the rows where that is known."""
        residual, usable = self.pairs.y + self.rounding, self.pairs.inner(*context_of(self._parts))
        for finding in self.findings.values():
            residual = residual if finding.effect is None else residual - finding.effect
            usable = usable if finding.usable is None else usable & finding.usable
        return replace(self.pairs, y=residual.astype(np.float32, copy=False), usable=usable)

    @property
    def noise(self) -> Any:
        """The residual, with every part that shapes noise undone."""
        undone = [finding.noise for finding in self.findings.values() if finding.noise is not None]
        return undone[-1] if undone else self.left.y

    def charges(self, rows: np.ndarray) -> np.ndarray:
        total = np.zeros(len(rows))
        for finding in self.findings.values():
            total += finding.charge if isinstance(finding.charge, float) else finding.charge[rows]
        return total

    def losses(self, rows: np.ndarray) -> np.ndarray:
        """Each row's negative log-likelihood, in nats. Until the noise has a model, only its size counts."""
        noise = self.noise[rows]
        if not any(finding.is_standard for finding in self.findings.values()):
            return robust_losses(noise) + self.charges(rows)
        return np.sum(np.square(noise, dtype=float) / 2 + HALF_LOG_TWO_PI, axis=1) + self.charges(rows)

    @property
    def _parts(self) -> list[Part]:
        """In the order of the chain. Noise is undone from the outside, so what was found last acts first."""
        parts = [finding.part for finding in reversed([*self.findings.values()])]
        return sorted(parts, key=lambda part: part.stage)

    def _waves(self, part: Part, noise: np.ndarray | None = None) -> Iterator[tuple[Wave, slice]]:
        """The capture as it reaches `part`, block by block, each with the rows that are its own."""
        margin, rows, overlap = context_of([part]), len(self.pairs.y), part.inverse_memory
        x, size = self.pairs.padded_x(*margin), max(BLOCK_ROWS, 4 * (overlap + sum(margin)))
        signal = np.pad(self.signal_before(min(part.stage, Stage.NOISE)), [(part.signal_memory, 0), (0, 0)])
        for start in range(0, rows, size):
            first, stop = max(start - overlap, 0), min(start + size + overlap, rows)
            tables = x[first : stop + sum(margin)], signal[first : stop + part.signal_memory]
            near, own = (ops.convert_to_tensor(table[None]) for table in tables)
            left = None if noise is None else ops.convert_to_tensor(noise[None, first:stop], "float32")
            wave = Wave(near, near, (margin[0] - part.signal_memory, margin[1]), own, left)
            yield wave, slice(start - first, start - first + size)


def best_on_training_rows(candidates: Iterable[Draft | None]) -> Draft | None:
    """For an estimator that has several ways to fit its part."""
    if not (drafts := [draft for draft in candidates if draft]):
        return None
    rows = np.flatnonzero(np.all([~drafts[0].pairs.is_held_out, *(draft.left.usable for draft in drafts)], axis=0))
    return min(drafts, key=lambda draft: draft.losses(rows).mean())


def _joined(blocks: list[Any]) -> np.ndarray:
    return np.concatenate([ops.convert_to_numpy(block)[0] for block in blocks])
