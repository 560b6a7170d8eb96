"""Checks on single rows: the noise's power, shape and dependence on the input and between columns."""

import numpy as np

from channel_gan.dsp.signals import TINY, decibels, power, real_columns, standardised
from channel_gan.evaluation.checks import Check, Rule, Topic
from channel_gan.evaluation.outcome import Outcome

TAIL_SHARE = 0.001
MIN_TAIL_ROWS = 10
GROUP_EDGES = (0.25, 0.5, 0.75, 0.95)
MIN_GROUP_ROWS = 200
MAX_GROUP_DRIVERS = 32
NO_NOISE_DB = 20.0  # How far below the capture's noise a model's counts as none.

POWER = Rule("Noise power", Topic.NOISE, "dB", 0.5, 2.0)
SHAPE = Rule("Noise shape", Topic.NOISE, "", 0.01, 0.1)
AGAINST_INPUT = Rule("Noise against input", Topic.NOISE, "dB", 1.0, 6.0)
COLUMNS = Rule("Noise between columns", Topic.NOISE, "", 0.05, 0.4)


def check_power(measured: Outcome, drawn: Outcome) -> Check:
    gap = POWER.over_blocks(measured.residual, drawn.residual, power, decibels)
    direction = "weaker" if gap.drawn < gap.measured else "stronger"
    amount = f"{gap.size:.1f}" if gap.size < 100 else "over 100"
    finding = f"Its noise is {amount} dB {direction} than the capture's{measured.in_column(gap.index[0])}."
    return gap.check(f"It draws next to no noise. {finding}" if draws_no_noise(measured, drawn) else finding)


def draws_no_noise(measured: Outcome, drawn: Outcome) -> bool:
    return bool(decibels(power(measured.residual).sum()) - decibels(power(drawn.residual).sum()) > NO_NOISE_DB)


def check_shape(measured: Outcome, drawn: Outcome) -> Check:
    """The distance between the two CDFs, at equal spread, for each real column as it is and turned by the signal."""
    measured_values, drawn_values = _views(measured), _views(drawn)
    levels = np.quantile(_bulk_spread(drawn_values[:20_000]), np.linspace(0.025, 0.975, 20), axis=0)[:, None]
    # Each block finds its own centre and spread, so that their sampling error counts in the limit.
    gap = SHAPE.over_blocks(measured_values, drawn_values, lambda rows: (_bulk_spread(rows) <= levels).mean(axis=1))
    return gap.check(
        f"Its noise has the wrong shape: {gap.measured:.0%} of the capture's residuals lie below a level that "
        f"{gap.drawn:.0%} of the model's do.",
    )


def check_tails(measured: Outcome, drawn: Outcome) -> Check:
    """How often each side exceeds the level that the other exceeds once in a thousand values."""
    share = max(TAIL_SHARE, MIN_TAIL_ROWS / len(measured.x))
    sizes = [np.abs(_unit_spread(_views(outcome))) for outcome in (measured, drawn)]
    levels = np.array([np.quantile(values, 1 - share) for values in sizes])[:, None, None]
    rule = Rule("Noise tails", Topic.NOISE, "", 2 * share, 10 * share)
    gap = rule.over_blocks(sizes[0], sizes[1], lambda rows: (rows > levels).mean(axis=(1, 2)))
    return gap.check(
        f"Its tails are too {'light' if gap.drawn < gap.measured else 'heavy'}: large errors that make up "
        f"{gap.measured:.2%} of the capture make up {gap.drawn:.2%} of its draws. Low error rates will be wrong.",
    )


