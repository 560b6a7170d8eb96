"""Run a model and the baseline on the test rows, and compare each with what was measured."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import TYPE_CHECKING

import numpy as np

from channel_gan.dataset.capture import Capture, as_capture
from channel_gan.dsp.correlation import autocorrelation
from channel_gan.dsp.signals import as_columns
from channel_gan.dsp.spectra import occupied_band
from channel_gan.evaluation import verdict
from channel_gan.evaluation.baseline import fit_baseline
from channel_gan.evaluation.checks import Check
from channel_gan.evaluation.discriminator import discriminator_accuracy
from channel_gan.evaluation.fading import FadingComparison, compare_fading
from channel_gan.evaluation.gain_tracker import GainTracker
from channel_gan.evaluation.link_change import SETTLING_ROWS, LinkChange
from channel_gan.evaluation.notes import loop_notes, write_notes
from channel_gan.evaluation.outcome import Outcome
from channel_gan.evaluation.paths import find_paths, find_shared_paths
from channel_gan.evaluation.results import Evaluation, Outcomes, Quality, Scores, Training
from channel_gan.evaluation.signal_quality import ChannelPlan, aclr_db, error_percent, evm_percent, nmse_db
from channel_gan.evaluation.split import MIN_TEST_ROWS, most_test_rows
from channel_gan.evaluation.time_checks import SHORT_LAGS, WANDER
from channel_gan.evaluation.units import Units
from channel_gan.evaluation.validity import ValidRange

if TYPE_CHECKING:
    from channel_gan.model.channel_model import ChannelModel

LEAST_KEPT = 0.25  # The share of the test rows that is used even if their neighbours were not all recorded.
MAX_BASELINE_LEAD = 40  # A long filter looks only into the past.
# Few draws leave their own spread uncertain, which widens every limit. A long capture can afford that.
DRAWS, DRAWN_ROWS = (10, 24), 2_000_000
SHORTEST_RUN = 32
EXAMPLE_DRAWS = 3  # One slow trajectory may miss some of the paths.
MAX_OVERSAMPLING = 4.0  # A narrower x still shows its gain, because the noise is wider than it.
PREDICTABLE_DB = -10.0  # A mean that comes this near to the model's own draws has a gain and a phase.


@dataclass(frozen=True)
class Prediction:
    """A model's answer for the test rows: its mean and a draw, `(n, d)`, and the log density of each measured row.

    `context` is how many rows of x it needs before and after each.
    """

    mean: np.ndarray
    draw: np.ndarray
    log_prob: np.ndarray | None
    context: tuple[int, int]


@dataclass(frozen=True)
class Variation:
    """The gain's statistics, and a way to take the gain out of any y for the test rows, of which it keeps `rows`."""

    comparison: FadingComparison
    checks: list[Check]
    rows: np.ndarray
    follow: Callable[[np.ndarray], Outcome]
    has_common_gain: bool


