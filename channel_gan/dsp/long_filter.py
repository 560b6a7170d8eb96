"""Finds and fits echoes over thousands of taps, sparse or dense, with FFTs. Signals are (n, d), real or complex."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import fft, ndimage, special
from scipy.sparse.linalg import LinearOperator, cg

from channel_gan.dsp.priors import dither

MAX_LAG = 8192
SEARCHED_VALUES = 1 << 19
# A tap is looked for alone and among its neighbours, where a faint but dense tail shows.
WIDTHS = (1, 16, 256)
FALSE_ALARM = 1e-9
# Strong echoes hide weak ones, so the search repeats on what they leave.
MOST_ROUNDS = 5
# The share of the residual that further taps must remove.
WORTHWHILE = 0.01
# Whitening lifts no frequency by more than this, in power.
WHITENING_FLOOR = 1e-2


@dataclass(frozen=True, eq=False)
class LongFilter:
    """`y[t] = sum_k x[t - lags[k]] @ taps[k]`. The lags rise, and may have gaps."""

    lags: np.ndarray
    taps: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        size = fft.next_fast_len(len(x) + int(np.abs(self.lags).max()))
        y = _Convolution(x, self.lags, size).forward(self.taps)
        return y if np.iscomplexobj(x) else y.real

    def oldest_first(self) -> np.ndarray:
        """The taps at every lag from the last to the first."""
        taps = np.zeros((np.ptp(self.lags) + 1, *self.taps.shape[1:]), self.taps.dtype)
        taps[self.lags[-1] - self.lags] = self.taps
        return taps


def correlated_lags(
    x: np.ndarray, y: np.ndarray, limit: int, widths: tuple[int, ...] = WIDTHS, fitted: np.ndarray | tuple = ()
) -> tuple[np.ndarray, np.ndarray]:
    """The lags within `limit` at which y plainly follows x, and how far each stands above chance.

    Lags that were `fitted` already say nothing of chance, since least squares has emptied them.
    """
    size = fft.next_fast_len(len(x) + limit)
    spectra = [fft.fft((each - each.mean(axis=0)).T, size) for each in (x, y)]
    spectra = [spectrum / np.sqrt(_smooth_power(spectrum, WHITENING_FLOOR)) for spectrum in spectra]
    lags = np.arange(-limit, limit + 1)
    crossed = (np.square(np.abs(fft.ifft(spectra[1] * column.conj())[:, lags])).sum(axis=0) for column in spectra[0])
    power = reduce(np.add, crossed)
    # Rows for each independent lag, and the degrees of freedom that chance has at one.
    shape = np.prod([_smooth_power(spectrum).mean(axis=0) for spectrum in spectra], axis=0)
    oversampling = np.mean(shape**2) / (np.mean(shape) ** 2 + 1e-300)
    freedom = x.shape[1] * y.shape[1] / (1 if np.iscomplexobj(x) else 2)
    # Echoes come late, so they seldom fill both sides. Fewer rows overlap at long lags, which only makes the bar safer.
    sides = (power[side & ~np.isin(lags, fitted)] for side in (lags <= 0, lags >= 0))
    median = min((np.median(side) for side in sides if len(side) > limit // 2), default=np.median(power))
    chance = median * freedom / special.gammaincinv(freedom, 0.5)
    is_found = np.zeros(len(lags), bool)
    for width in widths:
        count = freedom * max(1, width / oversampling)
        bar = special.gammainccinv(count, FALSE_ALARM) / count * chance
        is_found |= ndimage.uniform_filter1d(power, width, mode="constant") > bar + 1e-300
    # A delay between two rows has tails, which are fitted too.
    is_found = ndimage.maximum_filter1d(is_found, 2 * round(oversampling) - 1)
    return lags[is_found], power[is_found] / (chance + 1e-300)


def fit_long_filter(
    x: np.ndarray, y: np.ndarray, used: np.ndarray, edges: np.ndarray, limit: int, near: range, most_taps: int
) -> LongFilter | None:
    """From the `used` rows whose past lies in their own stretch. None unless y follows x at lags that are not `near`.

    y is what a filter on the `near` lags has left. Those lags are fitted too, so the result corrects that filter.
    """
    rows = min(len(x), SEARCHED_VALUES // (x.shape[1] * y.shape[1]))
    x, y, used, limit = x[:rows], y[:rows], used[:rows], min(limit, MAX_LAG, rows // 4)
    stretch = np.searchsorted(edges, np.arange(rows), "right")
    lags, found, left = np.array(near), None, np.where(used[:, None], y, 0)
    for _ in range(MOST_ROUNDS if limit > 0 else 0):
        # A few strong taps would light up every wide average that they fall in, so they are fitted first.
        for widths in (WIDTHS[:1], WIDTHS):
            more, strength = correlated_lags(x, left, limit, widths, lags)
            if 0 < (is_new := ~np.isin(more, lags)).sum() < WIDTHS[1] * 4 and not found:
                break
        more = more[is_new][np.argsort(-strength[is_new])[: max(0, most_taps // x.shape[1] - len(lags))]]
        if not more.size:
            break
        lags = np.union1d(lags, more)
        time = np.arange(rows)
        is_known = used & (time - lags[-1] >= edges[stretch - 1]) & (time - lags[0] < np.minimum(edges[stretch], rows))
        if is_known.sum() < 2 * len(lags) * x.shape[1]:
            break
        before = float(np.mean(np.abs(left[is_known]) ** 2))
        longer, left = _solve(x, y, is_known, lags, before)
        # Any tap removes a little by chance.
        if np.mean(np.abs(left[is_known]) ** 2) > before * (1 - WORTHWHILE - len(more) / (is_known.sum() - len(lags))):
            break
        found = longer
    return found


def _solve(
    x: np.ndarray, y: np.ndarray, used: np.ndarray, lags: np.ndarray, noise_power: float
) -> tuple[LongFilter, np.ndarray]:
    """Ridge regression by conjugate gradients. The Gram matrix is nearly circulant, which preconditions it."""
    # The rows that are used have all their taps within x, so no padding is needed.
    convolution, mask = _Convolution(x, lags, fft.next_fast_len(len(x))), used[:, None]
    shape, energy = (len(lags), x.shape[1], y.shape[1]), used.sum() * np.mean(np.abs(x) ** 2)
    size = fft.next_fast_len(2 * int(np.ptp(lags)) + 64)
    density = _smooth_power(convolution.spectra) * used.sum() / len(x)
    density = density[:, np.arange(size) * density.shape[1] // size].T[..., None]
    taps = np.zeros(shape, complex)
    # The first pass takes the echoes themselves for noise.
    for _ in range(2):
        ridge = dither(noise_power) * energy + len(lags) * noise_power / (np.mean(np.abs(y[used]) ** 2) + 1e-30)

        def gram(flat: np.ndarray, ridge: float = ridge) -> np.ndarray:
            return convolution.adjoint(mask * convolution.forward(flat.reshape(shape))).ravel() + ridge * flat

        def precondition(flat: np.ndarray, ridge: float = ridge) -> np.ndarray:
            placed = np.zeros((size, *shape[1:]), complex)
            placed[lags - lags[0]] = flat.reshape(shape)
            floor = ridge + WHITENING_FLOOR * density.mean()
            return fft.ifft(fft.fft(placed, axis=0) / (density + floor), axis=0)[lags - lags[0]].ravel()

        operator, inverse = (LinearOperator((taps.size,) * 2, each, dtype=complex) for each in (gram, precondition))
        moments = convolution.adjoint(mask * y).ravel()
        # The error of the taps must lie well below the noise, however strong the echoes are.
        tolerance = 3e-3 * np.sqrt(noise_power * energy * used.sum())
        taps = cg(operator, moments, taps.ravel(), atol=tolerance, M=inverse, maxiter=60)[0].reshape(shape)
        left = mask * (y - convolution.forward(taps))
        noise_power = float(np.mean(np.abs(left[used]) ** 2))
    return (LongFilter(lags, taps), left) if np.iscomplexobj(x) else (LongFilter(lags, taps.real), left.real)


class _Convolution:
    """x through taps (lags, inputs, outputs), circular over `size` rows."""

    def __init__(self, x: np.ndarray, lags: np.ndarray, size: int) -> None:
        self.spectra, self.lags, self.size, self.rows = fft.fft(x.T.astype(complex), size), lags, size, len(x)

    def forward(self, taps: np.ndarray) -> np.ndarray:
        placed = np.zeros((*taps.shape[1:], self.size), complex)
        placed[..., self.lags] = taps.transpose(1, 2, 0)
        return fft.ifft(np.sum(self.spectra[:, None] * fft.fft(placed), axis=0))[:, : self.rows].T

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        return fft.ifft(self.spectra.conj()[:, None] * fft.fft(y.T, self.size))[..., self.lags].transpose(2, 0, 1)


def _smooth_power(spectra: np.ndarray, floor: float = 0.0) -> np.ndarray:
    power = ndimage.uniform_filter1d(
        np.square(np.abs(spectra), dtype=float), max(64, spectra.shape[1] // 128), mode="wrap"
    )
    return np.maximum(power, 0) + floor * power.mean(axis=1, keepdims=True) + 1e-30
