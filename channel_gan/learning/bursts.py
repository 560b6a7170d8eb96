"""Finds noise whose level comes in bursts, and fits its hidden Markov chain by expectation-maximisation."""

import numpy as np
from scipy import special

from channel_gan.dataset.pairs import Pairs, thin
from channel_gan.dsp.markov import log_likelihoods, predict_states
from channel_gan.layers.bursts import LIFETIMES, Bursts
from channel_gan.learning.evidence import is_gain
from channel_gan.learning.memory import current_row
from channel_gan.learning.regression import SELECTION_ROWS, NormalEquations, design_of, predict

MAX_LEVELS = 4
MAX_LENGTH = 1 << 14
FITTED_ROWS = 200_000
MOST_ROUNDS = 30
# The rounds end when no parameter changes by this share.
SETTLED = 0.01
# In nats a row: what the chain, and each further level, must gain.
WORTHWHILE = 0.01
# The least correlation between the sizes of neighbouring rows' noise that counts as bursts.
CLUSTERED = 0.04
# Levels within 5 dB of each other are more often the trace of a gain that wanders slightly.
LEAST_CONTRAST = 1.78


def are_clustered(epsilon: np.ndarray, following: np.ndarray) -> bool:
    """Whether noise that should be independent and standard normal, (n, outputs), is large where the next row's is."""
    sizes = [np.minimum(np.square(each), 16).sum(axis=1) for each in (epsilon, following)]
    products = np.prod([(size - size.mean()) / (size.std() + 1e-9) for size in sizes], axis=0)
    return bool(is_gain(products) and products.mean() > CLUSTERED)


def learn_bursts(pairs: Pairs, white: np.ndarray, rng: np.random.Generator) -> tuple[Bursts, np.ndarray] | None:
    """The chain, and a draw of each row's level given the capture. `white` is noise of unit covariance."""
    # What x explains of the noise's size is no hidden state. In logarithms, the bursts hardly sway that fit.
    log_power = np.log(np.square(white).mean(axis=1, keepdims=True) + 1e-9)
    design = design_of(*current_row(pairs))
    weights = NormalEquations(design, log_power, thin(pairs.rows()[0], SELECTION_ROWS)).solve(ridge=1e-4)
    pairs = pairs.with_y(np.exp(log_power - predict(design, weights, np.arange(len(white)))), 0)
    excerpt, width = pairs.excerpt(FITTED_ROWS), white.shape[1]
    best, best_score = None, -np.inf
    for count in range(2, MAX_LEVELS + 1):
        chain = _fit_chain(excerpt, width, count)
        densities = _log_densities(excerpt, width, chain.levels)
        score = log_likelihoods(densities, chain.shares, chain.renewal).mean()
        rival = max(best_score, log_likelihoods(densities, chain.shares, 1.0).mean())
        if score < rival + WORTHWHILE or chain.levels.max() < LEAST_CONTRAST * chain.levels.min():
            break
        best, best_score = chain, score
    if not best:
        return None
    posterior, _ = _infer(_log_densities(pairs, width, best.levels), best.shares, best.renewal)
    states = (rng.random((len(white), 1)) > posterior.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return best, best.levels[states].astype(np.float32)


def _fit_chain(pairs: Pairs, width: int, count: int) -> Bursts:
    """`pairs.y` is each row's noise power."""
    usable = pairs.clearance >= 0
    power, typical = pairs.y[usable, 0], np.median(pairs.y[usable])
    levels = np.sqrt(np.geomspace(typical / 2, np.quantile(power, 0.999) / 2 + typical, count))
    shares, renewal = np.full(count, 1 / count), 0.05
    for _ in range(MOST_ROUNDS):
        posterior, switch_rate = _infer(_log_densities(pairs, width, levels), shares, renewal)
        posterior, last = posterior[usable] + 1e-9, np.log([*levels, *shares, renewal])
        levels, shares = np.sqrt(power @ posterior / posterior.sum(axis=0)), posterior.sum(axis=0) / posterior.sum()
        renewal = float(np.clip(switch_rate / (1 - shares @ shares), LIFETIMES / MAX_LENGTH, 1))
        if np.abs(np.log([*levels, *shares, renewal]) - last).max() < SETTLED:
            break
    return Bursts(levels.tolist(), shares.tolist(), renewal)


def _log_densities(pairs: Pairs, width: int, levels: np.ndarray) -> np.ndarray:
    """Of Gaussian noise at each level, up to a constant. A row that is not usable favours none."""
    return np.where(pairs.clearance[:, None] >= 0, -width * (pairs.y / (2 * levels**2) + np.log(levels)), 0)


def _infer(log_densities: np.ndarray, shares: np.ndarray, renewal: float) -> tuple[np.ndarray, float]:
    """p(state | all rows) for each row, and the expected share of rows on which the state changes."""
    past = predict_states(log_densities, shares, renewal)
    # The chain is the same backwards.
    future = predict_states(log_densities[::-1], shares, renewal)[::-1]
    density = special.softmax(log_densities, axis=1)
    so_far, from_here = past * density, future * density / shares
    so_far, total = so_far / so_far.sum(axis=1, keepdims=True), (past * from_here).sum(axis=1, keepdims=True)
    switches = renewal * shares * (1 - so_far[:-1]) * from_here[1:] / total[1:]
    return past * from_here / total, float(switches.sum(axis=1).mean())