def evaluate(
    model: ChannelModel,
    x: Capture | np.ndarray,
    y: np.ndarray | None = None,
    *,
    breaks: Sequence[int] = (),
    train: Capture | None = None,
    match_link: bool = False,
    channel_plan: ChannelPlan | None = None,
    seed: int = 0,
) -> Evaluation:
    """Test `model` on aligned rows that it was not fitted on, beside a memory polynomial with Gaussian noise.

    Args:
        x, y, breaks: laid out as for `fit`. A `Capture` with a sample rate gets its results in seconds and hertz.
        train: the model's own training rows. The baseline is fitted on them, and they add to the statistics of a gain
            that varies. Without them, each half of the test rows is predicted by a baseline fitted on the other half.
        match_link: first bring y to the model's gain, phase and timing, which differ between recordings of one link.
        channel_plan: for EVM and ACLR. The default is one carrier on the band that x occupies.
    """
    test = as_capture(x, y, breaks)
    if len(test) < MIN_TEST_ROWS:
        raise ValueError(f"Too few rows to evaluate on: {len(test)}. Give at least {MIN_TEST_ROWS}.")
    test, units, notes = _recent(model, test, most_test_rows(test)), Units(test.sample_rate), []
    if match_link:
        test, change = _matched(model, test)
        notes.append(f"The capture differed from the model by {change.in_words(units)}. That was removed first.")
    if train is not None:
        with _quiet_about_range():
            notes += loop_notes(model, train)
    columns = replace(test, x=as_columns(test.x), y=as_columns(test.y))
    baseline = _predict_with_baseline(columns, train, np.random.default_rng([seed, 1]))
    learned = _predict_with_model(model, test, seed)
    context = max(learned.context[0], baseline.context[0]), max(learned.context[1], baseline.context[1])
    is_complex = np.iscomplexobj(columns.x) and np.iscomplexobj(columns.y)
    if channel_plan and not is_complex:
        raise ValueError("A channel plan needs complex x and y, but one of them is real.")
    band = occupied_band(columns.x) if is_complex else None
    plan = channel_plan or (ChannelPlan.around(band, test.sample_rate or 1) if band else None)
    valid_range = ValidRange.of(model, test.x)
    checks = verdict.check_signal(valid_range.share_covered)
    has_signal = not checks

    variation = _compare_variation(model, test, train, context, seed) if model.time_varying and has_signal else None
    if model.time_varying and has_signal and not variation:
        raise ValueError(f"A time-varying model needs test rows in unbroken runs of over {SHORTEST_RUN}, with signal.")
    rows = variation.rows if variation else np.concatenate(_runs_with_context(test, context))

    def split(received: np.ndarray, mean: np.ndarray) -> Outcome:
        return variation.follow(received) if variation else Outcome(columns.x, mean, received - mean, units)[rows]

    def quality(outcome: Outcome) -> Quality:
        return _quality(outcome, plan, bool(variation and variation.has_common_gain))

    def assess(prediction: Prediction) -> tuple[Outcome, Outcome, Scores]:
        measured, drawn = (split(received, prediction.mean) for received in (columns.y, prediction.draw))
        measured_colour, drawn_colour = (autocorrelation(side.residual, SHORT_LAGS) for side in (measured, drawn))
        scores = Scores(
            **vars(quality(drawn)),
            nmse_db=nmse_db(columns.y[rows], prediction.mean[rows]),
            log_likelihood=None if prediction.log_prob is None else float(prediction.log_prob[rows].mean()),
            autocorrelation_gap=float(np.abs(measured_colour - drawn_colour).max()),
            discriminator=discriminator_accuracy(measured, drawn, seed),
        )
        return measured, drawn, scores

    measured, drawn, scores = assess(learned)
    baseline_measured, baseline_drawn, baseline_scores = assess(baseline)
    has_noise = not (has_signal and verdict.is_noiseless(measured, baseline_measured))
    if has_signal:
        checks += verdict.check_response(measured, drawn, baseline_measured, variation.checks if variation else [])
    if has_noise:
        checks += verdict.check_noise(
            measured, drawn, scores.discriminator, lambda: split(_draw(model, test.x, seed + 1), learned.mean)
        )
    checks = verdict.set_aside(checks, drawn)
    fading = variation.comparison if variation else None
    topics = verdict.write_findings(checks, measured, scores.nmse_db, fading, band is not None)
    if not variation and any(check.name == WANDER.name and check.failed for check in checks):
        missed = _compare_variation(model, test, train, context, seed)
        fading = missed.comparison if missed else None
    used = variation.comparison.rows if variation else len(rows)
    if any(check.capture_needed for check in checks) and 2 * used > most_test_rows(test):
        notes.append(f"No check uses more than {most_test_rows(test):,} samples, so more of them may not settle it.")
    record = model.record
    return Evaluation(
        method=model.method,
        memory=model.memory,
        time_varying=model.time_varying,
        training=Training(
            [*record.epochs],
            [*record.stages],
            [*record.distances],
            record.best_epoch,
            record.stop_reason,
            [dict(proposal) for proposal in record.proposals],
        ),
        rows=len(rows),
        measured=quality(measured),
        test=scores,
        baseline=baseline_scores,
        baseline_memory=baseline.context[0],
        checks=checks,
        topics=topics,
        valid_range=valid_range,
        sample_rate=test.sample_rate,
        band=band,
        channel_plan=plan,
        fading=fading,
        notes=notes + write_notes(measured, band, valid_range, has_noise),
        outcomes=Outcomes(measured, drawn, baseline_drawn),
    )


def _recent(model: ChannelModel, capture: Capture, rows: int) -> Capture:
    """At most the last `rows`, checked and in the model's layout."""
    capture = capture.cut(max(len(capture) - rows, 0), len(capture))
    x, y = (
        layout.from_real(layout.to_real(values))
        for layout, values in ((model.x_layout, capture.x), (model.y_layout, capture.y))
    )
    return replace(capture, x=x, y=y)


