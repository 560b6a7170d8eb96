"""A freshly trained discriminator that tries to tell the capture from the model's draws for the same inputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from channel_gan.dsp.least_squares import least_squares
from channel_gan.dsp.signals import TINY, decibels, delayed, power, real_columns, standardised
from channel_gan.evaluation.checks import BLOCKS, Check, Gap, Rule, Topic
from channel_gan.evaluation.noise_checks import input_groups
from channel_gan.evaluation.outcome import Outcome

RULE = Rule("Discriminator", Topic.NOISE, "", 0.05, 0.2)  # Accuracy beyond guessing.
DITHER_DB = -20.0  # Relative to the median error.
SIGN_LEVELS, MAX_SIGN_COLUMNS = 20, 4
PAST_ROWS = 3
MAX_ROWS = 30_000
MAX_FEATURE_VALUES = 800_000


@dataclass(frozen=True)
class Accuracy:
    """The share of rows labelled rightly, where 0.5 is guessing, with its 95% interval."""

    value: float
    low: float
    high: float


def check_discriminator(accuracy: Accuracy, measured: Outcome, drawn: Outcome, redraw: Callable[[], Outcome]) -> Check:
    """A win must outlast a faint dither, and exceed what the discriminator scores on two draws of the model.

    The dither hides what lies far below the noise, such as its floor in a stop band, which no receiver would notice.
    """
    gap = _gap(accuracy)
    if gap.size <= gap.limit:
        return gap.check("")
    rng, level = np.random.default_rng(0), np.median(np.abs(measured.residual), axis=0) * 10 ** (DITHER_DB / 20)

    def dithered(outcome: Outcome) -> Outcome:
        dither = rng.standard_normal(real_columns(outcome.residual).shape).view(outcome.residual.dtype)
        return replace(outcome, residual=outcome.residual + level * standardised(dither))

    accuracy, control = (discriminator_accuracy(dithered(side), dithered(drawn)) for side in (measured, redraw()))
    gap = _gap(accuracy)
    loudest = measured.loudest(MAX_ROWS)
    return replace(gap, limit=gap.limit + max(control.value - 0.5, 0)).check(
        f"A discriminator tells its draws from the capture {accuracy.value:.1%} of the time; 50% is guessing. "
        + _clearest_sign(measured[loudest], drawn[loudest])
    )


def _gap(accuracy: Accuracy) -> Gap:
    error = (accuracy.value - accuracy.low) / stats.t.isf(0.025, BLOCKS - 1)
    return RULE.compare(np.array(accuracy.value), np.array(0.5), error, one_sided=True)


def discriminator_accuracy(measured: Outcome, drawn: Outcome, seed: int = 0) -> Accuracy:
    """Train boosted trees on alternate blocks of rows and score them on the others, both ways round.

    Whole blocks are held out because neighbouring rows, and the two versions of one row, are not independent.
    """
    scale = np.sqrt(power(measured.residual) + TINY)
    width = _describe(measured, scale, np.arange(1))[0].shape[1]
    count = min(len(measured.x), MAX_ROWS, MAX_FEATURE_VALUES // width)
    rows = np.linspace(0, len(measured.x) - 1, count).astype(int)
    described = [_describe(outcome, scale, rows) for outcome in (measured, drawn)]
    features, windows = (np.vstack(both) for both in zip(*described, strict=True))
    is_measured = np.arange(2 * count) < count
    block = np.tile(np.arange(count) * BLOCKS // count, 2)

    correct = np.empty(2 * count, bool)
    for training in (block % 2 == 0, block % 2 == 1):
        # Trees are poor at sums over many columns, so the best Gaussian test is handed to them as one more feature.
        real, fake = (_gaussian_log_density(windows, training & side) for side in (is_measured, ~is_measured))
        inputs = np.column_stack([features, real - fake])
        trees = HistGradientBoostingClassifier(
            learning_rate=0.15, max_iter=60, max_leaf_nodes=16, min_samples_leaf=30, max_bins=63,
            early_stopping=False, random_state=seed,
        )  # fmt: skip
        # On a busy machine, OpenMP threads that wait for each other make this many times slower than one thread.
        with threadpool_limits(1, "openmp"):
            trees.fit(inputs[training], is_measured[training])
            correct[~training] = trees.predict(inputs[~training]) == is_measured[~training]

    by_block = np.bincount(block, correct) / np.bincount(block)
    value, margin = float(correct.mean()), float(stats.t.isf(0.025, BLOCKS - 1) * stats.sem(by_block))
    return Accuracy(value, max(value - margin, 0.0), min(value + margin, 1.0))


def _describe(outcome: Outcome, scale: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the discriminator sees of `rows`: features for the trees, and the residual with the rows before it."""
    residual, aligned = outcome.residual / scale, outcome.aligned / scale
    past = range(1, min(PAST_ROWS, 16 // real_columns(residual).shape[1]) + 1)
    x, amplitude, now, turned = outcome.x[rows], np.abs(outcome.signal[rows]), residual[rows], aligned[rows]
    window = [now, *(delayed(residual, lag)[rows] for lag in past)]
    features = [x, turned, *(np.linalg.norm(part, axis=1, keepdims=True) for part in window)]
    features += [np.vecdot(delayed(aligned, lag)[rows], turned)[:, None] for lag in past]
    if x.shape[1] > 1:
        features.append(np.linalg.norm(x, axis=1, keepdims=True))
    # Beside x and `turned`, these would give away a tracked gain, which tells trajectories apart, not models.
    if not outcome.tracked:
        features += [amplitude, now]
    if not outcome.tracked and x.shape[1] == now.shape[1]:
        # The residual's part along x, which is what a gain common to the whole row moves.
        along = np.vecdot(x, now)[:, None] / (np.linalg.norm(x, axis=1, keepdims=True) + TINY)
        features += [along, np.abs(along) / (np.linalg.norm(now, axis=1, keepdims=True) + TINY)]
    return np.hstack([real_columns(part) for part in features]), real_columns(np.hstack(window))


def _gaussian_log_density(windows: np.ndarray, fitted_on: np.ndarray) -> np.ndarray:
    covariance = np.atleast_2d(np.cov(windows[fitted_on], rowvar=False)) + 1e-6 * np.eye(windows.shape[1])
    return stats.multivariate_normal(windows[fitted_on].mean(axis=0), covariance, allow_singular=True).logpdf(windows)


def _clearest_sign(measured: Outcome, drawn: Outcome) -> str:
    """The range of one property, in one group of inputs, that holds the most different shares of the two sides."""
    scale = np.sqrt(power(measured.residual) + TINY)
    groups, group_names = input_groups(measured.x)
    signs, drawn_properties = [], _properties(drawn, scale)
    for name, values in _properties(measured, scale).items():
        sides = values, drawn_properties[name]
        edges = np.quantile(np.concatenate(sides), np.linspace(0, 1, SIGN_LEVELS + 1))
        below = [groups.T.astype(np.float32) @ (side[:, None] <= edges).astype(np.float32) for side in sides]
        excess = below[0] - below[1]
        excess[:, 0] = 0
        # Over the root of the group's size, so that a small group that holds the whole difference stands out.
        clarity = np.ptp(excess, axis=1) / np.sqrt(groups.sum(axis=0))
        group = int(clarity.argmax())
        low, high = np.sort(edges[[excess[group].argmin(), excess[group].argmax()]])
        captured, model = (side[groups[:, group]] for side in sides)
        shares = [np.mean((side >= low) & (side <= high)) for side in (captured, model)]
        words = (
            f"The clearest sign is {name}, {group_names[group]}: it lies between {low:z.2f} and {high:z.2f}, where the "
            f"RMS error is 1, for {shares[0]:.0%} of the capture and {shares[1]:.0%} of the draws. Its RMS in the "
            f"draws is off by {decibels(power(model) / (power(captured) + TINY)):+z.1f} dB."
        )
        signs.append((clarity[group], words))
    return max(signs)[1]


def _properties(outcome: Outcome, scale: np.ndarray) -> dict[str, np.ndarray]:
    """What an engineer could look at in each row, by name."""
    residual, aligned = outcome.residual / scale, outcome.aligned / scale
    size = np.sqrt(power(residual.T))
    properties = {
        "the error's size": size,
        f"the error's size over {PAST_ROWS + 1} samples": np.sqrt(
            power(np.array([delayed(size, lag) for lag in range(PAST_ROWS + 1)]))
        ),
    }
    for column in range(min(residual.shape[1], MAX_SIGN_COLUMNS)):
        error, turned, where = residual[:, column], aligned[:, column], outcome.in_column(column)
        own = {"the error": error, "the amplitude error": turned}
        if np.iscomplexobj(error):
            own = {"the error in I": error.real, "the error in Q": error.imag}
            own |= {"the amplitude error": turned.real, "the phase error": turned.imag}
        for name, values in own.items():
            properties[name + where] = values
            properties[f"the step in {name}{where} from one sample to the next"] = values - delayed(values, 1)
        # Each side's own prediction, which shows a wrong floor under coloured noise.
        past = np.column_stack([delayed(error, lag) for lag in range(1, PAST_ROWS + 1)])
        unforeseen = error - past @ least_squares(past, error[:, None])[:, 0]
        properties[f"the part of the error{where} that earlier samples do not predict"] = np.abs(unforeseen)
    return properties
