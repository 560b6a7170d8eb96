"""Finds the filters on x whose gains fade. Arrays are real or complex, (n, columns)."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import ndimage, signal
from threadpoolctl import threadpool_limits

from channel_gan.dataset.pairs import Pairs, thin
from channel_gan.dsp.least_squares import least_squares
from channel_gan.dsp.signals import complex_columns
from channel_gan.dsp.tracking import Track, slow_modes, track

MIN_ROWS = 2000
MAX_MEMORY = 16
# Taps searched, over all pairs of an input and an output.
MAX_TAPS = 160
MAX_PATHS = 24
MARGIN_ROWS = 65
SEARCH_VALUES = 1 << 23
# Modes are corrected if they have at most this many taps for each output.
MODE_ROUNDS, MAX_CORRECTED = 4, 200
# Shares of the unpredictable power that may be left: by the first paths, and by each later addition or correction.
FIRST_LEAVES, LATER_LEAVES = 0.92, 0.97
# An account by I/Q pairs is simpler, and is preferred if it leaves at most this many times the noise.
PAIRS_AS_GOOD = 1.2
# The matrices here are small. On a busy machine, threads that wait for each other slow them down many times over.
one_thread = threadpool_limits.wrap(limits=1, user_api="blas")


@dataclass(frozen=True, eq=False)
class Paths:
    """`modes`, (features, outputs, paths), are filters in the terms of their `search`. Training rows `tracked` them."""

    search: PathSearch
    modes: np.ndarray
    tracked: Track

    @cached_property
    def regressors(self) -> np.ndarray:
        return self.search.regressors(self.modes)


@one_thread
def find_paths(pairs: Pairs) -> Paths | None:
    """In what is left of y, reading the columns in whichever way explains it best. None unless some path fades."""

    def search(is_complex: bool) -> Paths | None:
        if len(pairs.y) < MIN_ROWS or pairs.x.shape[1] * pairs.y.shape[1] > MAX_TAPS * (4 if is_complex else 1):
            return None
        readings = (PathSearch(pairs, pairs.x, is_complex, bool(inverted)) for inverted in range(1 + is_complex))
        return next(filter(None, (reading.run(pairs.y) for reading in readings)), None)

    if not (paths := search(pairs.are_complex)):
        return None
    # An even number of real columns may be I/Q pairs, which then share a phase.
    paired = None if pairs.are_complex or pairs.x.shape[1] % 2 or pairs.y.shape[1] % 2 else search(True)
    return paired if paired and paired.tracked.noise_power < 2 * PAIRS_AS_GOOD * paths.tracked.noise_power else paths


class PathSearch:
    """Works on whitened windows of what was `sent`, in real columns. `inverted` paths read its conjugate."""

    def __init__(self, pairs: Pairs, sent: np.ndarray, is_complex: bool, inverted: bool) -> None:
        self.is_complex, self.inverted, self.edges = is_complex, inverted, pairs.edges
        # Gains multiply x itself, so its origin, lost in standardising, is put back.
        self.origin = np.divide(pairs.x_layout.offset, pairs.x_layout.scale, dtype=np.float32)
        x, outputs = self.natural(sent + self.origin), pairs.y.shape[1] // (1 + is_complex)
        self.memory = min(MAX_MEMORY, (MAX_TAPS // (x.shape[1] * outputs) - 1) // 2, pairs.longest_memory)
        self.usable = pairs.inner(self.memory, self.memory)
        self.training = self.usable & ~pairs.is_held_out
        self.padded = np.pad(x.conj() if inverted else x, [(self.memory, self.memory), (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(self.padded, 2 * self.memory + 1, axis=0).mT
        near = windows[: SEARCH_VALUES // (windows[0].size * outputs)].reshape(-1, windows[0].size)
        values, vectors = np.linalg.eigh(near.conj().T @ near / len(near))
        excited = values > 1e-4 * values[-1]
        self.whitener = vectors[:, excited] / np.sqrt(values[excited])
        self.features = near @ self.whitener
        varying = (column - column.mean() for column in x[: len(near)].T if (column != column[0]).any())
        self.oversampling = float(np.clip(min(map(_oversampling, varying), default=1.0), 1, 64))

    def natural(self, table: np.ndarray) -> np.ndarray:
        return complex_columns(table) if self.is_complex else table

    def taps(self, modes: np.ndarray) -> np.ndarray:
        """(length, inputs, outputs, modes)"""
        return np.tensordot(self.whitener, modes, 1).reshape(2 * self.memory + 1, -1, *modes.shape[1:])

    def regressors(self, modes: np.ndarray) -> np.ndarray:
        taps = self.taps(modes).astype(self.padded.dtype)[::-1]
        columns = zip(self.padded.T, taps.swapaxes(0, 1), strict=True)
        full = reduce(np.add, (signal.oaconvolve(column[:, None, None], own, axes=0) for column, own in columns))
        return full[2 * self.memory : len(self.padded)]

    def track(self, regressors: np.ndarray, target: np.ndarray) -> Track:
        return track(regressors, target, self.oversampling, self.edges, self.training)

    @one_thread
    def run(self, residual: np.ndarray) -> Paths | None:
        """Strong paths hide weak ones, so the search repeats on what they leave of `residual`, in real columns."""
        residual = self.natural(residual) * self.training[:, None]
        modes = np.zeros((self.features.shape[1], residual.shape[1], 0), self.features.dtype)
        if self.training.sum() < MIN_ROWS // 2:
            return None
        best, left, score = None, residual, _unpredictable_power(residual[self.training])
        while modes.shape[2] < MAX_PATHS:
            shortest, most = round(2 * self.oversampling), MAX_PATHS - modes.shape[2]
            more = slow_modes(self.features, left[: len(self.features)], shortest, most)
            if not more.size:
                break
            modes, tracked = self._follow(np.concatenate([modes, more], axis=2), residual)
            new_score = _unpredictable_power(tracked.noise[self.training]) * tracked.optimism(self.oversampling)
            if new_score > (LATER_LEAVES if best else FIRST_LEAVES) * score:
                break
            best, left, score = Paths(self, modes, tracked), tracked.residual, new_score
        return best

    def _follow(self, modes: np.ndarray, residual: np.ndarray) -> tuple[np.ndarray, Track]:
        """Tracks the modes, and mends them for as long as that pays."""
        for remaining in reversed(range(MODE_ROUNDS)):
            modes = np.linalg.qr(modes.reshape(-1, modes.shape[2]))[0].reshape(modes.shape)
            tracked = self.track(self.regressors(modes), residual)
            if not remaining or (mended := self._mend(modes, tracked)) is None:
                break
            modes = mended
        return modes, tracked

    def _mend(self, modes: np.ndarray, tracked: Track) -> np.ndarray | None:
        """The modes without those whose gain is only noise, or else corrected by least squares on their gains."""
        # Gains beside a gap are mostly noise, so they are left out.
        inner = tracked.gains[ndimage.minimum_filter1d(tracked.used, MARGIN_ROWS) & ~tracked.is_blind]
        inner = inner if len(inner) > len(tracked.seen) / 4 else tracked.seen
        powers, rotation = np.linalg.eigh(inner.conj().T @ inner / len(inner))
        fades = powers > min(2 * self.oversampling * tracked.noise_power * tracked.knot_density, powers[-1] / 2)
        if not fades.all():
            return modes @ rotation.conj()[:, fades][:, ::-1] if fades.any() else None
        if (unknowns := len(modes) * modes.shape[2]) > MAX_CORRECTED:
            return None
        rows = thin(np.flatnonzero(self.training[: len(self.features)]), 200 * unknowns)
        design = (self.features[rows, :, None] * tracked.gains[rows, None]).reshape(len(rows), -1)
        left = tracked.residual[rows]
        step = least_squares(design, left, 1e-5)
        if np.var(left - design @ step) > (LATER_LEAVES - self.oversampling * unknowns / len(rows)) * np.var(left):
            return None
        return modes + step.reshape(len(modes), modes.shape[2], -1).mT.astype(modes.dtype)


def _oversampling(column: np.ndarray) -> float:
    """Rows for each independent sample."""
    density = signal.welch(column, nperseg=128, detrend=False, return_onesided=False)[1] + 1e-20
    return float(np.mean(np.square(density / density.mean())))


def _unpredictable_power(residual: np.ndarray) -> float:
    """What is left after the best linear prediction, so that coloured noise is not mistaken for a changing gain."""
    density = signal.welch(residual[: 1 << 18], nperseg=64, detrend=False, return_onesided=False, axis=0)[1]
    return float(np.exp(np.log(density + 1e-3 * density.mean(axis=0) + 1e-11).mean()))
