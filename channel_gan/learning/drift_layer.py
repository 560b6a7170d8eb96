"""Turns tracked gains into the layer that draws new ones like them."""

from typing import Any, NamedTuple

import numpy as np

from channel_gan.layers.drift import Drift
from channel_gan.learning.common_gain import CommonGain
from channel_gan.learning.paths import Paths, describe_paths
from channel_gan.learning.shadowing import shadowing_lines
from channel_gan.learning.sinusoids import SINUSOIDS
from channel_gan.learning.transmitter import Transmitter


class Columns(NamedTuple):
    """How the real columns are read. Gains multiply x itself, so its `origin`, lost in standardising, is put back."""

    origin: np.ndarray
    outputs: int
    is_complex: bool
    inverted: bool


def build_drift(
    columns: Columns,
    paths: Paths | None,
    transmitter: Transmitter | None,
    common: CommonGain | None,
    rng: np.random.Generator,
) -> Drift:
    holds = {part.tracked.hold for part in (paths, common) if part}
    hold = holds.pop() if len(holds) == 1 else 1
    taps, lines = describe_paths(paths, hold) if paths else (np.zeros((1, 0, 0, 0)), [])
    settings: dict[str, Any] = {"reach": len(taps) // 2, "paths": len(lines), "sinusoids": SINUSOIDS, "hold": hold}
    if common:
        wander, amplitude, _ = common.describe(hold)
        lines, settings = [*lines, *wander], settings | amplitude
    elif paths and (shadow := shadowing_lines(paths.tracked, hold, rng)) is not None:
        # The paths give up the power that the shadowing adds on average.
        taps = taps * np.exp(-np.sum(shadow[0, 1] ** 2) / 2)
        lines, settings = [*lines, *shadow], settings | {"noise_exponent": 0.0}
    if transmitter:
        settings |= {"transmitter": transmitter.curve, "modulator": transmitter.modulator.layer()}
    has_common = len(lines) > settings["paths"]
    drift = Drift(len(columns.origin), columns.outputs, columns.is_complex, common=has_common, **settings)
    frequencies, amplitudes = np.stack(lines, axis=1)
    drift.tune(frequencies, amplitudes, rng)
    if paths:
        taps = _real_taps(taps, columns)
        drift.taps.assign(taps)
        drift.bias.assign(columns.origin @ taps.sum(axis=0))
    return drift


def _real_taps(taps: np.ndarray, columns: Columns) -> np.ndarray:
    """(length, inputs, outputs, paths) as (length, real inputs, paths and real outputs)."""
    taps = taps.swapaxes(2, 3).reshape(*taps.shape[:2], -1)
    if columns.is_complex:
        taps = np.kron(taps.real, np.eye(2)) + np.kron(taps.imag, [[0, 1], [-1, 0]])
        taps[:, 1::2] *= -1 if columns.inverted else 1
    return taps
