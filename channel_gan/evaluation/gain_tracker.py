"""Takes fading and phase noise out of a residual, so that what is left is alike for every trajectory of one link."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from channel_gan.dsp.least_squares import least_squares
from channel_gan.dsp.signals import TINY, power, real_columns
from channel_gan.dsp.tracking import Track, fit_splines, track
from channel_gan.evaluation.outcome import Outcome
from channel_gan.evaluation.paths import Path
from channel_gan.evaluation.probes import envelope_curves
from channel_gan.evaluation.units import Units

NEGLIGIBLE = 1e-5  # The share of a carrier's power that must be new to those before it.
RECEIVER_RIDGE = 0.01
# A path between two samples spreads over the taps beside it. They are tried for a link with few columns.
SPREAD, MAX_TAPS, MAX_EIGENPATHS = 8, 48, 12
ROWS_PER_TAP, MAX_EIGENPATH_ROWS = 5, 60_000
TRANSMITTER_ROUNDS = 4


@dataclass(frozen=True)
class GainTracker:
    """Follows the gains of the same paths in the same way in a capture and in every draw for its x.

    It uses only `rows` of each, which `stretches` cuts into unbroken runs. All get the model's transmitter and
    receiver, as its draws show them, so that a wrong one is left in the capture's residual.
    """

    x: np.ndarray
    units: Units
    rows: np.ndarray
    stretches: list[slice]
    outputs: list[_Output]

    @classmethod
    def design(
        cls, at_rest: Outcome, draws: list[np.ndarray], paths: list[Path], runs: list[np.ndarray], oversampling: float
    ) -> GainTracker:
        """`at_rest` is the capture about the model's mean at rest. The `draws` show which paths move together."""
        x, rows, edges = at_rest.x, np.concatenate(runs), np.cumsum([0, *map(len, runs)])
        stretches, outputs = [slice(*span) for span in pairwise(edges.tolist())], []
        sides = np.stack([at_rest.y, *draws], axis=2)[rows]
        for output, mean in enumerate(at_rest.signal.T):
            own = [path for path in paths if path.output == output] or [replace(paths[0], output=output)]
            outputs.append(_Design(x, rows, stretches, sides[:, output], oversampling).choose(own, mean[rows]))
        return cls(x[rows], at_rest.units, rows, stretches, outputs)

    @property
    def has_common_gain(self) -> bool:
        return all(output.is_common for output in self.outputs)

    def follow(self, y: np.ndarray) -> Outcome:
        """`y` about its own trajectory. An output's first gain is that of its whole signal, or its strongest path."""
        y = y[self.rows]
        tracks = [output.track(y[:, [index]], self.stretches) for index, output in enumerate(self.outputs)]
        signal = y - np.hstack([each.residual for each in tracks])
        for index, output in enumerate(self.outputs):
            signal[:, [index]] += _receiver_terms(signal[:, [index]]) @ output.receiver
        gains = tuple(each.gains for each in tracks)
        return Outcome(self.x, signal, y - signal, self.units, gains, max(each.absorbed for each in tracks))


@dataclass(frozen=True)
class _Output:
    """`carriers` (n, modes) are what the gains multiply. `receiver` weighs an image and an offset that stay put."""

    carriers: np.ndarray
    is_common: bool
    spacing: int
    is_held: bool
    oversampling: float
    receiver: np.ndarray

    def track(self, y: np.ndarray, stretches: list[slice]) -> Track:
        if not self.is_held:
            return _splines(self.carriers, y, self.spacing, stretches)
        # Blocks start at another row in each trajectory, so they are looked for afresh.
        return track(self.carriers[:, None], y, self.oversampling, _edges(stretches))


