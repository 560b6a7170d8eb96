"""Finds the filters on x whose gains fade. Arrays are real or complex, (n, columns)."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

from channel_gan.dataset.pairs import thin
from channel_gan.dsp.tracking import Track, slow_modes, track
from channel_gan.learning.sinusoids import fading_lines

MAX_REACH = 16
# Taps searched, over all pairs of an input and an output.
MAX_TAPS = 160
MAX_PATHS = 24
SEARCH_VALUES = 1 << 23
# Modes are corrected if they have at most this many taps for each output.
MODE_ROUNDS, MAX_CORRECTED = 4, 200
# A state is kept if following it leaves at most this share of the unpredictable power. A slighter one is left
# in the noise, since a model with a state has no likelihood.
MOST_LEFT = 2 / 3


class Paths(NamedTuple):
    """`modes`, (features, outputs, paths), are filters in the terms of their `search`."""

    search: PathSearch
    modes: np.ndarray
    tracked: Track


class PathSearch:
    """Looks for filters on x whose gains fade. It works on whitened windows of x, and on one stretch of the capture."""

    def __init__(self, x: np.ndarray, outputs: int) -> None:
        self.reach = min(MAX_REACH, (MAX_TAPS // (x.shape[1] * outputs) - 1) // 2)
        self.padded = np.pad(x, [(self.reach, self.reach), (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(self.padded, 2 * self.reach + 1, axis=0).mT
        near = windows[: SEARCH_VALUES // (windows[0].size * outputs)].reshape(-1, windows[0].size)
        values, vectors = np.linalg.eigh(near.conj().T @ near / len(near))
        excited = values > 1e-4 * values[-1]
        self.whitener = vectors[:, excited] / np.sqrt(values[excited])
        self.features = near @ self.whitener
        varying = (column - column.mean() for column in x[: len(near)].T if (column != column[0]).any())
        liveliest = min(map(_oversampling, varying), default=1.0)
        self.oversampling = float(np.clip(liveliest, 1, 64))

    def taps(self, modes: np.ndarray) -> np.ndarray:
        """(length, inputs, outputs, modes)"""
        return np.tensordot(self.whitener, modes, 1).reshape(2 * self.reach + 1, -1, *modes.shape[1:])

    def regressors(self, modes: np.ndarray) -> np.ndarray:
        taps = self.taps(modes).astype(self.padded.dtype)[::-1]
        columns = zip(self.padded.T, taps.swapaxes(0, 1), strict=True)
        full = reduce(np.add, (signal.oaconvolve(column[:, None, None], own, axes=0) for column, own in columns))
        return full[2 * self.reach : len(self.padded)]

    def static_fit(self, y: np.ndarray) -> np.ndarray:
        mode = self.features.conj().T @ y[: len(self.features)] / len(self.features)
        return self.regressors(mode[..., None])[..., 0]

    def run(self, residual: np.ndarray) -> Paths | None:
        """Strong paths hide weak ones, so the search repeats on what is left."""
        modes = np.zeros((self.features.shape[1], residual.shape[1], 0), self.features.dtype)
        best, left, score = None, residual, _unpredictable_power(residual)
        while modes.shape[2] < MAX_PATHS:
            shortest, most = round(2 * self.oversampling), MAX_PATHS - modes.shape[2]
            more = slow_modes(self.features, left[: len(self.features)], shortest, most)
            if not more.size:
                break
            modes, tracked = self._follow(np.concatenate([modes, more], axis=2), residual)
            new_score = _unpredictable_power(tracked.residual) / (1 - self.oversampling * tracked.absorbed) ** 2
            if new_score > (0.97 if best else MOST_LEFT) * score:
                break
            best, left, score = Paths(self, modes, tracked), tracked.residual, new_score
        return best

    def _follow(self, modes: np.ndarray, residual: np.ndarray) -> tuple[np.ndarray, Track]:
        """Tracks the modes, and mends them for as long as that pays."""
        for remaining in reversed(range(MODE_ROUNDS)):
            modes = np.linalg.qr(modes.reshape(-1, modes.shape[2]))[0].reshape(modes.shape)
            tracked = track(self.regressors(modes), residual, self.oversampling)
            if not remaining or (mended := self._mend(modes, tracked)) is None:
                break
            modes = mended
        return modes, tracked

    def _mend(self, modes: np.ndarray, tracked: Track) -> np.ndarray | None:
        """The modes without those whose gain is only noise, or else corrected by least squares on their gains."""
        powers, rotation = np.linalg.eigh(tracked.gains.conj().T @ tracked.gains / len(tracked.gains))
        fades = powers > min(2 * self.oversampling * tracked.noise_power / tracked.spacing, powers[-1] / 2)
        if not fades.all():
            return modes @ rotation.conj()[:, fades][:, ::-1] if fades.any() else None
        if (unknowns := len(modes) * modes.shape[2]) > MAX_CORRECTED:
            return None
        rows = thin(np.arange(len(self.features)), 200 * unknowns)
        design = (self.features[rows, :, None] * tracked.gains[rows, None]).reshape(len(rows), -1)
        left = tracked.residual[rows]
        step = np.linalg.lstsq(design.conj().T @ design, design.conj().T @ left, rcond=1e-5)[0]
        if np.var(left - design @ step) > (0.97 - self.oversampling * unknowns / len(rows)) * np.var(left):
            return None
        return modes + step.reshape(len(modes), modes.shape[2], -1).mT


def describe_paths(paths: Paths, hold: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """The taps and the lines of paths whose gains are uncorrelated. The lines advance once in `hold` rows."""
    search, modes, tracked = paths
    # Pauses are faded out smoothly, since a jump would pass for fast fading.
    weights = 1.0 - tracked.is_blind[::hold]
    for _ in range(2):
        weights = ndimage.uniform_filter1d(weights, max(1, tracked.spacing // hold))
    gains = (tracked.gains[::hold] - tracked.seen.mean(axis=0)) * (weights / np.sqrt(np.mean(weights**2)))[:, None]
    rotation = np.linalg.eigh(gains.conj().T @ gains)[1][:, ::-1]
    lines = [fading_lines(gain, partial(tracked.floor, 1.0, hold)) for gain in (gains @ rotation).T]
    taps = search.taps(modes @ rotation.conj())
    strength = np.square(np.abs(taps)).sum(axis=(1, 2)) @ [np.sum(line[1] ** 2) for line in lines]
    distance = np.abs(np.arange(-search.reach, search.reach + 1))
    # Taps far below the noise are only the search's own error.
    needed = strength > max(0.02 * tracked.noise_power, 1e-4 * strength.max())
    return taps[distance <= distance[needed].max(initial=0)], lines


def _oversampling(column: np.ndarray) -> float:
    """Rows for each independent sample."""
    density = signal.welch(column, nperseg=128, detrend=False, return_onesided=False)[1] + 1e-20
    return float(np.mean(np.square(density / density.mean())))


def _unpredictable_power(residual: np.ndarray) -> float:
    """What is left after the best linear prediction, so that coloured noise is not mistaken for a changing gain."""
    density = signal.welch(residual[: 1 << 18], nperseg=64, detrend=False, return_onesided=False, axis=0)[1]
    return float(np.exp(np.log(density + 1e-3 * density.mean(axis=0) + 1e-11).mean()))
