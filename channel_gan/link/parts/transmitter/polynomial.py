"""An amplifier's distortion as a generalised memory polynomial."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from channel_gan.dataset.pairs import thin
from channel_gan.dsp.polynomial import Term, largest_polynomial, ridge_weights, term_series
from channel_gan.layers.base import register
from channel_gan.layers.windows import correlate_series
from channel_gan.link.draft import Draft
from channel_gan.link.memory import MAX_REGRESSORS
from channel_gan.link.part import Part, Stage, Wave
from channel_gan.link.parts.propagation.filter import Filter, NearResponse, PolynomialFit, linear_polynomial

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

# In peaks of the capture. Beyond it, x is a glitch, and only the filter follows it.
WILDEST = 4.0
JUDGED_ROWS = 20_000


@register
class MemoryPolynomial(Part):
    """Banks of terms, each `(terms, first lag, last lag)`, of x clipped to ±`limit`. See `dsp.polynomial`."""

    kind, stage = "polynomial", Stage.RESPONSE

    def __init__(
        self, banks: Sequence[Sequence[Any]], peak: Sequence[float], limit: Sequence[float], outputs: int, **kwargs: Any
    ) -> None:
        banks = [[[list(term) for term in terms], first, last] for terms, first, last in banks]
        super().__init__({"banks": banks, "peak": list(peak), "limit": list(limit), "outputs": outputs}, **kwargs)
        self.peak, self.limit = np.array(peak), np.array(limit, "float32")
        self.kernels = [
            self.zeros(f"kernel_{index}", last - first + 1, len(terms) * len(limit), outputs)
            for index, (terms, first, last) in enumerate(banks)
        ]
        self.context = max(each[0] for _, each in self._banks()), max(each[1] for _, each in self._banks())

    def respond(self, wave: Wave) -> Wave:
        for kernel, (terms, context) in zip(self.kernels, self._banks(), strict=True):
            x = ops.clip(wave.near(context), -self.limit, self.limit)
            wave = wave.plus(correlate_series(ops.concatenate(term_series(x, terms, self.peak, ops), axis=1), kernel))
        return wave

    def _banks(self) -> list[tuple[list[Term], tuple[int, int]]]:
        """Each one's terms and context."""
        banks = []
        for fields, first, last in self._settings()["banks"]:
            terms = [Term(*term) for term in fields]
            offset = max(abs(term.offset) for term in terms)
            banks.append((terms, (last + offset, offset - first)))
        return banks


def propose_polynomial(draft: Draft, _: Trainer) -> Draft | None:
    return with_polynomial(draft)


def with_polynomial(draft: Draft, has_cross_terms: bool = True) -> Draft | None:
    """Fitted together with the filter."""
    near: NearResponse = draft[Filter.kind].evidence
    before, after = draft[Filter.kind].part.context
    pairs = draft.without(Filter.kind, MemoryPolynomial.kind).left
    # Independent rows of several real columns may be I/Q pairs, or blocks. Terms in one column mislead the network.
    if not (
        near.memories.longest or pairs.are_complex or pairs.x.shape[1] == 1 or MemoryPolynomial.kind in draft.forced
    ):
        return None
    limit = min(draft.memory or pairs.longest_memory, pairs.longest_memory) if near.memories.longest else 0
    # The distortion has hidden weak taps of the filter.
    lags = range(max(-after - 4, -limit), min(before + 4, limit) + 1) if limit else range(1)
    linear = linear_polynomial(pairs, lags)
    most = min(MAX_REGRESSORS, pairs.most_unknowns // (1 + pairs.are_complex))
    if not (polynomial := largest_polynomial(linear, near.centre, limit, most)):
        return None
    if not has_cross_terms:
        polynomial = replace(
            polynomial, structure={term: lags for term, lags in polynomial.structure.items() if not term.offset}
        )
    fit = PolynomialFit.of(pairs, polynomial)
    return _with_weights(draft, fit, fit.weights(near.centre))


def propose_ridge_polynomial(draft: Draft, _: Trainer) -> Draft | None:
    """The same terms by the report's baseline method, in case the priors do not suit a link."""
    if MemoryPolynomial.kind not in draft:
        return None
    fit: PolynomialFit = draft[MemoryPolynomial.kind].evidence
    pairs, centre = fit.pairs, draft[Filter.kind].evidence.centre
    held_out = thin(pairs.rows(fit.polynomial.memory)[1], JUDGED_ROWS)
    if not held_out.size:
        return None
    weights = ridge_weights(fit.polynomial, fit.equations, pairs.natural(pairs.y), held_out, centre)
    return _with_weights(draft, fit, weights)


def _with_weights(draft: Draft, fit: PolynomialFit, weights: np.ndarray) -> Draft | None:
    polynomial = fit.polynomial
    used = [term for term in polynomial.structure if term.order and fit.used_lags(weights, [term])]
    # Cross terms have few lags, so they get a bank of their own.
    groups = [[term for term in used if bool(term.offset) == is_cross] for is_cross in (False, True)]
    if not (banks := [(terms, fit.used_lags(weights, terms)) for terms in groups if terms]):
        return None
    limit = np.repeat(WILDEST * polynomial.peak, polynomial.x.shape[1] // len(polynomial.peak))
    spans = [(terms, lags[0], lags[-1]) for terms, lags in banks]
    part = MemoryPolynomial(spans, polynomial.peak.tolist(), limit.tolist(), fit.pairs.y.shape[1])
    part.set_weights([polynomial.kernel(weights, terms, lags) for terms, lags in banks])
    return draft.adding_response(fit.filter(weights), draft[Filter.kind].evidence).adding_response(part, fit)
