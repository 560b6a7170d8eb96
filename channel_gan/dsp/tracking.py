"""Follows slowly varying gains through a capture. Arrays are real or complex, with rows in time order.

`edges` are the first row of each unbroken stretch, then n. Nothing carries over from one stretch to the next.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
from scipy import linalg, ndimage
from scipy.interpolate import BSpline

from channel_gan.dsp.block_boundaries import block_candidates
from channel_gan.dsp.least_squares import solve_normal

SELECTION_ROWS = 1 << 17
MAX_SPACING = 1 << 13
SPACING_STEP, COARSE_STEP = 1.35, 3
PROBED = 0.15
BLOCK_VALUES = 1 << 21
# A pause is this many rows below this share of the mean power.
SHORTEST_PAUSE, SILENT = 32, 0.02


@dataclass(frozen=True, eq=False)
class Track:
    """Gains (n, modes) and what they leave of the target, which is zero on rows that were not `used`.

    The gains are cubic splines with knots `spacing` rows apart or, if `is_held`, constant on blocks of that length,
    one of which starts `first` rows into each stretch. `is_blind` marks gaps too long to know the gains in.
    """

    gains: np.ndarray
    residual: np.ndarray
    spacing: int
    edges: np.ndarray
    used: np.ndarray
    is_held: bool = False
    first: int = 0
    is_blind: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    duty: float = 1.0  # The regressors' mean power, over that on the rows that are not blind.

    @property
    def knot_density(self) -> float:
        """Free values of one gain for each row. A spline has about two more in each stretch than it has intervals."""
        return 1 / self.spacing + (0 if self.is_held else 2 * (len(self.edges) - 2) / self.edges[-1])

    @property
    def absorbed(self) -> float:
        """The share of white noise that the gains take for signal."""
        return min(self.gains.shape[1] * self.knot_density / self.residual.shape[1], 0.9)

    @property
    def noise(self) -> np.ndarray:
        """The residual, at the power that it had before the gains took their share."""
        return self.residual / (1 - self.absorbed) ** 0.5

    @cached_property
    def noise_power(self) -> float:
        return float(np.mean(np.abs(self.residual) ** 2)) / ((1 - self.absorbed) * max(self.used.mean(), 1e-9))

    @property
    def hold(self) -> int:
        return self.spacing if self.is_held else 1

    @cached_property
    def seen(self) -> np.ndarray:
        """The gains on the rows that show them."""
        return self.gains[~self.is_blind]

    def stretches_of(self, series: np.ndarray) -> tuple[list[np.ndarray], int]:
        """A series that is as slow as the gains, on each run of rows that show it; and the rows between its values."""
        cuts = np.union1d(self.edges, np.flatnonzero(np.diff(self.is_blind)) + 1)
        runs = [(start, stop) for start, stop in pairwise(cuts) if not self.is_blind[start]]
        longest = max(stop - start for start, stop in runs)
        step = self.spacing if self.is_held else max(1, min(self.spacing // 2, longest // 8))
        return [series[start + min(step, stop - start) // 2 : stop : step] for start, stop in runs], step

    def noise_density(self, regressor_power: float, frequencies: np.ndarray) -> np.ndarray:
        """The two-sided spectrum of the noise in a gain, at frequencies in cycles a row."""
        level = self.noise_power * self.duty * self.knot_density * self.spacing / regressor_power
        if self.is_held:
            return np.full_like(frequencies, level)
        images = np.sinc(frequencies * self.spacing + np.arange(-2, 3)[:, None]) ** 8
        return level * images[2] / (images.sum(axis=0) + 1e-12)

    def optimism(self, oversampling: float) -> float:
        """How many times `noise_power` new rows would have, by generalised cross-validation."""
        return (1 - self.absorbed) / max(1 - oversampling * self.absorbed, 1e-3) ** 2

    def score(self, oversampling: float) -> float:
        """The error to expect on new rows. `oversampling` rows count as one."""
        return self.noise_power * self.optimism(oversampling)

    def extended(self, regressors: np.ndarray, target: np.ndarray, used: np.ndarray) -> Track:
        """On more rows, with nothing chosen anew. The rows that it had keep their values."""
        if self.is_held:
            more = _fit_blocks(regressors, target, self.spacing, self.first, self.edges, used)
        else:
            more = fit_splines(regressors, target, self.spacing, self.edges, used)
        own = self.used[:, None]
        gains, residual = np.where(own, self.gains, more.gains), np.where(own, self.residual, more.residual)
        return _with_gaps(replace(more, gains=gains, residual=residual), regressors)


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


def track(
    regressors: np.ndarray,
    target: np.ndarray,
    oversampling: float,
    edges: np.ndarray | None = None,
    used: np.ndarray | None = None,
) -> Track:
    """Least squares for target (n, outputs) = regressors (n, outputs, modes) @ gains[t], at the best spacing."""
    rows, outputs, modes = regressors.shape
    edges, used = _defaults(rows, edges, used)
    shortest = max(4, round(3 * oversampling * modes / outputs))
    longest = max(shortest, min(MAX_SPACING, rows // 8, SPACING_STEP * np.diff(edges).max()))
    spacings = np.unique(np.round(shortest * SPACING_STEP ** np.arange(30)).astype(int))

    def leading(rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return regressors[:rows], target[:rows], np.unique(np.minimum(edges, rows)), used[:rows]

    *some, some_edges, some_used = leading(SELECTION_ROWS)
    # Scattered rows are left out and predicted. A formula for that fails where the error follows the signal.
    run = round(2 * oversampling) - 1
    is_probe = (
        some_used
        & np.repeat(np.random.default_rng(0).random(len(some_used) // run + 1) < PROBED, run)[: len(some_used)]
    )
    spacings = spacings[spacings <= longest].tolist()

    @cache
    def probed(index: int) -> float:
        if not 0 <= index < len(spacings):
            return np.inf
        gains = fit_splines(some[0], some[1], spacings[index], some_edges, some_used & ~is_probe).gains
        return float(np.sum(np.abs(_left(some[0], some[1], gains, is_probe)) ** 2))

    start = 0
    for index in range(COARSE_STEP, len(spacings), COARSE_STEP):
        if probed(index) > 1.3 * probed(start := min(start, index, key=probed)):
            break
    best = fit_splines(regressors, target, spacings[_downhill(probed, start)], edges, used)
    longest_block = min(MAX_SPACING, int(np.diff(edges).max()) // 2)
    first_rows = leading(2 * SELECTION_ROWS)
    for length, first in block_candidates(best.residual[: 2 * SELECTION_ROWS], best.spacing, shortest, longest_block):
        error = cache(
            lambda first, length=length: _fit_blocks(*first_rows[:2], length, first, *first_rows[2:]).noise_power
        )
        held = _fit_blocks(regressors, target, length, _downhill(error, first), edges, used)
        best = min(best, held, key=lambda tracked: tracked.score(oversampling))
    return _with_gaps(best, regressors)


def _downhill(error: Callable[[int], float], place: int) -> int:
    while (better := min(place, place - 1, place + 1, key=error)) != place:
        place = better
    return place


def fit_splines(
    regressors: np.ndarray,
    target: np.ndarray,
    spacing: int,
    edges: np.ndarray | None = None,
    used: np.ndarray | None = None,
) -> Track:
    (edges, used), modes = _defaults(len(target), edges, used), regressors.shape[2]
    blocks = _Blocks(edges, spacing, 0)
    both, size = blocks.split(regressors, target, used), 4 * modes
    basis = BSpline.design_matrix((np.arange(spacing) + 0.5) / spacing, np.arange(-3.0, 5.0), 3).toarray()
    basis = basis.astype(np.float32)

    def normal_equations(part: np.ndarray) -> np.ndarray:
        design = (basis[:, None, :, None] * part[:, :, :, None, :modes]).reshape(len(part), -1, size)
        return design.conj().mT @ np.concatenate([design, part[..., modes].reshape(len(part), -1, 1)], axis=2)

    pieces = np.array_split(both, min(len(both), 1 + 4 * both.size // BLOCK_VALUES))
    local = np.concatenate([normal_equations(piece) for piece in pieces])
    # Each stretch has three knots more than it has blocks.
    first_knots = np.arange(len(both)) + 3 * np.repeat(np.arange(len(blocks.counts)), blocks.counts)
    band = np.zeros((size, (first_knots[-1] + 4) * modes), np.result_type(local, float))
    moments = np.zeros(band.shape[1], band.dtype)
    for column in range(size):
        band[size - 1 - column :, first_knots * modes + column] += local[:, : column + 1, column].T
        moments[first_knots * modes + column] += local[:, column, size]
    # A slight penalty on steps carries the gains across rows where nothing was sent.
    level = band[-1].real.mean() + 1e-30
    is_joined = np.ones(first_knots[-1] + 4, bool)
    is_joined[np.cumsum(blocks.counts + 3) - blocks.counts - 3] = False
    to_last = 1e-4 * level * np.repeat(is_joined, modes)
    band[-1] += to_last + np.roll(to_last, -modes) + 1e-6 * level
    band[-1 - modes] -= to_last
    knots = linalg.solveh_banded(band, moments).reshape(-1, modes).astype(both.dtype)
    gains = blocks.join(basis @ knots[first_knots[:, None] + np.arange(4)])
    return Track(gains, _left(regressors, target, gains, used), spacing, edges, used)


def _fit_blocks(
    regressors: np.ndarray, target: np.ndarray, length: int, first: int, edges: np.ndarray, used: np.ndarray
) -> Track:
    blocks, modes = _Blocks(edges, length, -first % length), regressors.shape[2]
    both = blocks.split(regressors, target, used).reshape(-1, length * target.shape[1], modes + 1)
    sums = both[..., :modes].conj().mT @ both
    # The ridge settles a block in which next to nothing was sent.
    held = solve_normal(sums[..., :modes], sums[..., modes:], 1e-5 * np.abs(sums[..., :modes]).max(axis=2).mean())
    gains = blocks.join(np.repeat(held.mT.astype(both.dtype), length, axis=1))
    return Track(gains, _left(regressors, target, gains, used), length, edges, used, True, first)


class _Blocks:
    """Each stretch, after `lead` empty rows, filled up to whole blocks of `length` rows."""

    def __init__(self, edges: np.ndarray, length: int, lead: int) -> None:
        self.length, self.counts = length, -(-(np.diff(edges) + lead) // length)
        places = length * (np.cumsum(self.counts) - self.counts) + lead
        spans = zip(edges[:-1].tolist(), edges[1:].tolist(), places.tolist(), strict=True)
        self.spans = [(slice(start, stop), slice(place, place + stop - start)) for start, stop, place in spans]

    def split(self, regressors: np.ndarray, target: np.ndarray, used: np.ndarray) -> np.ndarray:
        """(blocks, length, outputs, modes + 1)"""
        both = np.concatenate([regressors, target[..., None]], axis=2)
        both[~used] = 0
        padded = np.zeros((self.counts.sum() * self.length, *both.shape[1:]), both.dtype)
        for rows, places in self.spans:
            padded[places] = both[rows]
        return padded.reshape(-1, self.length, *both.shape[1:])

    def join(self, blocks: np.ndarray) -> np.ndarray:
        padded = blocks.reshape(-1, blocks.shape[-1])
        return np.concatenate([padded[places] for _, places in self.spans])


def _defaults(rows: int, edges: np.ndarray | None, used: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    return np.array([0, rows]) if edges is None else edges, np.ones(rows, bool) if used is None else used


def _left(regressors: np.ndarray, target: np.ndarray, gains: np.ndarray, used: np.ndarray) -> np.ndarray:
    residual = target - np.einsum("nom,nm->no", regressors, gains)
    residual[~used] = 0
    return residual


def _with_gaps(tracked: Track, regressors: np.ndarray) -> Track:
    def runs_of(mask: np.ndarray, rows: int) -> np.ndarray:
        return ndimage.maximum_filter1d(ndimage.minimum_filter1d(mask, rows | 1), rows | 1)

    energy = np.square(np.abs(regressors)).sum(axis=(1, 2))
    is_silent = (energy < SILENT * energy.mean()) | ~tracked.used
    is_blind = runs_of(is_silent, max(tracked.spacing * (1 if tracked.is_held else 2), SHORTEST_PAUSE))
    is_blind = is_blind if is_blind.mean() < 0.99 else np.zeros_like(is_blind)
    is_blind |= runs_of(~tracked.used, tracked.spacing // 2 if tracked.is_held else tracked.spacing)
    return replace(
        tracked, is_blind=is_blind, duty=float(energy.mean() / (np.mean((energy * tracked.used)[~is_blind]) + 1e-30))
    )
