"""The linear response near the main path, with any I/Q image and DC offset."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from channel_gan.dataset.pairs import Pairs, thin_runs
from channel_gan.dsp.least_squares import NormalEquations
from channel_gan.dsp.polynomial import IMAGE, LINEAR, Polynomial, Term, peak_of
from channel_gan.dsp.priors import dither, most_probable, roughness
from channel_gan.dsp.signals import real_columns
from channel_gan.layers.base import register
from channel_gan.layers.windows import correlate
from channel_gan.link.draft import Draft
from channel_gan.link.memory import MAX_FILTER_MEMORY, MAX_REGRESSORS, Memories, find_memory
from channel_gan.link.part import Context, Part, Stage, Wave

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

# A fit uses every training row, up to this many values of its regressors, but never fewer rows than this a weight.
FITTED_VALUES, ROWS_PER_WEIGHT = 1 << 25, 100
# Weights are dropped if together they give less than this share of the noise's power.
IDLE = 2e-3


@register
class Filter(Part):
    kind, stage = "filter", Stage.RESPONSE

    def __init__(self, inputs: int, outputs: int, context: Context, **kwargs: Any) -> None:
        super().__init__({"inputs": inputs, "outputs": outputs, "context": list(context)}, **kwargs)
        self.context = context[0], context[1]
        self.bias, self.taps = self.zeros("bias", outputs), self.zeros("taps", sum(context) + 1, inputs, outputs)

    def respond(self, wave: Wave) -> Wave:
        return wave.plus(correlate(wave.near(self.context), self.taps) + self.bias)


@dataclass(frozen=True)
class NearResponse:
    """What the filter's estimator tells later ones: the memories that it found, and the lag of the main path."""

    memories: Memories
    centre: int


@dataclass(frozen=True, eq=False)
class PolynomialFit:
    """The normal equations of a polynomial, which may be only linear, on the training rows of `pairs`."""

    pairs: Pairs
    polynomial: Polynomial
    equations: NormalEquations

    @classmethod
    def of(cls, pairs: Pairs, polynomial: Polynomial) -> PolynomialFit:
        rows = thin_runs(
            pairs.rows(polynomial.memory)[0], max(ROWS_PER_WEIGHT * len(polynomial), FITTED_VALUES // len(polynomial))
        )
        return cls(pairs, polynomial, NormalEquations(polynomial, pairs.natural(pairs.y), rows))

    def main_lag(self) -> int:
        each = self.polynomial.regressors
        strength = np.square(np.abs(self.equations.moments[1:])).sum(axis=1) * (each.order == 0)
        return int(np.bincount(each.lag - each.lag.min(), strength).argmax() + each.lag.min())

    def weights(self, centre: int) -> np.ndarray:
        """Under the priors, and with idle weights at exactly zero."""
        each, gram, noise = self.polynomial.regressors, self.equations.gram, self.equations.residual_power()
        is_linear, energy = each.order == 0, gram.diagonal().real
        if not self.polynomial.memory and is_linear.all():
            return self.equations.solve()
        lags = np.where(each.lag < centre, -1, 1) * (np.abs(each.lag - centre) + np.abs(each.offset))
        family = np.where(is_linear, each.carrier, 0)
        groupings = [3 * each.lag + family, each.term * self.polynomial.channels + each.channel]
        # The constant is a group of its own.
        labels = [np.append(grouping.max() + 1, grouping) for grouping in groupings]
        penalty = dither(noise) * energy * np.append(0, roughness(lags, is_linear))
        weights = most_probable(
            gram, self.equations.moments, noise, labels, penalty, np.append(0, lags), np.append(False, is_linear)
        )
        share = energy * np.square(np.abs(weights)).mean(axis=1) / (self.equations.rows * noise + 1e-30)
        weakest_first = np.argsort(share)
        weights[weakest_first[np.cumsum(share[weakest_first]) < IDLE]] = 0
        return weights

    def used_lags(self, weights: np.ndarray, terms: list[Term]) -> range:
        """From the first lag to the last at which any of these terms has a weight."""
        each = self.polynomial.regressors
        numbers = [number for number, term in enumerate(self.polynomial.structure) if term in terms]
        lags = each.lag[weights[1:].any(axis=1) & np.isin(each.term, numbers)]
        return range(int(lags.min()), int(lags.max()) + 1) if lags.size else range(0)

    def filter(self, weights: np.ndarray) -> Filter:
        lags, width = self.used_lags(weights, [LINEAR, IMAGE]) or range(1), self.pairs.x.shape[1]
        direct, image = (self.polynomial.kernel(weights, [term], lags) for term in (LINEAR, IMAGE))
        if self.pairs.x_layout.is_complex:
            # Kernels hold all I and then all Q, and a conjugate negates Q.
            half = width // 2
            both = [direct[:, :half] + image[:, :half], direct[:, half:] - image[:, half:]]
            direct = np.stack(both, axis=2).reshape(direct.shape)
        part = Filter(width, self.pairs.y.shape[1], (lags[-1], -lags[0]))
        return part.holding(bias=real_columns(weights[:1])[0], taps=direct)


def linear_polynomial(pairs: Pairs, lags: range) -> Polynomial:
    structure = dict.fromkeys([LINEAR, IMAGE] if pairs.are_complex else [LINEAR], lags)
    return Polynomial(pairs.x, structure, peak_of(pairs.x, pairs.x_layout.is_complex), pairs.are_complex)


def propose_gain(draft: Draft, _: Trainer) -> Draft:
    """A first filter, of one tap."""
    return with_filter(draft, Memories())


def propose_filter(draft: Draft, _: Trainer) -> Draft:
    """Begins the response afresh."""
    return with_filter(without_response(draft))


def without_response(draft: Draft) -> Draft:
    """Without the filter, and every part that stands beside it."""
    return draft.without(*(kind for kind, each in draft.findings.items() if each.part.stage == Stage.RESPONSE))


def with_filter(draft: Draft, memories: Memories | None = None) -> Draft:
    """The draft with the filter that best completes its other parts."""
    rest = draft.without(Filter.kind)
    pairs = rest.left
    memories = memories or find_memory(pairs, draft.memory)
    # Held-out rows are slow to show weak taps, and under the priors those that are not there cost nothing.
    most = (min(MAX_REGRESSORS, pairs.most_unknowns) // pairs.x.shape[1] - 1) // 2
    generous = min(2 * memories.linear + 2, memories.linear + 16, most, MAX_FILTER_MEMORY, pairs.longest_memory)
    memory = max(memories.linear, generous) if memories.linear and draft.memory is None else memories.linear
    fit = PolynomialFit.of(pairs, linear_polynomial(pairs, range(-memory, memory + 1)))
    centre = fit.main_lag()
    return rest.adding_response(fit.filter(fit.weights(centre)), NearResponse(memories, centre))
