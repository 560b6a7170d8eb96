"""The front door: a model and a signal in, a predistorter out."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import keras
import numpy as np
from scipy import fft

from channel_gan.dataset.input_range import MARGIN
from channel_gan.dsp.signals import decibels
from channel_gan.layers.base import Tensor
from channel_gan.layers.windows import crop
from channel_gan.model.channel_model import ChannelModel
from channel_gan.predistortion import suitability
from channel_gan.predistortion.layers import as_signal, as_tensor, limited, padded
from channel_gan.predistortion.main_path import main_path
from channel_gan.predistortion.network import LEAST_PARAMETERS, design_network
from channel_gan.predistortion.objective import Link, Objective, mean_response, minimise
from channel_gan.predistortion.polynomial import design_polynomial
from channel_gan.predistortion.predistorter import Predistorter, complex_signal

# For each kind, its designer and the fewest parameters that it can have.
KINDS = {"polynomial": (design_polynomial, 2), "network": (design_network, LEAST_PARAMETERS)}
# In peaks of the capture: just inside what the model accepts without a warning.
LIMIT = 1 + 0.8 * MARGIN
LEAST_ROWS, ROWS_PER_PARAMETER = 1024, 4
# The design sees x as bursts with silence between, so that it also learns how to start and stop one.
BLOCK_ROWS, SILENT_ROWS, MOST_BLOCKS = 8192, 32, 8
IDEAL_STEPS = 30
# A gain is out of reach if the peaks that the link cuts off hold this share of the power: an EVM of 0.3%.
MOST_CUT_OFF = 1e-5


def predistort(
    model: ChannelModel, x: Any, gain: float | None = None, parameters: int = 1000, kind: str = "polynomial"
) -> Predistorter:
    """Design what to send, so that the link of `model` gives `gain * x` for signals like x: complex, (n,).

    Args:
        gain: in amplitude. The default is the peak gain: the link's largest output for x, over the largest of x.
        parameters: the most real values to fit. A short x gets fewer.
        kind: "polynomial", which is linear in its coefficients, or "network".
    """
    _check_options(gain, parameters, kind)
    suitability.check_layout(model)
    x = complex_signal(x)
    if len(x) < LEAST_ROWS or not x.any():
        raise ValueError(f"x must have at least {LEAST_ROWS:,} rows and some power, but it has {len(x):,} rows.")
    peak, limit = float(np.abs(x).max()), LIMIT * model.input_range.peak[0]
    blocks = design_blocks(x / peak)
    driven = blocks.ravel() * min(peak, model.input_range.peak[0])
    with extrapolating():
        model = suitability.held_still(model, driven)
        y = model.mean(driven).ravel()
    lead, main_gain = main_path(driven, y)
    suitability.check_dependence(model, main_gain)
    if model.input_band.is_left_by(driven[:, None]):
        raise ValueError(
            "x has power at frequencies where the capture had none (see model.occupied_band), so the model cannot say "
            "what the link does to it. Fit the model on a capture at least as wide as x."
        )
    gain = float(np.abs(y).max() / peak if gain is None else gain)

    def link(sent: Tensor) -> Tensor:
        early, late = max(-lead, 0), max(lead, 0)
        return crop(mean_response(model, peak * padded(sent, early, late)), late, early) / (gain * peak)

    core, back_off_db = design_through(link, blocks, limit / peak, gain / main_gain, parameters, kind, model)
    predistorter = Predistorter(core, gain, peak, limit, lead, back_off_db)
    if back_off_db:
        warnings.warn(describe_shortfall(predistorter), stacklevel=2)
    return predistorter


def design_through(
    link: Link, blocks: np.ndarray, limit: float, inverse: complex, parameters: int, kind: str, model: ChannelModel
) -> tuple[Any, float]:
    """The layer that makes `link` return the `blocks`, and the back-off that they need. `inverse` nearly does."""
    objective = Objective(link, blocks, limit, model.input_band.empty)
    # What is past the limit has no gradient to bring it back, so the search starts inside.
    start = _held_at(inverse * objective.wanted, limit / LIMIT)
    ideal = _held_at(minimise(objective, start, IDEAL_STEPS), limit)
    designer, least = KINDS[kind]
    core = designer(objective, ideal, min(parameters, max(int(np.count_nonzero(blocks)) // ROWS_PER_PARAMETER, least)))
    return core, _back_off_db(objective.wanted, as_signal(link(as_tensor(ideal))))


def design_blocks(x: np.ndarray) -> np.ndarray:
    """(blocks, n). Of a long x, those with the highest peaks, since peaks are rare and matter most."""
    count = math.ceil(len(x) / (BLOCK_ROWS - 2 * SILENT_ROWS))
    pieces = sorted(np.array_split(x, count), key=lambda piece: -np.abs(piece).max())[:MOST_BLOCKS]
    rows = fft.next_fast_len(math.ceil(len(x) / count) + 2 * SILENT_ROWS, real=True)
    return np.array([np.pad(piece, (SILENT_ROWS, rows - SILENT_ROWS - len(piece))) for piece in pieces], complex)


def describe_shortfall(predistorter: Predistorter) -> str:
    lower = predistorter.gain * 10 ** (-predistorter.back_off_db / 20)
    return (
        f"The link cannot reach the peaks of x at a gain of {predistorter.gain:.4g} within the amplitudes that the "
        f"model was fitted on. Back off by {predistorter.back_off_db:.1f} dB, to a gain of {lower:.4g}."
    )


@contextmanager
def extrapolating() -> Iterator[None]:
    """Silences the model's own warnings, where the caller limits what it sends and reports the rest itself."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "x (leaves the range|has power at frequencies)")
        yield


def _back_off_db(wanted: np.ndarray, reached: np.ndarray) -> float:
    """The most by which a peak falls short, rounded up to a tenth. Zero if the shortfalls are too few to matter."""
    is_peak = np.abs(reached) > np.abs(reached).max() / 2
    asked, given = np.abs(wanted[is_peak]), np.abs(reached[is_peak])
    if np.sum(np.maximum(asked - given, 0) ** 2) < MOST_CUT_OFF * np.vdot(wanted, wanted).real:
        return 0.0
    return math.ceil(10 * decibels(np.max(asked / given) ** 2)) / 10


def _held_at(signal: np.ndarray, limit: float) -> np.ndarray:
    return as_signal(limited(as_tensor(signal), limit))


def _check_options(gain: float | None, parameters: int, kind: str) -> None:
    if keras.backend.backend() != "tensorflow":
        raise ValueError(f"predistort needs KERAS_BACKEND=tensorflow, but the backend is {keras.backend.backend()}.")
    if kind not in KINDS:
        raise ValueError(f"`kind` must be one of {', '.join(KINDS)}, but received {kind!r}.")
    if gain is not None and not (isinstance(gain, Real) and 0 < gain < math.inf):
        raise ValueError(f"`gain` must be a positive ratio of amplitudes, but received {gain!r}.")
    if not isinstance(parameters, Integral) or parameters < KINDS[kind][1]:
        raise ValueError(
            f"`parameters` must be a whole number, {KINDS[kind][1]} or more for a {kind}, but received {parameters!r}."
        )
