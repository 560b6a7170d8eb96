"""Fits a cascade of a given size by variable projection.

The filters after the curves, and a plain linear path beside them, follow from the rest by least squares.
Levenberg-Marquardt steps therefore move only the curves and the filters before them.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from keras import ops
from scipy import fft, linalg

from channel_gan.dataset.pairs import Pairs
from channel_gan.layers.cascade import Cascade, bend, steps
from channel_gan.learning.regression import NormalEquations, chunks, design_of, predict, ridge_for, windows_of

# In nats for each real output: a step that gains less ends the descent.
SETTLED = 0.004
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1e-2, 1e-5, 100
# The change of a curve's input from which its slope is taken.
NUDGE = 1e-3


class Branches(NamedTuple):
    """`before` is (taps, inputs, branches × parts), and `curves` is (branches, parts, steps)."""

    before: np.ndarray
    curves: np.ndarray
    reach_after: int

    @property
    def reach(self) -> int:
        return len(self.before) // 2 + self.reach_after

    @property
    def unknowns(self) -> int:
        return self.before.size + self.curves.size

    def moved(self, step: np.ndarray) -> Branches:
        """`step` holds the taps of each filter in turn, and then the curves."""
        taps, curves = np.split(step, [self.before.size])
        taps = taps.reshape(self.before.shape[-1], -1).T.reshape(self.before.shape)
        return Branches(self.before + taps, self.curves + curves.reshape(self.curves.shape), self.reach_after)

    def bend(self, u: np.ndarray) -> np.ndarray:
        return ops.convert_to_numpy(bend(*(ops.convert_to_tensor(each, "float32") for each in (u, self.curves))))


class Projection:
    """`branches`, completed by least squares on the training rows of `pairs`."""

    def __init__(self, pairs: Pairs, linear_reach: int, branches: Branches) -> None:
        self.pairs, self.linear_reach, self.branches = pairs, linear_reach, branches
        self.reach = max(linear_reach, branches.reach)
        self.rows, reach_before = pairs.rows(self.reach)[0], len(branches.before) // 2
        near = windows_of(pairs.padded_x(reach_before))(np.arange(len(pairs.x)) + reach_before, reach_before)
        self.near = near.reshape(len(near), -1).T
        u = branches.before.reshape(len(self.near), -1).T.astype(np.float32) @ self.near
        self.u = u.reshape(*branches.curves.shape[:2], -1)
        bent = np.ascontiguousarray(branches.bend(self.u).reshape(u.shape).T)
        self.design = design_of((windows_of(pairs.x), linear_reach), (windows_of(bent), branches.reach_after))

    @cached_property
    def equations(self) -> NormalEquations:
        return NormalEquations(self.design, self.pairs.y, self.rows)

    @cached_property
    def power(self) -> float:
        """Of what is left on the training rows."""
        return self.equations.residual_power() + 1e-12

    @cached_property
    def weights(self) -> np.ndarray:
        return self.equations.solve(ridge=ridge_for(self.power))

    @property
    def taps(self) -> np.ndarray:
        """The linear path, (taps, inputs, outputs)."""
        return self.weights[1 : -self.after[..., 0].size].reshape(2 * self.linear_reach + 1, self.pairs.x.shape[1], -1)

    @property
    def after(self) -> np.ndarray:
        """The filters after the curves, (taps, branches × parts, outputs)."""
        taps, inner = 2 * self.branches.reach_after + 1, self.branches.before.shape[-1]
        return self.weights[-taps * inner :].reshape(taps, inner, -1).astype(np.float32)

    def errors(self, rows: np.ndarray) -> np.ndarray:
        return self.pairs.y[rows] - predict(self.design, self.weights, rows)

    def layer(self) -> Cascade:
        before, curves, reach_after = self.branches
        branches, parts, _ = curves.shape
        cascade = Cascade(before.shape[1], self.pairs.y.shape[1], branches, parts, len(before) // 2, reach_after)
        cascade.set_weights([before, curves, self.after])
        return cascade

    def descend(self, most_steps: int) -> Projection:
        """Take steps for as long as they gain."""
        best, damping = self, FIRST_DAMPING
        for _ in range(most_steps):
            curvature, slope = best._gauss_newton()
            # One scale for all taps and one for all curves, so that what few rows determine moves little.
            groups = np.split(np.diag(curvature), [self.branches.before.size])
            scale = np.diag(np.concatenate([np.full(len(group), abs(group.mean()) + 1e-20) for group in groups]))
            while True:
                step = np.linalg.solve(curvature + damping * scale, slope)
                moved = Projection(self.pairs, self.linear_reach, best.branches.moved(step))
                if moved.power < best.power:
                    break
                if (damping := 30 * damping) > MOST_DAMPING:
                    return best
            gain, best, damping = np.log(best.power / moved.power) / 2, moved, max(damping / 10, LEAST_DAMPING)
            if gain < SETTLED:
                break
        return best

    def _gauss_newton(self) -> tuple[np.ndarray, np.ndarray]:
        """JᵀJ and Jᵀr, where J is the Jacobian less what least squares could follow by itself."""
        features = np.concatenate([self.design(chunk).astype(np.float32) for chunk in chunks(self.rows)])
        errors = self.pairs.y[self.rows] - features @ self.weights.astype(np.float32)
        # What is added to the ridge covers the rounding of float32 products.
        penalty = (ridge_for(self.power) + 1e-7) * len(self.rows) * np.eye(len(self.weights))
        lower = linalg.cholesky(self.equations.gram + penalty, lower=True)
        curvature, slope = np.zeros(()), np.zeros(())
        for jacobian, error in zip(self._jacobians(), errors.T, strict=True):
            followed = linalg.solve_triangular(lower, (jacobian @ features).T, lower=True)
            curvature, slope = curvature + jacobian @ jacobian.T - followed.T @ followed, slope + jacobian @ error
        return curvature, slope

    def _jacobians(self) -> Iterator[np.ndarray]:
        """For each output, how it follows each unknown: (unknowns, training rows)."""
        branches, parts, rows = self.u.shape
        # `slopes` and `carriers` are (branches, part of the curve's output, part that is changed, rows).
        nudges, bend = NUDGE * np.eye(parts)[..., None], self.branches.bend
        slopes = np.stack([bend(self.u + nudge) - bend(self.u - nudge) for nudge in nudges], axis=2) / (2 * NUDGE)
        i, q = self.u[:, 0], self.u[:, -1]
        carriers = np.array([[i, -q], [q, i]]).transpose(2, 0, 1, 3) if parts == 2 else np.ones_like(slopes)
        levels = ops.convert_to_numpy(steps(ops.convert_to_tensor(self.u)))
        size = fft.next_fast_len(rows, real=True)
        spectra = [
            fft.rfft((factor[:, :, None] * signals).reshape(parts, -1, rows), size)
            for factor, signals in [*((slope, self.near) for slope in slopes), *zip(carriers, levels, strict=True)]
        ]
        for after in fft.rfft(self.after[::-1].T, size).reshape(-1, branches, parts, size // 2 + 1):
            filtered = (
                fft.irfft(np.einsum("pf,puf->uf", response, spectrum), size)
                for response, spectrum in zip([*after, *after], spectra, strict=True)
            )
            yield np.concatenate([np.take(each, self.rows + self.branches.reach_after, axis=1) for each in filtered])
