"""A slow gain on top of faster fading: log-normal shadowing, and phase noise on a line of sight."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import signal

from channel_gan.dataset.pairs import thin
from channel_gan.dsp.correlation import lagged_products
from channel_gan.dsp.least_squares import least_squares
from channel_gan.dsp.signals import real_columns
from channel_gan.dsp.tracking import Track
from channel_gan.layers.base import register
from channel_gan.link.draft import Draft
from channel_gan.link.parts.propagation.common_gain import CommonGain
from channel_gan.link.parts.propagation.fading import Fading, FadingEvidence, fading_part
from channel_gan.link.parts.propagation.filter import without_response
from channel_gan.link.parts.propagation.gain_spectra import SINUSOIDS, phase_lines, surrogates, wander_lines

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

# The gains are read at knots about half a fade apart. These are the averages tried, in knots on each side.
WINDOWS = (5, 8, 12, 18, 27, 40, 60, 90, 135, 200)
LEAST_AVERAGES = 16
# A knot is predicted without its nearest neighbours, which share its fade.
SAME_FADE = 2
# In nats a knot. Fading alone has some long correlation, which gains less than this.
WORTHWHILE = 0.05


@register
class Shadowing(CommonGain):
    kind = "shadowing"


def propose_shadowing(draft: Draft, trainer: Trainer) -> Draft | None:
    """It leaves the same noise as fading alone does. What it gains is in how well it foresees the fading gains."""
    if Fading.kind not in draft or CommonGain.kind in draft:
        return None
    evidence: FadingEvidence = draft[Fading.kind].evidence
    paths, tracked, spacing = evidence.paths, evidence.paths.tracked, _fade_rows(evidence.paths.tracked)
    rows, count = thin(np.flatnonzero(tracked.used), 20_000), paths.modes.shape[2]
    static = paths.search.natural(draft.signal)[rows].reshape(-1, 1)
    steady = least_squares(paths.regressors[rows].reshape(-1, count), static)[:, 0]
    knots = np.arange(spacing // 2, len(tracked.gains), spacing)
    gains, is_trained = evidence.everywhere.gains[knots] + steady, tracked.used[knots] & ~tracked.is_blind[knots]
    if is_trained.sum() < LEAST_AVERAGES * WINDOWS[0]:
        return None
    is_shown = ~evidence.everywhere.is_blind[knots]

    def losses(windows: tuple[int, int], known: np.ndarray) -> np.ndarray:
        return _losses(gains, _slow_gain(gains, known, *windows, SAME_FADE), is_trained)

    def best(candidates: list[tuple[int, int]]) -> tuple[int, int]:
        """The first candidate is the simplest."""
        scores = np.array([losses(windows, is_trained)[is_trained].mean() for windows in candidates])
        scores[0] -= 0 if Shadowing.kind in draft.forced else WORTHWHILE
        return candidates[scores.argmin()]

    windows = [0, *(window for window in WINDOWS if LEAST_AVERAGES * window <= is_trained.sum())]
    _, for_phase = best([(0, window) for window in windows[: None if paths.search.is_complex else 1]])
    chosen = best([(window, for_phase) for window in windows])
    if chosen == (0, 0):
        return None
    saved = (losses((0, 0), is_shown) - losses(chosen, is_shown)) * is_shown / spacing
    slow = _slow_gain(gains, is_trained, *chosen)
    log_size, phase = np.log(np.abs(slow)), np.unwrap(np.angle(slow))
    log_size, phase = (np.interp(np.arange(len(tracked.gains)), knots, each) for each in (log_size, phase))

    lines, is_blind = np.zeros((3, 2, SINUSOIDS)), np.zeros(len(phase), bool)
    scales = [replace(tracked, spacing=window * spacing, is_held=False, is_blind=is_blind) for window in chosen]
    if chosen[0]:
        # Fading alone makes the local power vary too, and the paths will draw that share themselves.
        alone = surrogates((gains / slow[:, None])[is_trained], trainer.rng)
        chance = np.mean(
            [np.log(np.abs(_slow_gain(each, np.ones(len(each), bool), chosen[0], 0))).var() for each in alone]
        )
        lines[0] = wander_lines(scales[0], log_size, np.inf)
        lines[0, 1] *= np.sqrt(max(1 - chance / log_size.var(), 0))
    if chosen[1]:
        lines[1:] = phase_lines(scales[1], phase, np.inf)
    part = Shadowing(paths.search.is_complex, noise_exponent=0.0)
    part.tuned(trainer.rng, frequencies=lines[:, 0], amplitudes=lines[:, 1])

    on_rows = np.exp(log_size + 1j * phase) if paths.search.is_complex else np.exp(log_size)
    fast = replace(tracked, gains=(tracked.gains + steady) / on_rows[:, None])
    # The mean power stays as it was measured.
    level = np.sqrt(
        np.mean(np.abs(tracked.seen + steady) ** 2) / np.mean(np.abs(fast.seen) ** 2) / np.exp(np.sum(lines[0, 1] ** 2))
    )
    fast = replace(fast, gains=level * fast.gains)
    # The line of sight shows only now that the phase is known. It belongs to the static response.
    found = real_columns(paths.regressors @ (fast.seen.mean(axis=0) - steady)).astype(np.float32)
    old = draft[Fading.kind]
    draft = draft.adding(
        fading_part(replace(paths, tracked=fast), trainer.rng), old.effect, charge=old.charge, usable=old.usable
    )
    charge = -saved[np.minimum(np.arange(len(phase)) // spacing, len(knots) - 1)]
    return without_response(draft.adding(part, -found, charge=charge))


def _fade_rows(tracked: Track) -> int:
    """The lag over which the gains change fastest for its length. For Clarke's spectrum, that is 0.44 / Doppler."""
    step = max(1, tracked.spacing // 4)
    gains = tracked.seen[::step]
    lags = np.arange(1, max(2, min(len(gains) // 8, 512)))
    change = np.sum(np.abs(gains) ** 2) / len(gains) - lagged_products(gains, lags).real.sum(axis=1)
    return max(tracked.hold, step * int(lags[np.argmax(change / lags)]))


def _slow_gain(gains: np.ndarray, known: np.ndarray, for_size: int, for_phase: int, hole: int = -1) -> np.ndarray:
    """From the `known` gains (knots, paths), averaged over these windows. A window of none leaves that part alone."""

    def average(values: np.ndarray, window: int) -> np.ndarray:
        kernel = (np.hanning(2 * window + 3) * (np.abs(np.arange(-window - 1, window + 2)) > hole))[:, None]
        sums, weights = (signal.oaconvolve(each * known[:, None], kernel, "same", axes=0) for each in (values, 1.0))
        # A gap is bridged from its two sides.
        time, is_known = np.arange(len(values)), weights[:, 0] > 1
        return np.column_stack(
            [np.interp(time, time[is_known], column) for column in (sums[is_known] / weights[is_known]).T]
        )

    slow = np.ones(len(gains), gains.dtype)
    if for_size:
        log_size = (
            np.log(np.maximum(average(np.square(np.abs(gains)).sum(axis=1, keepdims=True), for_size)[:, 0], 1e-12)) / 2
        )
        slow = slow * np.exp(log_size - log_size[known].mean())
    if for_phase:
        means = average(gains, for_phase)
        line_of_sight = means @ np.linalg.eigh(means.conj().T @ means)[1][:, -1]
        slow = slow * np.exp(1j * np.angle(line_of_sight * line_of_sight.mean().conjugate()))
    return slow


def _losses(gains: np.ndarray, slow: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """The negative log density of each knot's gains, if over `slow` they are Gaussian."""
    fast = gains / slow[:, None]
    fast = fast - fast[fitted].mean(axis=0)
    powers, directions = np.linalg.eigh(fast[fitted].conj().T @ fast[fitted] / fitted.sum())
    # Weak paths are mostly tracking noise, which no gain scales.
    kept = powers > 0.01 * powers[-1]
    each = np.square(np.abs(fast @ directions[:, kept])) / powers[kept] + np.log(
        powers[kept] * np.abs(slow[:, None]) ** 2
    )
    return each.mean(axis=1) * (1 if np.iscomplexobj(gains) else 0.5)
