"""Run a model and the baseline on the test rows, and compare each with what was measured."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from channel_gan.dataset.capture import Capture, as_capture
from channel_gan.dsp.correlation import autocorrelation
from channel_gan.dsp.signals import as_columns
from channel_gan.dsp.spectra import Band, occupied_band
from channel_gan.evaluation import merit
from channel_gan.evaluation.baseline import fit_baseline
from channel_gan.evaluation.fading import DRAWS, compare_fading
from channel_gan.evaluation.judge import discriminator_accuracy
from channel_gan.evaluation.link_change import SETTLING_ROWS, LinkChange
from channel_gan.evaluation.local_fit import track_fading
from channel_gan.evaluation.loops import loop_notes
from channel_gan.evaluation.outcome import Outcome, find_paths
from channel_gan.evaluation.results import Evaluation, Outcomes, Quality, Scores, Training
from channel_gan.evaluation.split import MIN_TEST_ROWS, most_test_rows
from channel_gan.evaluation.time_checks import SHORT_LAGS, WANDER
from channel_gan.evaluation.validity import ValidRange
from channel_gan.evaluation.verdict import run_checks, write_notes

if TYPE_CHECKING:
    from channel_gan.model.channel_model import ChannelModel


@dataclass(frozen=True)
class Prediction:
    """A model's answer for the test rows: its mean and a draw, `(n, d)`, and the log density of each measured row.

    `signal` is the mean with any hidden state at rest. Unlike the mean, it outlasts a phase that goes round.
    """

    mean: np.ndarray
    signal: np.ndarray
    draw: np.ndarray
    log_prob: np.ndarray | None
    memory: int


def evaluate(
    model: ChannelModel,
    x: Capture | np.ndarray,
    y: np.ndarray | None = None,
    *,
    breaks: Sequence[int] = (),
    train: Capture | None = None,
    match_link: bool = False,
    seed: int = 0,
) -> Evaluation:
    """Judge `model` on aligned rows that it was not fitted on, beside a memory polynomial with Gaussian noise.

    `x` and `y` are laid out as for `fit`. The baseline is fitted on `train`, the model's own training rows; without
    them, each half of the test rows is predicted by a baseline fitted on the other half. `match_link` first brings
    y to the model's gain, phase and timing, which differ between recordings of one link.
    """
    test = _test_block(model, as_capture(x, y, breaks))
    notes = []
    if match_link:
        test, change = _matched(model, test)
        notes.append(f"The capture differed from the model by {change}. That was removed before judging.")
    if train is not None:
        with _quiet_about_range():
            notes += loop_notes(model, train)
    columns = replace(test, x=as_columns(test.x), y=as_columns(test.y))
    baseline = _predict_with_baseline(columns, train, np.random.default_rng([seed, 1]))
    learned = _predict_with_model(model, test, seed)
    rows = _rows_with_context(test, max(learned.memory, baseline.memory))
    x, y = columns.x[rows], columns.y[rows]
    band = occupied_band(x) if np.iscomplexobj(x) and np.iscomplexobj(y) else None
    paths = find_paths(x, y) if model.time_varying else None

    def assess(prediction: Prediction) -> tuple[Outcome, Outcome, Scores]:
        mean, log_prob = prediction.mean[rows], prediction.log_prob
        signal = prediction.signal[rows]
        sides = [Outcome(x, signal, received - signal) for received in (y, prediction.draw[rows])]
        measured, drawn = track_fading(sides, paths) if paths else sides
        measured_colour, drawn_colour = (autocorrelation(side.residual, SHORT_LAGS) for side in (measured, drawn))
        scores = Scores(
            **vars(_quality(drawn, band)),
            nmse_db=merit.nmse_db(y, mean),
            log_likelihood=None if log_prob is None else float(log_prob[rows].mean()),
            autocorrelation_gap=float(np.abs(measured_colour - drawn_colour).max()),
            discriminator=discriminator_accuracy(measured, drawn, seed),
        )
        return measured, drawn, scores

    measured, drawn, scores = assess(learned)
    baseline_measured, baseline_drawn, baseline_scores = assess(baseline)
    checks = run_checks(measured, drawn, baseline_measured, scores.discriminator)
    fading = None
    if model.time_varying or any(check.name == WANDER and not check.passed for check in checks):
        draws = (_draw(model, test.x, seed + 1 + index)[rows] for index in range(DRAWS))
        fading, fading_checks = compare_fading(x, y, learned.signal[rows], draws, paths or find_paths(x, y))
        checks = [*fading_checks, *checks] if model.time_varying else checks
    record = model.record
    return Evaluation(
        method=model.method,
        memory=model.memory,
        time_varying=model.time_varying,
        training=Training(
            [*record.epochs], [*record.stages], [*record.distances], record.best_epoch, record.stop_reason
        ),
        rows=len(x),
        measured=_quality(measured, band),
        test=scores,
        baseline=baseline_scores,
        baseline_memory=baseline.memory,
        checks=checks,
        valid_range=ValidRange.of(model, test.x),
        band=band,
        fading=fading,
        notes=notes + write_notes(measured, baseline_measured, band),
        outcomes=Outcomes(measured, drawn, baseline_drawn),
    )


def _test_block(model: ChannelModel, capture: Capture) -> Capture:
    # A hidden state does not carry on across a break, so its statistics need one unbroken stretch.
    test = capture.longest_stretch() if model.time_varying else capture
    test = test.cut(max(len(test) - most_test_rows(test), 0), len(test))
    if len(test) < MIN_TEST_ROWS:
        raise ValueError(f"Too few rows to evaluate on: {len(test)}. Give at least {MIN_TEST_ROWS}.")
    x, y = (
        layout.from_real(layout.to_real(values))
        for layout, values in ((model.x_layout, test.x), (model.y_layout, test.y))
    )
    return replace(test, x=x, y=y)


def _matched(model: ChannelModel, test: Capture) -> tuple[Capture, LinkChange]:
    if model.time_varying:
        raise ValueError("A time-varying model has no fixed gain and phase to match. Leave out --match-link.")
    test = test.longest_stretch()
    y = as_columns(test.y)
    with _quiet_about_range():
        change = LinkChange.between(as_columns(model.mean(test.x)), y)
    margin = min(SETTLING_ROWS, len(test) // 8)
    return replace(test, y=change.undo(y).reshape(test.y.shape)).cut(margin, len(test) - margin), change


def _quiet_about_range() -> warnings.catch_warnings:
    """The verdict itself counts the rows that are out of range."""
    return warnings.catch_warnings(action="ignore", category=UserWarning)


def _draw(model: ChannelModel, x: np.ndarray, seed: int) -> np.ndarray:
    with _quiet_about_range():
        return as_columns(model.sample(x, seed=seed))


def _predict_with_model(model: ChannelModel, test: Capture, seed: int) -> Prediction:
    with _quiet_about_range():
        has_density = model.method == "flow" and not model.time_varying
        log_prob = np.asarray(model.log_prob(test.x, test.y), float) if has_density else None
        mean, draw = as_columns(model.mean(test.x)), _draw(model, test.x, seed)
        signal = as_columns(model.at_rest().mean(test.x)) if model.time_varying else mean
    if not (np.isfinite(mean).all() and np.isfinite(draw).all()):
        raise ValueError("The model gives NaN or infinite values for this x. Check that x is in the units it knows.")
    return Prediction(mean, signal, draw, log_prob, model.memory)


def _predict_with_baseline(test: Capture, train: Capture | None, rng: np.random.Generator) -> Prediction:
    half = len(test) // 2
    if train is None:
        folds = [(test.cut(half, len(test)), slice(half)), (test.cut(0, half), slice(half, None))]
    else:
        recent = train.cut(max(len(train) - most_test_rows(test), 0), len(train))
        folds = [(Capture(as_columns(recent.x), as_columns(recent.y), breaks=recent.breaks), slice(None))]
    mean, noise, log_prob, memory = np.empty_like(test.y), np.empty_like(test.y), np.empty(len(test)), 0
    for block, rows in folds:
        baseline = fit_baseline(block)
        mean[rows] = baseline.mean(test.x)[rows]
        noise[rows] = baseline.draw_noise(len(mean[rows]), rng)
        log_prob[rows] = baseline.noise_log_prob(test.y[rows] - mean[rows])
        memory = max(memory, baseline.terms.memory)
    return Prediction(mean, mean, mean + noise, log_prob, memory)


def _rows_with_context(test: Capture, memory: int) -> np.ndarray:
    """Leave out rows whose neighbours were not recorded, but never more than a third of the rows."""
    masks = (test.inner_rows(margin) for margin in range(memory, -1, -1))
    return next(mask for mask in masks if mask.mean() >= 2 / 3)


def _quality(outcome: Outcome, band: Band | None) -> Quality:
    evm = (
        merit.error_percent(outcome.residual, outcome.signal)
        if outcome.tracked
        else merit.evm_percent(outcome.x, outcome.y)
    )
    return Quality(evm, merit.aclr_db(band, outcome.y) if band else None)
