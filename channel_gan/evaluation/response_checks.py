"""Checks on what the model predicts: how much of y that is, and what x still explains in the rest."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from channel_gan.dsp.least_squares import least_squares
from channel_gan.dsp.signals import TINY, decibels, power, real_columns, standardised
from channel_gan.evaluation import probes
from channel_gan.evaluation.checks import BLOCKS, Check, Gap, Rule, Status, Topic, block_averages, jackknife
from channel_gan.evaluation.outcome import Outcome
from channel_gan.evaluation.paths import find_paths, path_powers
from channel_gan.evaluation.probes import Proposal, Residual

# Per cent of the error's power: taking out the first gains 1 dB, and the second 4 dB.
TOLERANCE, GROSS = 20.0, 60.0
# Per cent of y's power. Below the first, an NMSE of −1 dB, matching noise proves nothing. Below the second, x seems
# unrelated to y.
LITTLE, NOTHING = 20.0, 1.0
UNRELATED_STRENGTH = 0.1  # Correlation between the amplitudes of y and of a draw.
MAX_PROBED_ROWS, MAX_PROBED_OUTPUTS = 60_000, 4
RIDGE = 1e-6
FEW_ROWS = 10  # About one peak of an oversampled signal.
WILDEST_BASELINE = 5.0  # In mean errors of the model.
NOISELESS_ERROR_LIMIT = 0.01  # RMS error over the signal's RMS, which is −40 dB.

LINK_CHANGE = Rule("Gain, phase and timing", Topic.RESPONSE, "%", TOLERANCE, GROSS)
IMAGE = Rule("I/Q image", Topic.RESPONSE, "%", TOLERANCE, GROSS)
BASELINE = Rule("Predictable signal", Topic.RESPONSE, "%", TOLERANCE, GROSS)
WEAK_PATHS = Rule("Weak paths", Topic.RESPONSE, "%", TOLERANCE, 100.0)
# The plainest first, because it is named where several explain about as much.
PROBES: dict[Rule, Callable[[Residual, np.ndarray], Proposal]] = {
    LINK_CHANGE: probes.link_change,
    Rule("Echoes", Topic.RESPONSE, "%", TOLERANCE, GROSS): probes.echoes,
    IMAGE: probes.image,
    Rule("Nonlinearity", Topic.RESPONSE, "%", TOLERANCE, GROSS): probes.nonlinearity,
    Rule("Frequency offset", Topic.VARIATION, "%", TOLERANCE, GROSS): probes.frequency_offset,
}


def check_explained(measured: Outcome, drawn: Outcome) -> Check:
    """Whatever a model misses it calls noise, so one that predicts next to nothing could match in every other way."""
    y = measured.y
    share = 100 * float(1 - power(measured.residual).sum() / (1 - measured.absorbed) / (y.var(axis=0).sum() + TINY))
    figures = "Unexplained power", Topic.RESPONSE, "%", 100 - share, 100 - LITTLE
    if share >= LITTLE:
        return Check(*figures, Status.PASS)
    # On a link whose phase is new in every row, x still sets the strength of y.
    strength = np.mean(standardised(np.abs(y)) * standardised(np.abs(drawn.y)))
    finding = (
        f"The model explains almost nothing of y: {max(share, 0):.1f}% of its power. Unless the link is that noisy, "
        "x and y are not aligned, or y answers another signal."
    )
    return Check(
        *figures, Status.FAIL if share < NOTHING and strength < UNRELATED_STRENGTH else Status.INCONCLUSIVE, finding
    )


def check_noiseless(measured: Outcome, drawn: Outcome) -> Check:
    error = float(np.sqrt(power(measured.y - drawn.y).sum() / (measured.y.var(axis=0).sum() + TINY)))
    figures = "Error", Topic.RESPONSE, "", error, NOISELESS_ERROR_LIMIT
    if error <= NOISELESS_ERROR_LIMIT:
        return Check(*figures, Status.PASS)
    finding = f"The capture has no noise, yet the draws miss it by {decibels(error**2):.1f} dB relative to the signal."
    return Check(*figures, Status.FAIL, finding)


def check_against_baseline(measured: Outcome, baseline: Outcome) -> Check:
    """The model's error on the capture against the baseline's. Being better is no fault."""
    # A polynomial can be wild at a few peaks. That says nothing of the model, and would only widen the limit.
    most = np.maximum(np.abs(measured.residual), WILDEST_BASELINE * np.abs(measured.residual).mean(axis=0))
    tamed = baseline.residual * np.minimum(1, most / (np.abs(baseline.residual) + TINY))
    gap = _share_removed(BASELINE, measured.residual, tamed)
    own, other = (np.abs(side.residual[:, gap.index[0]]) ** 2 for side in (measured, baseline))
    finding = (
        f"It misses part of the signal that can be predicted: its error{measured.in_column(gap.index[0])} is "
        f"{decibels(own.sum() / (other.sum() + TINY)):.1f} dB above a memory polynomial's."
    )
    worst = np.argsort(other - own)[:FEW_ROWS]
    if 2 * np.sum((own - other)[worst]) > np.sum(own - other):
        peak = np.abs(measured.x[worst]).max()
        finding += f" Most of that lies in {FEW_ROWS} samples, where the amplitude of x reaches {peak:.3g}."
    return gap.check(finding)


def check_weak_paths(measured: Outcome, drawn: Outcome) -> Check:
    """A path too weak to be tracked can still fill the residual. If it fades, no fixed filter of x shows it."""
    path = find_paths(measured.x, measured.residual)[0]
    total = power(measured.residual)[path.output] + TINY
    own, model = (
        block_averages(100 * path_powers(side.x, side.residual, [path]) / total, np.mean) for side in (measured, drawn)
    )
    error = np.hypot(jackknife(own, np.asarray), jackknife(model, np.asarray))
    gap = WEAK_PATHS.compare(own.mean(), model.mean(), error, one_sided=True)
    level = decibels(gap.size / 100 * total / (power(measured.y)[path.output] + TINY))
    return gap.check(
        f"An echo at {measured.units.time(path.delay)} is not in the model{measured.in_column(path.output)}, or is too "
        f"weak there: an error of {level:z.1f} dB relative to the output."
    )


def probe_residual(measured: Outcome, drawn: Outcome) -> tuple[list[Check], Outcome]:
    """One check for each probe, and a stretch of the capture without what the failed ones found."""
    rows = measured.loudest(MAX_PROBED_ROWS)
    part, rest, checks = measured[rows], measured.residual[rows].copy(), []
    excess = power(measured.residual) / (power(drawn.residual) + TINY)
    for output in np.argsort(-excess)[:MAX_PROBED_OUTPUTS].tolist():
        # Tracking leaves distortion and weak paths in a draw's residual too.
        control = Residual.of(drawn[rows], output) if measured.tracked else None
        own, rest[:, output] = _name_faults(Residual.of(part, output), control, part.in_column(output))
        checks += own
    worst = {check.name: check for check in sorted(checks, key=lambda check: (check.status.severity, check.gap))}
    ordered = [worst[rule.name] for rule in PROBES if rule.name in worst]
    if not any(check.failed for check in ordered):
        return ordered, measured
    return ordered, replace(part, signal=part.y - rest, residual=rest)


@dataclass(frozen=True)
class _Trial:
    """`rest` is what a probe leaves of the error, on rows that it did not see."""

    gap: Gap
    rest: np.ndarray
    words: str

    @classmethod
    def run(cls, rule: Rule, residual: Residual) -> _Trial:
        error, rest = residual.error, residual.error.copy()
        is_even = np.arange(len(error)) * BLOCKS // len(error) % 2 == 0
        for seen in (is_even, ~is_even):
            regressors, words = PROBES[rule](residual, seen)
            design = np.array([np.ones(len(error)), *regressors]).T
            design = design if np.iscomplexobj(error) else real_columns(design)
            design /= np.sqrt(power(design) + TINY)
            found = design[~seen] @ least_squares(design[seen], error[seen, None], RIDGE)[:, 0]
            # Regressors can run wild beyond the rows that they were fitted on.
            rest[~seen] -= found / np.maximum(np.abs(found) / (np.abs(error[seen]).max() + TINY), 1)
        return cls(_share_removed(rule, error[:, None], rest[:, None]), rest, words)


def _name_faults(residual: Residual, control: Residual | None, where: str) -> tuple[list[Check], np.ndarray]:
    """Take out the fault that explains most, and look again, so that one fault is not given several names."""
    is_complex = np.iscomplexobj(residual.x) and np.iscomplexobj(residual.error)
    rules = [rule for rule in PROBES if (rule != IMAGE or is_complex) and (rule != LINK_CHANGE or not control)]
    in_draw = {rule: _Trial.run(rule, control).gap if control else None for rule in rules}
    received = np.var(residual.signal + residual.error) + TINY
    checks: list[Check] = []

    def check(trial: _Trial) -> Check:
        level = decibels((power(residual.error) - power(trial.rest)) / received)
        finding = f"{trial.words}{where}: an error of {level:z.1f} dB relative to the output."
        if trial.gap.rule == LINK_CHANGE:
            finding += " If this is another recording of the same link, evaluate with `match_link=True`."
        gap, drawn = trial.gap, in_draw[trial.gap.rule]
        return (replace(gap, limit=gap.limit + drawn.size) if drawn else gap).check(finding)

    while True:
        trials = [_Trial.run(rule, residual) for rule in rules]
        if not (failed := [trial for trial in trials if check(trial).failed]):
            # What is left of a fault can blunt the other probes, and a longer capture is not the remedy for that.
            others = [each for each in map(check, trials) if each.passed or not checks]
            return checks + others, residual.error * residual.turn.conj()
        least = min(power(trial.rest) for trial in failed)
        named = next(trial for trial in failed if power(trial.rest) * (1 - TOLERANCE / 100) <= least)
        checks.append(check(named))
        rules.remove(named.gap.rule)
        residual = replace(residual, error=named.rest, signal=residual.signal + residual.error - named.rest)


def _share_removed(rule: Rule, error: np.ndarray, rest: np.ndarray) -> Gap:
    """By how many per cent `rest` is weaker than `error`, in each column."""
    blocks = np.stack([block_averages(each, power) for each in (error, rest)], axis=1)

    def share(powers: np.ndarray) -> np.ndarray:
        return 100 * (powers[0] - powers[1]) / (powers.max(axis=0) + TINY)

    # The second bound holds where the excess lies in one block, as at a single peak.
    whole = blocks.mean(axis=0)
    of_rest = 100 * np.sqrt(2) * jackknife(blocks[:, 1], np.asarray) / (whole.max(axis=0) + TINY)
    spread = np.minimum(jackknife(blocks, share), of_rest)
    return rule.compare(share(whole), np.zeros(error.shape[1]), spread, one_sided=True)
