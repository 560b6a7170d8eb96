"""Finds a hidden state that changes slowly, and takes it out of the pairs so that the rest is a static channel."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from channel_gan.layers.drift import Drift
from channel_gan.layers.mixer import Mixer
from channel_gan.layout import complex_columns, real_columns
from channel_gan.learning.common_gain import CommonGain
from channel_gan.learning.front_end import FrontEnd
from channel_gan.learning.paths import MAX_TAPS, MOST_LEFT, PathSearch, describe_paths
from channel_gan.learning.shadowing import shadowing_lines
from channel_gan.learning.sinusoids import SINUSOIDS
from channel_gan.learning.tracking import Track
from channel_gan.learning.transmitter import Transmitter, refine_transmitter
from channel_gan.pairs import Pairs

MIN_ROWS = 2000
# The transmitter's distortion, the paths and the receiver each blur the others, so they are found in turns.
PATH_ROUNDS = 6
# So do a common gain and the response. Another turn must leave at most this share of the noise.
COMMON_ROUNDS, BETTER = 3, 0.9
# Real columns are taken for I/Q pairs if that leaves at most this many times the noise.
AS_GOOD = 1.2

Paths = tuple[np.ndarray, Track]


class Drifting(NamedTuple):
    """The layers, and the pairs as they would be without the receiver and with the state at rest."""

    drift: Drift
    receiver: Mixer | None
    pairs: Pairs


def find_drift(pairs: Pairs, static: np.ndarray, rng: np.random.Generator) -> DriftSearch | None:
    """None unless some path fades. `static` is the best static fit of y."""
    widths = pairs.x.shape[1], pairs.y.shape[1]
    if not (search := DriftSearch.start(pairs, static, pairs.are_complex, rng)):
        return None
    # An even number of real columns may be I/Q pairs, which then share a phase.
    is_paired = not (pairs.are_complex or widths[0] % 2 or widths[1] % 2)
    paired = DriftSearch.start(pairs, static, True, rng) if is_paired else None
    return paired if paired and paired.residual.var() < AS_GOOD * search.residual.var() else search


@dataclass
class DriftSearch:
    """Call `improve` with the static fit that started it, and then with that of the pairs that it last gave."""

    pairs: Pairs
    is_complex: bool
    inverted: bool
    search: PathSearch
    found: Paths
    rng: np.random.Generator
    common: CommonGain | None = None
    rounds: int = 0

    @classmethod
    def start(cls, pairs: Pairs, static: np.ndarray, is_complex: bool, rng: np.random.Generator) -> DriftSearch | None:
        natural = complex_columns if is_complex else np.asarray
        x, residual = natural(pairs.x + _origin(pairs)), natural(pairs.y - static)
        if len(x) < MIN_ROWS or x.shape[1] * residual.shape[1] > MAX_TAPS:
            return None
        for inverted in (False, True) if is_complex else (False,):
            search = PathSearch(x.conj() if inverted else x, residual.shape[1])
            if found := search.run(residual):
                return cls(pairs, is_complex, inverted, search, found, rng)
        return None

    @property
    def residual(self) -> np.ndarray:
        """What the first paths leave of y, in real columns."""
        return real_columns(self.found[1].residual / np.sqrt(1 - self.found[1].absorbed))

    def improve(self, static: np.ndarray) -> Drifting | None:
        y, static, self.rounds = self._natural(self.pairs.y), self._natural(static), self.rounds + 1
        if self.rounds == 1:
            return self._first(y, static, self.found)
        if not self.common or self.rounds > COMMON_ROUNDS:
            return None
        common = CommonGain.follow(y, static, self.common.front_end, self.search.oversampling)
        return self._around(common) if common.tracked.noise_power < BETTER * np.var(self.at_rest - static) else None

    def _natural(self, table: np.ndarray) -> np.ndarray:
        return complex_columns(table) if self.is_complex else table

    def _first(self, y: np.ndarray, static: np.ndarray, found: Paths) -> Drifting:
        strongest = self.search.regressors(found[0][..., :1])[..., 0]
        # What the response gives where the strongest path gives nothing is added after the gain.
        centred = strongest - strongest.mean(axis=0)
        slope = np.mean(centred.conj() * static, axis=0) / (centred.var(axis=0) + 1e-12)
        offset = np.mean(static - slope * strongest, axis=0)
        offset = np.where(np.abs(offset) ** 2 > 0.01 * found[1].noise_power, offset, 0).astype(y.dtype)
        reference = static - offset if np.var(y - static) < np.var(y) / 2 else strongest
        common = CommonGain.follow(y, reference, FrontEnd(0 * offset, offset), self.search.oversampling)
        most = MOST_LEFT * np.var(y - static) if common.is_steady else 1.5 * found[1].noise_power
        if common.tracked.noise_power < most and common.beats_a_path(self.rng):
            return self._around(common)
        return self._with_paths(y, static, found, FrontEnd(0 * offset, 0 * offset))

    def _around(self, common: CommonGain) -> Drifting:
        self.common = common
        *_, y = common.describe(1)
        static = common.reference * np.vdot(common.reference, y) / np.vdot(common.reference, common.reference)
        if self.rounds == 1:
            static = static + self.search.static_fit(y - static)
        return self._with_paths(y, static, self.search.run(y - static), common.front_end)

    def _with_paths(self, y: np.ndarray, static: np.ndarray, found: Paths | None, front_end: FrontEnd) -> Drifting:
        search, transmitter, received, unfaded = self.search, None, y, static
        for _ in range(PATH_ROUNDS if found else 0):
            assert found
            curve = refine_transmitter(transmitter, self.pairs.x, search.taps(found[0]), found[1], self.inverted)
            refined = not self.common and front_end.refined(y - found[1].residual, found[1].residual)
            if not (curve or refined):
                break
            again = self._search_behind(curve) if curve else search
            undone = [refined[0].undo(each) for each in (received, unfaded)] if refined else [y, static]
            if not (paths := again.run(undone[0] - undone[1])):
                break
            transmitter, search, found, (y, static) = curve or transmitter, again, paths, undone
            front_end = refined[0] if refined else front_end

        holds = {tracked.hold for tracked in (found and found[1], self.common and self.common.tracked) if tracked}
        hold = holds.pop() if len(holds) == 1 else 1
        taps, lines, settings = (
            np.zeros((1, search.padded.shape[1], y.shape[1], 0)),
            list[np.ndarray](),
            dict[str, Any](),
        )
        if found:
            taps, lines = describe_paths(search, *found, hold)
            y = static + found[1].residual / np.sqrt(1 - found[1].absorbed)
        if self.common:
            wander, settings, _ = self.common.describe(hold)
            lines = [*lines, *wander]
        elif found and (shadow := shadowing_lines(found[1], hold, self.rng)) is not None:
            # The paths give up the power that the shadowing adds on average.
            taps = taps * np.exp(-np.sum(shadow[0, 1] ** 2) / 2)
            lines, settings = [*lines, *shadow], {"noise_exponent": 0.0}
        self.at_rest = y
        drift = self._build(taps, lines, transmitter, hold=hold, **settings)
        return Drifting(drift, front_end.layer(), replace(self.pairs, y=real_columns(y).astype(np.float32)))

    def _search_behind(self, transmitter: Transmitter) -> PathSearch:
        sent = self._natural(self.pairs.x + _origin(self.pairs) + transmitter.added(self.pairs.x))
        return PathSearch(sent.conj() if self.inverted else sent, self.found[1].residual.shape[1])

    def _build(
        self, taps: np.ndarray, lines: list[np.ndarray], transmitter: Transmitter | None, **settings: Any
    ) -> Drift:
        length, inputs, outputs, paths = taps.shape
        taps = taps.swapaxes(2, 3).reshape(length, inputs, -1)
        if self.is_complex:
            inputs, outputs = 2 * inputs, 2 * outputs
            taps = np.kron(taps.real, np.eye(2)) + np.kron(taps.imag, [[0, 1], [-1, 0]])
            taps[:, 1::2] *= -1 if self.inverted else 1
        if transmitter:
            settings |= {"transmitter": transmitter.curve, "modulator": transmitter.modulator.layer()}
        drift = Drift(inputs, outputs, self.is_complex, length // 2, paths, len(lines) > paths, SINUSOIDS, **settings)
        frequencies, amplitudes = np.stack(lines, axis=1)
        drift.tune(frequencies, amplitudes, self.rng)
        if paths:
            drift.taps.assign(taps)
            drift.bias.assign(_origin(self.pairs) @ taps.sum(axis=0))
        return drift


def _origin(pairs: Pairs) -> np.ndarray:
    """Gains multiply x itself, so this offset, which standardising removed, is put back."""
    return np.divide(pairs.x_layout.offset, pairs.x_layout.scale, dtype=np.float32)