@dataclass(frozen=True)
class _Design:
    """`sides` are one output on `rows`: the capture's in the first column, then the draws'."""

    x: np.ndarray
    rows: np.ndarray
    stretches: list[slice]
    sides: np.ndarray
    oversampling: float

    def choose(self, paths: list[Path], mean: np.ndarray) -> _Output:
        draw = self.sides[:, [1]]
        taps = self._taps(paths)
        choices = [(paths, _whitener(self._sent(self.x, paths)))]
        if (filters := self._eigenpaths(self._sent(self.x, taps))).shape[1] > 2:
            choices.append((taps, filters))
        trials = [(self._search(self._sent(self.x, own) @ filters, side=1), own, filters) for own, filters in choices]
        drawn, own, filters = min(trials, key=lambda trial: trial[0].score(self.oversampling))
        spacing = drawn.spacing  # The model may change much faster than the link does.
        sent = self._through_transmitter(own, filters, spacing)
        # A mean may hold a receiver's image and DC offset, which do not turn with the rest of it.
        tables = [[mean], [mean, mean.conj(), np.ones(len(mean))]] if mean.any() else []
        candidates = [table @ _whitener(table) for table in map(np.column_stack, [*tables, [sent, mean]])]
        fits = [_splines(carriers, draw, spacing, self.stretches) for carriers in candidates]
        best = int(np.argmin([fit.score(self.oversampling) for fit in fits]))
        found, rest = self._search(candidates[best]), fits[best].residual
        receiver = least_squares(_receiver_terms(draw - rest), rest, RECEIVER_RIDGE)
        return _Output(candidates[best], best < len(tables), found.spacing, found.is_held, self.oversampling, receiver)

    def _search(self, carriers: np.ndarray, side: int = 0) -> Track:
        """One side's best track, on the stretch with most signal."""
        rows = max(self.stretches, key=lambda rows: np.linalg.norm(carriers[rows, 0]))
        return track(carriers[rows, None], self.sides[rows, side, None], self.oversampling)

    def _sent(self, x: np.ndarray, paths: list[Path]) -> np.ndarray:
        table = np.column_stack([path.sent(x)[self.rows] for path in paths])
        return table.astype(complex, copy=False) if np.iscomplexobj(self.sides) else real_columns(table)

    def _taps(self, paths: list[Path]) -> list[Path]:
        shifts = sorted(range(-SPREAD, SPREAD + 1), key=abs)
        near = (Path(path.output, path.column, path.delay + shift, path.inverted) for shift in shifts for path in paths)
        return list(dict.fromkeys(near))[:MAX_TAPS]

    def _eigenpaths(self, taps: np.ndarray) -> np.ndarray:
        """Filters (taps, modes): the first tap, then those that make up the draws' filters in short blocks."""
        whitener, length = _whitener(taps), ROWS_PER_TAP * taps.shape[1]
        if not (blocks := min(len(taps), MAX_EIGENPATH_ROWS) // length):
            return whitener[:, :1]
        rows = np.linspace(0, len(taps) - length, blocks).astype(int)[:, None] + np.arange(length)
        design, sides = taps[rows] @ whitener, self.sides[rows, 1:]
        filters = least_squares(design, sides, ridge=1e-3)
        noise = np.mean(np.abs(sides - design @ filters) ** 2) / (length - design.shape[2])
        vectors, sizes, _ = np.linalg.svd(np.hstack(list(filters)), full_matrices=False)
        # Twice what the blocks' noise gives to every direction.
        strong = vectors[:, sizes**2 > 2 * noise * blocks * sides.shape[2]][:, :MAX_EIGENPATHS]
        chosen = np.column_stack([np.eye(len(strong), 1), strong])
        return whitener @ chosen @ _whitener(chosen) / np.sqrt(len(chosen))

    def _through_transmitter(self, paths: list[Path], filters: np.ndarray, spacing: int) -> np.ndarray:
        """The carriers, after the distortion and the image that fade with the signal in the first draw."""
        x = self.x
        terms = [*(x * envelope_curves(x)[1:]), x.conj()]
        # Without their part along x, which the gains would take up.
        terms = [term - x * np.mean(x.conj() * term, axis=0) / (power(x) + TINY) for term in terms]
        sent, *others = (self._sent(each, paths) @ filters for each in (x, *terms))
        for _ in range(TRANSMITTER_ROUNDS):
            fit = _splines(sent, self.sides[:, [1]], spacing, self.stretches)
            design = np.column_stack([np.sum(other * fit.gains, axis=1) for other in others])
            sent = sent + np.tensordot(least_squares(design, fit.residual, 1e-6)[:, 0], others, 1)
        return sent


def _splines(carriers: np.ndarray, y: np.ndarray, spacing: int, stretches: list[slice]) -> Track:
    return fit_splines(carriers[:, None], y, spacing, _edges(stretches))


def _edges(stretches: list[slice]) -> np.ndarray:
    return np.array([0, *(rows.stop for rows in stretches)])


def _receiver_terms(signal: np.ndarray) -> np.ndarray:
    offset = np.full_like(signal, np.sqrt(power(signal)))
    return np.hstack([signal.conj(), offset]) if np.iscomplexobj(signal) else offset


def _whitener(table: np.ndarray) -> np.ndarray:
    """Gram-Schmidt weights that make the columns uncorrelated and of unit power. Repeated ones are left out."""
    gram, kept = table.conj().T @ table / len(table), np.zeros((table.shape[1], 0))
    for index, unit in enumerate(np.eye(len(gram))):
        weights = unit - kept @ (kept.conj().T @ gram[:, index])
        if (size := (weights.conj() @ gram @ weights).real) > NEGLIGIBLE * gram[index, index].real:
            kept = np.column_stack([kept, weights / np.sqrt(size)])
    return kept