def _matched(model: ChannelModel, test: Capture) -> tuple[Capture, LinkChange]:
    test = test.longest_stretch()
    with _quiet_about_range():
        mean, y = as_columns(model.mean(test.x)), as_columns(test.y)
    if model.time_varying and nmse_db(_draw(model, test.x, 0), mean) > PREDICTABLE_DB:
        raise ValueError("This time-varying model has no fixed gain and phase to match. Leave out `match_link=True`.")
    change = LinkChange.between(mean, y)
    margin = min(SETTLING_ROWS, len(test) // 8) + int(abs(change.delay))
    return replace(test, y=change.undo(y).reshape(test.y.shape)).cut(margin, len(test) - margin), change


def _compare_variation(
    model: ChannelModel, test: Capture, train: Capture | None, context: tuple[int, int], seed: int
) -> Variation | None:
    """The training rows count too: a model holds the gain's statistics, not its trajectory, so they can refute it.

    None if too few test rows lie in runs that are long enough to follow a gain in.
    """
    earlier = test.cut(0, 0) if train is None else _recent(model, train, most_test_rows(test) - len(test))
    inputs = np.concatenate([earlier.x, test.x])
    x, y, first = as_columns(inputs), as_columns(np.concatenate([earlier.y, test.y])), len(earlier)
    band = occupied_band(x)
    oversampling = min(1 / (band.high - band.low), MAX_OVERSAMPLING) if band else 1.0
    examples = [_draw(model, inputs, seed + 1 + index) for index in range(EXAMPLE_DRAWS)]
    spacing = max(1, int(oversampling / 2))
    # Only the model's own paths are tracked, so that one which it lacks stays in the residual.
    own = find_shared_paths(x, examples if model.time_varying else [y], spacing)
    paths = list(dict.fromkeys([*find_paths(x, y, spacing), *own]))
    context = max(context[0], *(path.delay for path in paths)), max(context[1], *(-path.delay for path in paths))
    runs = [*_runs_with_context(earlier, context), *(first + run for run in _runs_with_context(test, context))]
    columns = [path.column for path in paths]
    runs = [run for run in runs if len(run) >= SHORTEST_RUN and x[run][:, columns].any(axis=0).all()]
    if sum(len(run) for run in runs if run[0] >= first) < 2 * SHORTEST_RUN:
        return None
    with _quiet_about_range():
        at_rest = as_columns(model.at_rest().mean(inputs))
    outcome = Outcome(x, at_rest, y - at_rest, Units(test.sample_rate))
    tracker = GainTracker.design(outcome, examples, own, runs, oversampling)
    count = int(np.clip(DRAWN_ROWS // len(x), *DRAWS))
    draws = map(
        tracker.follow, chain(examples, (_draw(model, inputs, seed + 1 + at) for at in range(EXAMPLE_DRAWS, count)))
    )
    is_test = tracker.rows >= first
    return Variation(
        *compare_fading(tracker.follow(y), draws, paths, tracker.stretches),
        tracker.rows[is_test] - first,
        lambda received: tracker.follow(np.vstack([y[:first], received]))[is_test],
        tracker.has_common_gain,
    )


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
    if not (np.isfinite(mean).all() and np.isfinite(draw).all()):
        raise ValueError("The model gives NaN or infinite values for this x. Check that x is in the units it knows.")
    return Prediction(mean, draw, log_prob, model.context)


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
        memory = max(memory, baseline.memory)
    return Prediction(mean, mean + noise, log_prob, (memory, min(memory, MAX_BASELINE_LEAD)))


def _runs_with_context(capture: Capture, context: tuple[int, int]) -> list[np.ndarray]:
    """The rows of each unbroken stretch whose neighbours were recorded, or nearly so where that leaves too few."""
    before, after = context
    least = max(LEAST_KEPT * len(capture), min(len(capture), MIN_TEST_ROWS) * 2 / 3)
    while np.maximum(np.diff(capture.edges) - before - after, 0).sum() < least:
        before, after = 3 * before // 4, 3 * after // 4
    runs = (np.arange(start + before, stop - after) for start, stop in pairwise(capture.edges))
    return [run for run in runs if run.size]


def _quality(outcome: Outcome, plan: ChannelPlan | None, has_common_gain: bool) -> Quality:
    if not outcome.tracked:
        evm = evm_percent(outcome.x, outcome.y, plan)
    elif has_common_gain and len(outcome.gains) == 1:
        evm = evm_percent(outcome.x * outcome.gains[0][:, :1], outcome.y, plan)
    else:
        evm = error_percent(outcome.residual / np.sqrt(1 - outcome.absorbed), outcome.signal, plan)
    if plan is None or np.isnan(sides := aclr_db(outcome.y, plan)).all():
        return Quality(evm, None, None)
    return Quality(evm, float(np.nanmin(sides)), sides.tolist())
