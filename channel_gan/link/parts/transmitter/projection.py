"""Fits Wiener-Hammerstein branches of a given size by variable projection.

The filters after the curves, and a plain linear path beside them, follow from the rest by least squares.
Levenberg-Marquardt steps therefore move only the curves and the filters before them. SciPy's solver would need the
whole Jacobian at once, and could not stop at a gain in nats.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import fft

from channel_gan.dataset.pairs import Pairs
from channel_gan.dsp.least_squares import NormalEquations, chunks, predict, solve_normal
from channel_gan.dsp.priors import dither, most_probable, roughness
from channel_gan.link.memory import WindowDesign, Windows
from channel_gan.link.parts.transmitter.curves import apply_curves, curve_terms, smooth_basis

# In nats for each real output: a step that gains less ends the descent.
SETTLED = 0.004
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1e-2, 1e-5, 100
# The change of a curve's input from which its slope is taken.
NUDGE = 1e-3
# The search uses a light, even ridge, as a share of the one on distant taps.
SEARCH_RIDGE = 0.2


class Branches(NamedTuple):
    """`before` is (taps, inputs, branches × parts), and `curves` is (branches, parts, steps)."""

    before: np.ndarray
    curves: np.ndarray
    memory_after: int

    @property
    def memory(self) -> int:
        return len(self.before) // 2 + self.memory_after

    @property
    def unknowns(self) -> np.ndarray:
        """The taps of each filter in turn, and then the curves."""
        return np.append(self.before.reshape(-1, self.before.shape[-1]).T, self.curves)

    def at(self, unknowns: np.ndarray) -> Branches:
        taps, curves = np.split(unknowns, [self.before.size])
        taps = taps.reshape(self.before.shape[-1], -1).T.reshape(self.before.shape)
        return Branches(taps, curves.reshape(self.curves.shape), self.memory_after)

    def distort(self, u: np.ndarray) -> np.ndarray:
        return apply_curves(u.astype(np.float32, copy=False), self.curves.astype(np.float32))


class Projection:
    """`branches`, completed by least squares on the training rows of `pairs`."""

    def __init__(self, pairs: Pairs, linear_memory: int, branches: Branches) -> None:
        self.pairs, self.linear_memory, self.branches = pairs, linear_memory, branches
        self.memory = max(linear_memory, branches.memory)
        self.rows = pairs.rows(self.memory)[0]
        near = Windows(pairs.x)(np.arange(len(pairs.x)), len(branches.before) // 2)
        self.near = near.reshape(len(near), -1).T
        u = branches.before.reshape(len(self.near), -1).T.astype(np.float32) @ self.near
        self.u = u.reshape(*branches.curves.shape[:2], -1)
        distorted = np.ascontiguousarray(branches.distort(self.u).reshape(u.shape).T)
        self.design = WindowDesign((Windows(pairs.x), linear_memory), (Windows(distorted), branches.memory_after))
        self.linear_size = 1 + (2 * linear_memory + 1) * pairs.x.shape[1]

    @cached_property
    def equations(self) -> NormalEquations:
        return NormalEquations(self.design, self.pairs.y, self.rows)

    @cached_property
    def power(self) -> float:
        """Of what is left on the training rows."""
        return self.equations.residual_power() + 1e-12

    @cached_property
    def weights(self) -> np.ndarray:
        return self.equations.solve(ridge=SEARCH_RIDGE * dither(self.power))

    @property
    def taps(self) -> np.ndarray:
        """The linear path, (taps, inputs, outputs)."""
        return self.weights[1 : self.linear_size].reshape(2 * self.linear_memory + 1, self.pairs.x.shape[1], -1)

    @property
    def after(self) -> np.ndarray:
        """The filters after the curves, (taps, branches × parts, outputs)."""
        shape = 2 * self.branches.memory_after + 1, self.branches.before.shape[-1], -1
        return self.weights[self.linear_size :].reshape(shape).astype(np.float32)

    def errors(self, rows: np.ndarray) -> np.ndarray:
        return self.pairs.y[rows] - predict(self.design, self.weights, rows)

    def without_mean_gain(self) -> Branches:
        """With curves that only distort. The linear path then has all the linear response, and its priors govern it."""
        u, v = (each[:, 0] + 1j * each[:, 1:].sum(axis=1) for each in (self.u, self.branches.distort(self.u)))
        u = u - u.mean(axis=1, keepdims=True) * (self.u.shape[1] == 1)
        gain, curves = np.vecdot(u, v) / (np.vecdot(u, u) + 1e-20), self.branches.curves.copy()
        curves[..., -1] -= np.column_stack([gain.real, gain.imag])[:, : curves.shape[1]]
        return self.branches._replace(curves=curves)

    def descend(self, most_steps: int) -> Projection:
        """Take steps for as long as they gain."""
        best, damping = self, FIRST_DAMPING
        for _ in range(most_steps):
            curvature, slope = best._gauss_newton(len(best.weights))
            # One scale for all taps and one for all curves, so that what few rows determine moves little.
            groups = np.split(np.diag(curvature), [self.branches.before.size])
            scale = np.diag(np.concatenate([np.full(len(group), abs(group.mean()) + 1e-20) for group in groups]))
            while True:
                moved = best._at(best.branches.unknowns + np.linalg.solve(curvature + damping * scale, slope))
                if moved.power < best.power:
                    break
                if (damping := 30 * damping) > MOST_DAMPING:
                    return best
            gain, best, damping = np.log(best.power / moved.power) / 2, moved, max(damping / 10, LEAST_DAMPING)
            if gain < SETTLED:
                break
        return best

    def under_priors(self) -> Projection:
        """The same fit, with short filters and smooth curves wherever the data leave them free.

        Each is settled with the others held, since a gain can pass from one to the next at no cost to the fit.
        """
        branches, (_, inputs, inner) = self.branches, self.branches.before.shape
        # In float32, rounding would pass for evidence just where the data have none.
        (curvature, slope), unknowns = self._gauss_newton(self.linear_size, np.float64), branches.unknowns
        is_tap = np.arange(len(unknowns)) < branches.before.size

        lags = np.tile(np.repeat(_lags(branches.before), inputs), inner)
        gram = curvature[np.ix_(is_tap, is_tap)]
        penalty = dither(self.power) * gram.diagonal() * roughness(lags, is_linear=False)
        moments = gram @ unknowns[is_tap] + slope[is_tap]
        step = most_probable(gram, moments[:, None], self.power, [lags], penalty, lags)[:, 0] - unknowns[is_tap]
        unknowns[is_tap] += step
        slope = slope - curvature[:, is_tap] @ step

        basis, groups = smooth_basis(branches.curves.shape[1])
        basis, gram = np.kron(np.eye(inner), basis), curvature[np.ix_(~is_tap, ~is_tap)]
        moments = basis.T @ (gram @ unknowns[~is_tap] + slope[~is_tap])
        gram, labels = basis.T @ gram @ basis, np.tile(groups, inner)
        unknowns[~is_tap] = basis @ most_probable(gram, moments[:, None], self.power, [labels], 0 * moments)[:, 0]
        settled = Projection(self.pairs, self.linear_memory, self._at(unknowns).without_mean_gain())
        settled._settle_filters()
        return settled

    def _settle_filters(self) -> None:
        lags = [np.repeat(_lags(taps), taps.shape[1]) for taps in (self.taps, self.after)]
        gram, both = self.equations.gram, np.concatenate([[0], *lags])
        family = np.repeat([0, 1, 2], [1, *map(len, lags)])
        penalty = dither(self.power) * gram.diagonal() * np.where(family == 2, 1, roughness(both, is_linear=True))
        self.weights = most_probable(gram, self.equations.moments, self.power, [3 * both + family], penalty, both)

    def _at(self, unknowns: np.ndarray) -> Projection:
        return Projection(self.pairs, self.linear_memory, self.branches.at(unknowns))

    def _gauss_newton(self, free: int, dtype: type = np.float32) -> tuple[np.ndarray, np.ndarray]:
        """JᵀJ and Jᵀr, where J is the Jacobian less what the first `free` regressors could follow by themselves."""
        regressors = np.concatenate([self.design(chunk).astype(dtype) for chunk in chunks(self.rows)])
        errors = self.pairs.y[self.rows] - regressors @ self.weights.astype(dtype)
        # What is added to the ridge covers the rounding of float32 products.
        penalty = (SEARCH_RIDGE * dither(self.power) + 1e-7) * len(self.rows)
        curvature, slope = np.zeros(()), np.zeros(())
        for jacobian, error in zip(self._jacobians(), errors.T, strict=True):
            jacobian = jacobian.astype(dtype, copy=False)
            shared = (jacobian @ regressors[:, :free]).T
            followed = shared.T @ solve_normal(self.equations.gram[:free, :free], shared, penalty)
            curvature, slope = curvature + jacobian @ jacobian.T - followed, slope + jacobian @ error
        return curvature, slope

    def _jacobians(self) -> Iterator[np.ndarray]:
        """For each output, how it follows each unknown: (unknowns, training rows)."""
        branches, parts, rows = self.u.shape
        # `slopes` and `carriers` are (branches, part of the curve's output, part that is changed, rows).
        nudges, distort = NUDGE * np.eye(parts)[..., None], self.branches.distort
        slopes = np.stack([distort(self.u + nudge) - distort(self.u - nudge) for nudge in nudges], axis=2) / (2 * NUDGE)
        i, q = self.u[:, 0], self.u[:, -1]
        carriers = np.array([[i, -q], [q, i]]).transpose(2, 0, 1, 3) if parts == 2 else np.ones_like(slopes)
        size = fft.next_fast_len(rows, real=True)
        factors = [*((slope, self.near) for slope in slopes), *zip(carriers, curve_terms(self.u), strict=True)]
        spectra = [
            fft.rfft((factor[:, :, None] * signals).reshape(parts, -1, rows), size) for factor, signals in factors
        ]
        for after in fft.rfft(self.after[::-1].T, size).reshape(-1, branches, parts, size // 2 + 1):
            filtered = (
                fft.irfft(np.einsum("pf,puf->uf", response, spectrum), size)
                for response, spectrum in zip([*after, *after], spectra, strict=True)
            )
            yield np.concatenate([np.take(each, self.rows + self.branches.memory_after, axis=1) for each in filtered])


def _lags(taps: np.ndarray) -> np.ndarray:
    """Of each tap from the strongest."""
    return np.square(taps).sum(axis=(1, 2)).argmax() - np.arange(len(taps))
