"""Finds a hidden state that changes slowly, and takes it out of the pairs so that the rest is a static channel."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from channel_gan.dataset.pairs import Pairs
from channel_gan.dsp.signals import complex_columns, real_columns
from channel_gan.layers.drift import Drift
from channel_gan.layers.mixer import Mixer
from channel_gan.learning.common_gain import CommonGain
from channel_gan.learning.drift_layer import Columns, build_drift
from channel_gan.learning.front_end import FrontEnd
from channel_gan.learning.paths import MAX_TAPS, MOST_LEFT, Paths, PathSearch
from channel_gan.learning.transmitter import refine_transmitter

MIN_ROWS = 2000
# The transmitter's distortion, the paths and the receiver each blur the others, so they are found in turns.
PATH_ROUNDS = 6
# So are a common gain and the response. Another turn must leave at most this share of the noise.
COMMON_ROUNDS, BETTER = 3, 0.9
# A simpler account, by I/Q pairs or by one gain, is preferred if it leaves at most this many times the noise.
PAIRS_AS_GOOD, COMMON_AS_GOOD = 1.2, 1.5
# The matrices here are small. On a busy machine, threads that wait for each other slow them down many times over.
one_thread = threadpool_limits.wrap(limits=1, user_api="blas")


class Drifting(NamedTuple):
    """The layers, and the pairs as they would be without the receiver and with the state at rest."""

    drift: Drift
    receiver: Mixer | None
    pairs: Pairs


@one_thread
def find_drift(pairs: Pairs, static: np.ndarray, rng: np.random.Generator) -> DriftSearch | None:
    """None unless some path fades. `static` is the best static fit of y."""
    if not (search := DriftSearch.start(pairs, static, pairs.are_complex, rng)):
        return None
    # An even number of real columns may be I/Q pairs, which then share a phase.
    may_pair = not (pairs.are_complex or pairs.x.shape[1] % 2 or pairs.y.shape[1] % 2)
    paired = DriftSearch.start(pairs, static, True, rng) if may_pair else None
    return paired if paired and paired.residual.var() < PAIRS_AS_GOOD * search.residual.var() else search


@dataclass
class DriftSearch:
    """Call `improve` with the static fit that started it, and then with that of the pairs that it last gave."""

    pairs: Pairs
    columns: Columns
    first_paths: Paths
    rng: np.random.Generator
    common: CommonGain | None = None
    rounds: int = 0
    at_rest: np.ndarray = field(init=False)  # The y that `improve` last gave.

    @classmethod
    def start(cls, pairs: Pairs, static: np.ndarray, is_complex: bool, rng: np.random.Generator) -> DriftSearch | None:
        origin = np.divide(pairs.x_layout.offset, pairs.x_layout.scale, dtype=np.float32)
        residual = _natural(pairs.y - static, is_complex)
        if len(residual) < MIN_ROWS or len(origin) // (1 + is_complex) * residual.shape[1] > MAX_TAPS:
            return None
        for inverted in (False, True) if is_complex else (False,):
            columns = Columns(origin, pairs.y.shape[1], is_complex, inverted)
            if paths := _path_search(pairs.x, columns).run(residual):
                return cls(pairs, columns, paths, rng)
        return None

    @property
    def paths(self) -> int:
        return self.first_paths.modes.shape[2]

    @property
    def residual(self) -> np.ndarray:
        """What the first paths leave of y, in real columns."""
        return real_columns(self.first_paths.tracked.noise)

    @one_thread
    def improve(self, static: np.ndarray) -> Drifting | None:
        y, static = (_natural(table, self.columns.is_complex) for table in (self.pairs.y, static))
        self.rounds += 1
        if self.rounds == 1:
            common = self._find_common(y, static)
            return self._around(common) if common else self._finish(y, static, self.first_paths)
        if not self.common or self.rounds > COMMON_ROUNDS:
            return None
        common = CommonGain.follow(y, static, self.common.front_end, self.first_paths.search.oversampling)
        return self._around(common) if common.tracked.noise_power < BETTER * np.var(self.at_rest - static) else None

    def _find_common(self, y: np.ndarray, static: np.ndarray) -> CommonGain | None:
        search, modes, tracked = self.first_paths
        strongest = search.regressors(modes[..., :1])[..., 0]
        # What the response gives where the strongest path gives nothing is added after the gain.
        centred = strongest - strongest.mean(axis=0)
        slope = np.mean(centred.conj() * static, axis=0) / (centred.var(axis=0) + 1e-12)
        offset = np.mean(static - slope * strongest, axis=0)
        offset = np.where(np.abs(offset) ** 2 > 0.01 * tracked.noise_power, offset, 0).astype(y.dtype)
        reference = static - offset if np.var(y - static) < np.var(y) / 2 else strongest
        common = CommonGain.follow(y, reference, FrontEnd(0 * offset, offset), search.oversampling)
        most = MOST_LEFT * np.var(y - static) if common.is_steady else COMMON_AS_GOOD * tracked.noise_power
        return common if common.tracked.noise_power < most and common.beats_a_path(self.rng) else None

    def _around(self, common: CommonGain) -> Drifting:
        """Looks for paths that fade apart from the common gain."""
        self.common, search = common, self.first_paths.search
        *_, y = common.describe(1)
        static = common.reference * np.vdot(common.reference, y) / np.vdot(common.reference, common.reference)
        if self.rounds == 1:
            static = static + search.static_fit(y - static)
        return self._finish(y, static, search.run(y - static))

    def _finish(self, y: np.ndarray, static: np.ndarray, paths: Paths | None) -> Drifting:
        """Learns the transmitter and, unless a common gain has shown it already, the receiver."""
        x, transmitter, received = self.pairs.x, None, (y, static)
        front_end = self.common.front_end if self.common else FrontEnd(0 * y[0], 0 * y[0])
        for _ in range(PATH_ROUNDS):
            if not paths:
                break
            search, modes, tracked = paths
            sender = refine_transmitter(transmitter, x, search.taps(modes), tracked, self.columns.inverted)
            refined = not self.common and front_end.refined(y - tracked.residual, tracked.residual)
            search = _path_search(x + sender.added(x), self.columns) if sender else search
            undone = [refined[0].undo(each) for each in received] if refined else [y, static]
            if not ((sender or refined) and (better := search.run(undone[0] - undone[1]))):
                break
            transmitter, paths, (y, static) = sender or transmitter, better, undone
            front_end = refined[0] if refined else front_end
        self.at_rest = static + paths.tracked.noise if paths else y
        pairs = replace(self.pairs, y=real_columns(self.at_rest).astype(np.float32))
        return Drifting(build_drift(self.columns, paths, transmitter, self.common, self.rng), front_end.layer(), pairs)


def _natural(table: np.ndarray, is_complex: bool) -> np.ndarray:
    return complex_columns(table) if is_complex else table


def _path_search(x: np.ndarray, columns: Columns) -> PathSearch:
    sent = _natural(x + columns.origin, columns.is_complex)
    return PathSearch(sent.conj() if columns.inverted else sent, columns.outputs // (1 + columns.is_complex))