def check_input_dependence(measured: Outcome, drawn: Outcome) -> Check:
    """Radial and tangential noise power, relative to the column's average, in groups of rows with similar input."""
    groups, names = input_groups(measured.x)

    def with_groups(outcome: Outcome) -> np.ndarray:
        squares = real_columns(outcome.aligned / np.sqrt(power(outcome.aligned) + TINY)) ** 2
        return np.hstack([groups / groups.mean(axis=0), squares], dtype=np.float32)

    def group_powers(rows: np.ndarray) -> np.ndarray:
        return rows[:, : len(names)].T @ rows[:, len(names) :] / len(rows)

    # The floor ignores groups whose noise is over 20 dB below the average.
    gap = AGAINST_INPUT.over_blocks(
        with_groups(measured), with_groups(drawn), group_powers, lambda mean: decibels(mean + 0.01)
    )
    group, column = gap.index
    part = ""
    if np.iscomplexobj(measured.residual):
        column, part = column // 2, ("radial ", "tangential ")[column % 2]
    return gap.check(
        f"It misses how the noise depends on the input: {names[group]}, its {part}noise{measured.in_column(column)} "
        f"is {gap.size:.1f} dB too {'weak' if gap.drawn < gap.measured else 'strong'}.",
    )


def check_columns(measured: Outcome, drawn: Outcome) -> Check:
    """Correlation between the real columns' residuals, and between their sizes."""
    pairs = np.triu_indices(real_columns(measured.residual).shape[1], 1)

    def values_and_sizes(outcome: Outcome) -> np.ndarray:
        residual = real_columns(outcome.residual)
        return standardised(np.hstack([residual, np.abs(residual)]))

    def correlations(rows: np.ndarray) -> np.ndarray:
        return np.array([(half.T @ half)[pairs] for half in np.hsplit(rows, 2)]) / len(rows)

    gap = COLUMNS.over_blocks(values_and_sizes(measured), values_and_sizes(drawn), correlations)
    of_sizes, (first, second) = gap.index[0], np.transpose(pairs)[gap.index[1]]
    if np.iscomplexobj(measured.residual):
        pair = " and ".join(f"{'IQ'[index % 2]}{measured.in_column(index // 2)}" for index in (first, second))
    else:
        pair = f"columns {first} and {second}"
    return gap.check(
        f"It misses how the outputs vary together: the {'sizes of the ' if of_sizes else ''}residuals of {pair} have a "
        f"correlation of {gap.measured:.2f} in the capture and {gap.drawn:.2f} in its draws.",
    )


def _views(outcome: Outcome) -> np.ndarray:
    return real_columns(np.hstack([outcome.residual, outcome.aligned]))


def _unit_spread(values: np.ndarray, like: np.ndarray | None = None) -> np.ndarray:
    # The mean absolute value is steadier than the standard deviation under heavy tails.
    like = values if like is None else like
    centre = like.mean(axis=0)
    centred = values - centre
    # Rows that are nearly all alike, as in an outage filled with zeros, must not overflow.
    least = 1e-30 * np.abs(centred).max(axis=0).astype(float) + TINY
    return (centred / (np.abs(like - centre).mean(axis=0) + least)).astype(np.float32)


def _bulk_spread(values: np.ndarray) -> np.ndarray:
    """At unit spread, with centre and spread taken where impulses cannot sway them."""
    return _unit_spread(values, np.clip(values, *np.quantile(values, [0.025, 0.975], axis=0)))


def input_groups(x: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Row masks `(n, groups)` by quantile of each input's amplitude and value, with the words for each."""
    drivers = {}
    for index, column in enumerate(x.T):
        name = "the input" if x.shape[1] == 1 else f"input column {index}"
        drivers[f"the amplitude of {name}"] = np.abs(column)
        drivers |= {f"I of {name}": column.real, f"Q of {name}": column.imag} if np.iscomplexobj(x) else {name: column}
    masks, names = [np.ones(len(x), bool)], ["over all inputs"]
    for name, values in list(drivers.items())[:MAX_GROUP_DRIVERS]:
        group_of_row = np.searchsorted(np.quantile(values, GROUP_EDGES), values)
        for group in np.flatnonzero(np.bincount(group_of_row) >= MIN_GROUP_ROWS):
            masks.append(group_of_row == group)
            low, high = (f"{end(values[masks[-1]]):.3g}" for end in (np.min, np.max))
            peaks = "on peaks, " if group == len(GROUP_EDGES) and "amplitude" in name else ""
            names.append(f"{peaks}where {name} is {low}" + (f" to {high}" if high != low else ""))
    return np.column_stack(masks), names
