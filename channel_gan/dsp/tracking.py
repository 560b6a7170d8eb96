"""Follows slowly varying gains through a capture. Arrays are real or complex, with rows in time order."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np
from scipy import linalg, ndimage
from scipy.interpolate import BSpline

from channel_gan.dsp.block_boundaries import block_candidates

SELECTION_ROWS = 1 << 16
MAX_SPACING = 1 << 13
BLOCK_VALUES = 1 << 21
# A pause is this many rows below this share of the mean power.
SHORTEST_PAUSE, SILENT = 32, 0.02


@dataclass(frozen=True)
class Track:
    """Gains (n, modes) and what they leave of the target.

    The gains are cubic splines with knots `spacing` rows apart or, if `is_held`, constant on blocks of that length.
    `is_blind` marks pauses in x that are too long for the gains to be known in them.
    """

    gains: np.ndarray
    residual: np.ndarray
    spacing: int
    is_held: bool = False
    is_blind: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))

    @property
    def absorbed(self) -> float:
        """The share of white noise that the splines take for signal."""
        return self.gains.shape[1] / (self.spacing * self.residual.shape[1])

    @property
    def noise(self) -> np.ndarray:
        """The residual, at the power that it had before the gains took their share."""
        return self.residual / (1 - self.absorbed) ** 0.5

    @property
    def noise_power(self) -> float:
        return float(np.mean(np.abs(self.residual) ** 2)) / (1 - self.absorbed)

    @property
    def hold(self) -> int:
        return self.spacing if self.is_held else 1

    @cached_property
    def seen(self) -> np.ndarray:
        """The gains on the rows that show them."""
        return self.gains[~self.is_blind]

    def floor(self, regressor_power: float, hold: int, frequencies: np.ndarray) -> np.ndarray:
        """The spectrum of the noise in every `hold`-th gain, at frequencies in cycles a value."""
        level = self.noise_power * (1 - self.is_blind.mean()) / (regressor_power * hold)
        if self.is_held:
            return level * (np.ones_like(frequencies) if hold > 1 else np.sinc(frequencies * self.spacing) ** 2)
        images = np.sinc(frequencies * self.spacing + np.arange(-2, 3)[:, None]) ** 8
        return level * images[2] / (images.sum(axis=0) + 1e-12)

    def score(self, oversampling: float) -> float:
        """Generalised cross-validation's estimate of the error on new rows. `oversampling` rows count as one."""
        return float(np.mean(np.abs(self.residual) ** 2)) / (1 - oversampling * self.absorbed) ** 2


