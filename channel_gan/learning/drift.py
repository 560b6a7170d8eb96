"""Finds a hidden state that changes slowly, and takes it out of the pairs so that the rest is a static channel."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np
from scipy import signal

from channel_gan.layers.cascade import Cascade
from channel_gan.layers.drift import Drift
from channel_gan.layout import complex_columns, real_columns
from channel_gan.learning.sinusoids import SINUSOIDS, fading_lines, wander_lines
from channel_gan.learning.tracking import Track, slow_modes, track
from channel_gan.learning.transmitter import refine_transmitter
from channel_gan.pairs import Pairs
from channel_gan.sampler import apply_in_blocks

MIN_ROWS = 2000
MAX_REACH = 16
# Taps searched, over all pairs of an input and an output.
MAX_TAPS = 160
MAX_PATHS = 24
SEARCH_VALUES = 1 << 23
# A state is kept if following it leaves at most this share of the unpredictable power. A slighter one is left
# in the noise, since a model with a state has no likelihood.
MOST_LEFT = 2 / 3
# A common gain whose amplitude varies less than this, relative to its mean, is described by amplitude and phase.
STEADY = 0.12
SCRAMBLE_CYCLES = 4.0
# The transmitter's distortion and the paths each blur the other, so they are found in turns.
TRANSMITTER_ROUNDS = 3


def learn_drift(pairs: Pairs, static: np.ndarray, rng: np.random.Generator) -> tuple[Drift, Pairs] | None:
    """The layer, and the pairs as they would be with the state at rest. `static` is the best static fit of y."""
    is_complex = pairs.are_complex
    natural = complex_columns if is_complex else np.asarray
    # Gains multiply x itself, so the offset that standardising removed is put back.
    origin = np.divide(pairs.x_layout.offset, pairs.x_layout.scale, dtype=np.float32)
    x, y, static = natural(pairs.x + origin), natural(pairs.y), natural(static)
    if len(x) < MIN_ROWS or x.shape[1] * y.shape[1] > MAX_TAPS:
        return None
    for inverted in (False, True) if is_complex else (False,):
        search = _PathSearch(x.conj() if inverted else x, y.shape[1])
        if found := search.run(y - static):
            break
    else:
        return None
    wander = None
    if is_complex:
        follows_y = np.var(y - static) < np.var(y) / 2
        reference = static if follows_y else search.regressors(found[0][..., :1])[..., 0]
        if common := _common_gain(y, reference, np.var(y - static), search.oversampling):
            wander, y = common
            static = search.static_fit(y) if not follows_y else static * (np.vdot(static, y) / np.vdot(static, static))
            found = search.run(y - static)

    transmitter = None
    for _ in range(TRANSMITTER_ROUNDS):
        curve = found and refine_transmitter(transmitter, pairs.x, search.taps(found[0]), found[1], inverted)
        if not curve:
            break
        sent = x + natural(apply_in_blocks(curve, pairs.x, 0))
        again = _PathSearch(sent.conj() if inverted else sent, y.shape[1])
        if not (paths := again.run(y - static)):
            break
        transmitter, search, found = curve, again, paths

    taps, lines = np.zeros((1, x.shape[1], y.shape[1], 0)), list[np.ndarray]()
    if found:
        taps, lines = _paths(search, *found)
        y = static + found[1].residual / np.sqrt(1 - found[1].absorbed)
    drift = _build(taps, lines, wander, transmitter, origin, is_complex, inverted, rng)
    return drift, replace(pairs, y=real_columns(y).astype(np.float32))


class _PathSearch:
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
        liveliest = min(_oversampling(column[: len(near)]) for column in x.T)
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

    def run(self, residual: np.ndarray) -> tuple[np.ndarray, Track] | None:
        """The modes and their gains. Strong paths hide weak ones, so the search repeats on what is left."""
        modes = np.zeros((self.features.shape[1], residual.shape[1], 0), self.features.dtype)
        best, left, score = None, residual, _unpredictable_power(residual)
        while modes.shape[2] < MAX_PATHS:
            shortest, most = round(2 * self.oversampling), MAX_PATHS - modes.shape[2]
            more = slow_modes(self.features, left[: len(self.features)], shortest, most)
            if not more.size:
                break
            stacked = np.concatenate([modes, more], axis=2)
            modes = np.linalg.qr(stacked.reshape(-1, stacked.shape[2]))[0].reshape(*stacked.shape[:2], -1)
            tracked = track(self.regressors(modes), residual, self.oversampling)
            new_score = _unpredictable_power(tracked.residual) / (1 - self.oversampling * tracked.absorbed) ** 2
            if new_score > (0.97 if best else MOST_LEFT) * score:
                break
            best, left, score = (modes, tracked), tracked.residual, new_score
        return best


def _oversampling(column: np.ndarray) -> float:
    """Rows for each independent sample."""
    density = signal.welch(column, nperseg=128, detrend=False, return_onesided=False)[1] + 1e-20
    return float(np.mean(np.square(density / density.mean())))


def _unpredictable_power(residual: np.ndarray) -> float:
    """What is left after the best linear prediction, so that coloured noise is not mistaken for a changing gain."""
    density = signal.welch(residual[: 1 << 18], nperseg=64, detrend=False, return_onesided=False, axis=0)[1]
    return float(np.exp(np.log(density + 1e-3 * density.mean(axis=0) + 1e-11).mean()))


def _noise_floor(tracked: Track, regressor_power: float, frequencies: np.ndarray) -> np.ndarray:
    return tracked.noise_power / regressor_power * tracked.passed(frequencies)


def _common_gain(
    y: np.ndarray, reference: np.ndarray, static_error: float, oversampling: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Where one gain that never fades multiplies all of y: the lines of its three processes, and y without it."""
    tracked = track(reference[..., None], y, oversampling)
    size = np.abs(tracked.gains[:, 0])
    power = np.mean(np.abs(reference) ** 2) * y.shape[1] * size.mean() ** 2
    blur = tracked.noise_power / (2 * power * tracked.spacing)
    if np.var(size / size.mean()) > STEADY**2 + blur or tracked.noise_power > MOST_LEFT * static_error:
        return None
    log_gain, phase = (
        np.log(np.maximum(size / size.mean(), 0.1)),
        np.unwrap(np.angle(tracked.gains[:, 0]).astype(float)),
    )
    # Each of amplitude and phase gets half of the noise.
    lines = [wander_lines(series, partial(_noise_floor, tracked, 2 * power)) for series in (log_gain, phase)]
    carrier = np.zeros((2, SINUSOIDS))
    # A phase that goes all the way round has no home: it gets a random start, and keeps its mean rate of turn.
    carrier[:, 0] = (np.diff(phase).mean() / (2 * np.pi), 1) if np.ptp(phase) > 2 * np.pi else 0
    gain = np.exp(log_gain * lines[0][1].any() + 1j * (phase - phase.mean()))
    steady = y + tracked.residual * (1 / np.sqrt(1 - tracked.absorbed) - 1)
    return np.stack([*lines, carrier]), (steady / gain[:, None]).astype(y.dtype)


