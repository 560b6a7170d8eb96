"""Which checks apply, which of them to believe, and the three findings that they add up to."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from channel_gan.dsp.signals import TINY, decibels, power, real_columns
from channel_gan.evaluation import noise_checks, response_checks, signal_quality, time_checks
from channel_gan.evaluation.checks import Check, Status, Topic
from channel_gan.evaluation.discriminator import Accuracy, check_discriminator
from channel_gan.evaluation.fading import TIMING, FadingComparison, Kind
from channel_gan.evaluation.outcome import Outcome

NOISELESS_DB, ROUNDING_DB = -80.0, -140.0
PREDISTORTION_DB = -30.0  # An amplifier's own distortion is about this strong, so a worse model cannot show it.
SILENT_SHARE = 0.1  # Of the model's range of inputs.
EXPLAINED_CHECKS = "Test signal", "Unexplained power"


@dataclass(frozen=True)
class Finding:
    """What the checks of one topic show: a `summary`, what the model is therefore good for, and any `reasons`."""

    status: Status
    summary: str
    use: str
    reasons: list[str]


def is_noiseless(*sides: Outcome) -> bool:
    return any(
        decibels(power(side.residual).sum() / (side.y.var(axis=0).sum() + TINY)) < NOISELESS_DB for side in sides
    )


def check_signal(share_covered: float) -> list[Check]:
    """Nothing unless the test rows are all but silent, and then a check for each topic that needs a signal."""
    finding = f"The test samples hold no signal: x spans {share_covered:.0%} of the range that the model was fitted on."
    return [
        Check(
            "Test signal", topic, "%", 100 * (1 - share_covered), 100 * (1 - SILENT_SHARE), Status.INCONCLUSIVE, words
        )
        for topic, words in ((Topic.RESPONSE, finding), (Topic.VARIATION, None))
        if share_covered < SILENT_SHARE
    ]


def check_response(measured: Outcome, drawn: Outcome, baseline: Outcome, of_gain: list[Check]) -> list[Check]:
    """The checks that need a signal. `baseline` is the capture about the baseline's mean.

    `of_gain` are the checks of a tracked gain, which take their place among the others.
    """
    explained = response_checks.check_explained(measured, drawn)
    if (measured.y == measured.y[0]).all():
        return [replace(explained, status=Status.FAIL, finding="y is constant on the test samples, as in an outage.")]
    if not measured.tracked and is_noiseless(measured, baseline):
        of_gain = [response_checks.check_noiseless(measured, drawn)]
        if of_gain[0].passed:
            return of_gain
    if any(check.name == TIMING for check in of_gain):
        return [*of_gain, replace(of_gain[0], topic=Topic.VARIATION, status=Status.INCONCLUSIVE, finding=None)]
    checks, rest = response_checks.probe_residual(measured, drawn)
    # These two would give any fault their own name, so they speak only where no probe has found it.
    if rest is measured and measured.tracked:
        checks.append(response_checks.check_weak_paths(measured, drawn))
    elif rest is measured:
        checks.append(response_checks.check_against_baseline(measured, baseline))
    steady = time_checks.without_time_structure(rest) if noise_checks.draws_no_noise(measured, drawn) else drawn
    return [*checks, *of_gain, explained, time_checks.check_wander(rest, steady)]


def check_noise(measured: Outcome, drawn: Outcome, accuracy: Accuracy, redraw: Callable[[], Outcome]) -> list[Check]:
    checks, in_time = [noise_checks.check_power(measured, drawn)], [time_checks.check_colour, time_checks.check_bursts]
    if noise_checks.draws_no_noise(measured, drawn):
        # Noise that is not there has no shape to compare, but the capture's time structure is still worth naming.
        shuffled = time_checks.without_time_structure(measured)
        return checks + [check for test in in_time if (check := test(measured, shuffled)).failed]
    tests = [noise_checks.check_shape, noise_checks.check_tails, noise_checks.check_input_dependence]
    if real_columns(measured.residual).shape[1] > 1:
        tests.append(noise_checks.check_columns)
    checks += [test(measured, drawn) for test in tests + in_time]
    return [*checks, check_discriminator(accuracy, measured, drawn, redraw)]


def set_aside(checks: list[Check], drawn: Outcome) -> list[Check]:
    """Make inconclusive what an earlier fault spoils, so that a missed echo is not blamed on the noise.

    Missed signal hides the noise, unless the model draws none at all. It also passes for a change of gain where it
    swamps a tracked link's noise, or where no probe could take it out. A model that explains next to nothing proves
    nothing by matching.
    """
    failed = {key for check in checks if check.failed for key in (check.topic, check.name)}
    spoiled = set()
    if failed & {Topic.RESPONSE, Topic.VARIATION} and not is_noiseless(drawn):
        spoiled.add(Topic.NOISE)
    if any(check.name == EXPLAINED_CHECKS[1] and not check.passed for check in checks):
        spoiled |= {Topic.NOISE, Topic.VARIATION} - (failed & {Topic.VARIATION})
    is_swamped = drawn.tracked and failed >= {Topic.RESPONSE, noise_checks.POWER.name}
    if is_swamped or response_checks.BASELINE.name in failed:
        spoiled.add(Topic.VARIATION)
    return [
        replace(check, status=Status.INCONCLUSIVE, finding=None, capture_needed=None)
        if check.topic in spoiled
        else check
        for check in checks
    ]


def write_findings(
    checks: list[Check], measured: Outcome, nmse_db: float, fading: FadingComparison | None, is_oversampled: bool
) -> dict[Topic, Finding]:
    rows, units = len(measured.x), measured.units
    accuracy = f"predicts the output to {nmse_db:z.1f} dB" if nmse_db > ROUNDING_DB else "predicts the output exactly"
    error_db = nmse_db
    if measured.tracked:
        error_db = signal_quality.nmse_db(measured.y, measured.signal) - float(decibels(1 - measured.absorbed))
        tracked = f"{error_db:z.1f} dB once the gain is tracked"
        is_mean_useful = nmse_db < decibels(1 / 2)
        accuracy = f"{accuracy}, and to {tracked}" if is_mean_useful else f"predicts the output to {tracked}"
    is_precise = is_oversampled and error_db <= PREDISTORTION_DB and not (fading and fading.kind == Kind.FADING)
    design = "predistortion" if is_precise else "designing waveforms and equalisers"
    rarest = 10 ** np.ceil(np.log10(max(noise_checks.TAIL_SHARE, noise_checks.MIN_TAIL_ROWS / rows)))
    change = fading.kind if fading else "variation in time"
    # For each topic: what to say on a pass, the subject of any other result, and what it is needed for.
    words = {
        Topic.RESPONSE: (f"it {accuracy}", f"it {accuracy}, but its response", design),
        Topic.NOISE: ("its noise matches", "its noise", f"error rates, checked down to about {rarest:g}"),
        Topic.VARIATION: (f"its {change} matches", f"its {change}", "testing tracking loops and interleavers"),
    }
    if not fading:
        words[Topic.VARIATION] = "the link is steady", "its steadiness", f"bursts of up to {units.time(rows)}"
    if not any(check.topic == Topic.NOISE for check in checks):
        words[Topic.NOISE] = "the capture has no noise", "", "noiseless simulation"
    findings = {topic: _finding([each for each in checks if each.topic == topic], *words[topic]) for topic in Topic}
    variation = findings[Topic.VARIATION]
    if fading and variation.status == Status.INCONCLUSIVE and variation.reasons and fading.measured.crossing_rate:
        count = (
            f"The capture holds only {fading.rows * fading.measured.crossing_rate:,.0f} deep fades, too few to judge."
        )
        findings[Topic.VARIATION] = replace(variation, reasons=[count, *variation.reasons])
    if any(check.name in EXPLAINED_CHECKS and not check.passed for check in checks):
        is_silent = any(check.name == EXPLAINED_CHECKS[0] for check in checks)
        summary = "the test samples hold no signal" if is_silent else "it explains almost nothing of y"
        findings[Topic.RESPONSE] = replace(findings[Topic.RESPONSE], summary=summary)
    return findings


def _finding(checks: list[Check], on_pass: str, subject: str, purpose: str) -> Finding:
    status = max((check.status for check in checks), key=lambda each: each.severity, default=Status.PASS)
    if status == Status.PASS:
        return Finding(status, on_pass, f"fit for {purpose}", [])
    purpose = purpose.partition(", ")[0]
    reasons = [check.finding for check in sorted(checks, key=lambda check: not check.failed) if check.finding]
    if status == Status.FAIL:
        names = ", ".join(_in_sentence(check.name) for check in checks if check.failed)
        return Finding(status, f"{subject} differs ({names})", f"not fit for {purpose}", reasons)
    if blunt := {_in_sentence(check.name): check.capture_needed for check in checks if check.capture_needed}:
        reasons.append(
            f"The capture is too short to show a gross fault in: {', '.join(blunt)}. "
            f"Record about {max(blunt.values()):,.0f} times as much."
        )
    elif not reasons and checks[0].topic == Topic.NOISE:
        reasons.append("The link's noise cannot be told from signal that the model misses.")
    return Finding(status, f"{subject} cannot be judged", f"unproven for {purpose}", reasons)


def _in_sentence(name: str) -> str:
    return name if name.startswith(("I/Q", "Doppler")) else name.lower()