def slow_modes(features: np.ndarray, target: np.ndarray, shortest: int, most: int) -> np.ndarray:
    """The filters (features, outputs, modes) whose gain stays correlated across a gap. Features must be white.

    Noise is not correlated across the gap, so it adds no bias. Blocks start at `shortest` rows.
    """
    sums = (features.conj()[:, :, None] * target[:, None]).reshape(len(target), -1)
    size, best, modes, step = sums.shape[1], 0.0, np.zeros((sums.shape[1], 0)), shortest
    while len(sums) // step >= 64:
        sums = sums[: len(sums) // step * step].reshape(-1, step, size).sum(axis=1)
        lagged = sums[:-2].T @ sums[2:].conj()
        values, vectors = np.linalg.eigh(lagged + lagged.conj().T)
        powers = np.sum(np.abs(sums) ** 2, axis=1)
        # The largest eigenvalue that chance gives, with room to spare.
        chance = (2 * np.sqrt(size) + 4) * np.sqrt(2 * powers[:-2] @ powers[2:]) / size + 1e-30
        found = values > chance
        if (evidence := np.log(values[found] / chance).sum()) > best:
            best, modes = evidence, vectors[:, found][:, ::-1][:, :most]
        step = 4
    return modes.reshape(features.shape[1], target.shape[1], -1)


def track(regressors: np.ndarray, target: np.ndarray, oversampling: float) -> Track:
    """Least squares for target (n, outputs) = regressors (n, outputs, modes) @ gains[t], with the best `score`."""
    _, outputs, modes = regressors.shape
    shortest = max(4, round(3 * oversampling * modes / outputs))
    spacings = np.unique(np.round(shortest * 1.35 ** np.arange(30)).astype(int))
    scores: dict[int, float] = {}
    for spacing in spacings[spacings <= max(shortest, min(MAX_SPACING, len(target) // 8))].tolist():
        rows = max(SELECTION_ROWS, 16 * int(spacings[spacings <= MAX_SPACING][-1]))
        scores[spacing] = fit_splines(regressors[:rows], target[:rows], spacing).score(oversampling)
        if scores[spacing] > 1.3 * min(scores.values()):
            break
    best = fit_splines(regressors, target, min(scores, key=scores.__getitem__))
    rows = max(SELECTION_ROWS, 32 * MAX_SPACING)
    for length, first in block_candidates(best.residual[:rows], best.spacing, shortest, MAX_SPACING):
        held = _align_blocks(regressors, target, length, first, rows)
        best = min(best, held, key=lambda tracked: tracked.score(oversampling))
    return replace(best, is_blind=_long_pauses(regressors, best.spacing * (1 if best.is_held else 2)))


def _long_pauses(regressors: np.ndarray, rows: int) -> np.ndarray:
    energy = np.square(np.abs(regressors)).sum(axis=(1, 2))
    rows = max(rows, SHORTEST_PAUSE) | 1
    is_blind = ndimage.maximum_filter1d(ndimage.minimum_filter1d(energy < SILENT * energy.mean(), rows), rows)
    return is_blind if is_blind.mean() < 0.99 else np.zeros_like(is_blind)


def _align_blocks(regressors: np.ndarray, target: np.ndarray, length: int, first: int, rows: int) -> Track:
    """Moves the blocks' start from near row `first` for as long as the leading `rows` gain by it."""

    @cache
    def error(first: int) -> float:
        return _fit_blocks(regressors[:rows], target[:rows], length, first).noise_power

    while (better := min(first, first - 1, first + 1, key=error)) != first:
        first = better
    return _fit_blocks(regressors, target, length, first)


def _fit_blocks(regressors: np.ndarray, target: np.ndarray, length: int, first: int) -> Track:
    (rows, outputs, modes), lead = regressors.shape, -first % length
    both = np.concatenate([regressors, target[..., None]], axis=2)
    both = np.pad(both, [(lead, -(lead + rows) % length), (0, 0), (0, 0)]).reshape(-1, length * outputs, modes + 1)
    sums = both[..., :modes].conj().mT @ both
    # The ridge settles a block in which next to nothing was sent.
    ridge = 1e-5 * np.abs(sums[..., :modes]).max(axis=2).mean() * np.eye(modes, dtype=np.float32)
    gains = np.repeat(np.linalg.solve(sums[..., :modes] + ridge, sums[..., modes:])[..., 0], length, axis=0)
    gains = gains[lead : lead + rows]
    return Track(gains, target - np.einsum("nom,nm->no", regressors, gains), length, is_held=True)


def fit_splines(regressors: np.ndarray, target: np.ndarray, spacing: int) -> Track:
    rows, outputs, modes = regressors.shape
    blocks, size = -(-rows // spacing), 4 * modes
    basis = BSpline.design_matrix((np.arange(spacing) + 0.5) / spacing, np.arange(-3.0, 5.0), 3).toarray()
    basis = basis.astype(np.float32)
    both = np.pad(np.concatenate([regressors, target[..., None]], axis=2), [(0, -rows % spacing), (0, 0), (0, 0)])
    both = both.reshape(blocks, spacing, outputs, modes + 1)

    def normal_equations(part: np.ndarray) -> np.ndarray:
        design = (basis[:, None, :, None] * part[:, :, :, None, :modes]).reshape(len(part), -1, size)
        return design.conj().mT @ np.concatenate([design, part[..., modes].reshape(len(part), -1, 1)], axis=2)

    pieces = np.array_split(both, min(blocks, 1 + 4 * both.size // BLOCK_VALUES))
    local = np.concatenate([normal_equations(piece) for piece in pieces])
    band = np.zeros((size, (blocks + 3) * modes), np.result_type(local, float))
    moments = np.zeros(band.shape[1], band.dtype)
    for column in range(size):
        band[size - 1 - column :, column::modes][:, :blocks] += local[:, : column + 1, column].T
        moments[column::modes][:blocks] += local[:, column, size]
    # A slight penalty on steps carries the gains across stretches where nothing was sent.
    penalty = 1e-4 * band[-1].real.mean()
    band[-1] += penalty * np.where((np.arange(len(moments)) - modes) % len(moments) < len(moments) - 2 * modes, 2, 1)
    band[-1 - modes] -= penalty
    knots = linalg.solveh_banded(band, moments).reshape(-1, modes).astype(both.dtype)
    windows = np.lib.stride_tricks.sliding_window_view(knots, 4, axis=0)
    gains = (basis @ windows.mT).reshape(-1, modes)[:rows]
    return Track(gains, target - np.einsum("nom,nm->no", regressors, gains), spacing)