def _paths(search: _PathSearch, modes: np.ndarray, tracked: Track) -> tuple[np.ndarray, list[np.ndarray]]:
    """The taps and the lines of paths whose gains are uncorrelated."""
    gains = tracked.gains - tracked.gains.mean(axis=0)
    rotation = np.linalg.eigh(gains.conj().T @ gains)[1][:, ::-1]
    lines = [fading_lines(gain, partial(_noise_floor, tracked, 1.0)) for gain in (gains @ rotation).T]
    taps = search.taps(modes @ rotation.conj())
    strength = np.square(np.abs(taps)).sum(axis=(1, 2)) @ [np.sum(line[1] ** 2) for line in lines]
    distance = np.abs(np.arange(-search.reach, search.reach + 1))
    # Taps far below the noise are only the search's own error.
    needed = strength > max(0.02 * tracked.noise_power, 1e-4 * strength.max())
    return taps[distance <= distance[needed].max(initial=0)], lines


def _build(
    taps: np.ndarray,
    lines: list[np.ndarray],
    wander: np.ndarray | None,
    transmitter: Cascade | None,
    origin: np.ndarray,
    is_complex: bool,
    inverted: bool,
    rng: np.random.Generator,
) -> Drift:
    length, inputs, outputs, paths = taps.shape
    taps = taps.swapaxes(2, 3).reshape(length, inputs, -1)
    if is_complex:
        inputs, outputs = 2 * inputs, 2 * outputs
        taps = np.kron(taps.real, np.eye(2)) + np.kron(taps.imag, [[0, 1], [-1, 0]])
        taps[:, 1::2] *= -1 if inverted else 1
    drift = Drift(inputs, outputs, is_complex, length // 2, paths, wander is not None, SINUSOIDS, transmitter)
    frequencies, amplitudes = np.stack([*lines, *([] if wander is None else wander)], axis=1)
    drift.frequencies.assign(frequencies)
    drift.amplitudes.assign(amplitudes)
    drift.scrambler.assign(SCRAMBLE_CYCLES * rng.normal(size=drift.scrambler.shape))
    if paths:
        drift.taps.assign(taps)
        drift.bias.assign(origin @ taps.sum(axis=0))
    return drift
