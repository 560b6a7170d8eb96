"""Learns E[y | x]: least squares first, then a cascade, then networks on what is left."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from channel_gan.dataset.pairs import Pairs, thin
from channel_gan.layers.mean_response import MeanResponse
from channel_gan.learning.cascade import learn_cascade
from channel_gan.learning.distortion import learn_distortion
from channel_gan.learning.evidence import is_gain
from channel_gan.learning.memory import Reaches, find_memory
from channel_gan.learning.regression import NormalEquations, design_of, predict, ridge_for, windows_of
from channel_gan.model.sampler import apply_in_blocks
from channel_gan.training.loop import Trainer

MAX_NETWORK_REACH = 6
MAX_NETWORK_WINDOW = 160
LEAST_SQUARES_WORK = 3e10
# The nonlinear parts follow x this far past the training peak.
HEADROOM = 1.1


def learn_response(pairs: Pairs, memory: int | None, trainer: Trainer) -> Iterator[tuple[MeanResponse, np.ndarray]]:
    """Yields each better response as it is found, with its output for every row."""
    reaches, polynomial_reach = _find_reaches(pairs, memory)
    start = _least_squares(pairs, reaches.linear, polynomial_reach)
    static = _respond(start, pairs)
    yield start, static
    if not reaches.longest and _is_saturated(pairs.x):
        return

    # A `memory` that is longer than the filter needs leaves room for both of a cascade's filters.
    needed = min(memory, find_memory(pairs, None).linear) if memory else reaches.linear
    if cascade := learn_cascade(pairs, pairs.y - static, needed, memory):
        # The distortion hid weak taps, and may have passed for a polynomial's, so the reaches are chosen again.
        rest = _without(pairs, cascade=cascade)
        reaches, polynomial_reach = _find_reaches(rest, memory)
        start = _least_squares(rest, reaches.linear, polynomial_reach).with_parts(cascade=cascade)
        static = _respond(start, pairs)
        yield start, static

    reach = max(min(start.reach, MAX_NETWORK_REACH), reaches.polynomial, reaches.mixed)
    reach = min(reach, max(0, (MAX_NETWORK_WINDOW // pairs.x.shape[1] - 1) // 2))
    if distortion := learn_distortion(pairs, pairs.y - static, start, reach, trainer):
        # The filter was fitted in the presence of the distortion, so it is fitted again without it.
        rest = _without(pairs, cascade=cascade, distortion=distortion)
        response = _least_squares(rest, reaches.linear, polynomial_reach)
        static = pairs.y - rest.y + _respond(response, pairs)
        yield response.with_parts(cascade=cascade, distortion=distortion), static


def input_limit(pairs: Pairs) -> np.ndarray:
    return HEADROOM * np.abs(pairs.x).max(axis=0)


def _respond(response: MeanResponse, pairs: Pairs) -> np.ndarray:
    return apply_in_blocks(response, pairs.padded_x(response.reach), response.reach)


def _without(pairs: Pairs, **parts: Any) -> Pairs:
    """The pairs less what these parts of a response give."""
    alone = MeanResponse(input_limit(pairs).tolist(), pairs.x_layout.is_complex, pairs.y.shape[1], 0, None, **parts)
    return pairs.with_y(pairs.y - _respond(alone, pairs), alone.reach)


def _find_reaches(pairs: Pairs, memory: int | None) -> tuple[Reaches, int | None]:
    """The reaches, and that of the polynomial again, or None if it is not needed."""
    reaches = find_memory(pairs, memory)
    return reaches, reaches.polynomial if _polynomial_helps(pairs, reaches) else None


def _is_saturated(x: np.ndarray) -> bool:
    """Whether x has so few symbols that a straight line already fits any response to them."""
    symbols = np.unique(x[:: max(1, len(x) // 4096)], axis=0)
    if len(symbols) > x.shape[1] + 1 or np.linalg.matrix_rank(symbols - symbols[0]) < len(symbols) - 1:
        return False
    return bool(np.any([(x == symbol).all(axis=1) for symbol in symbols], axis=0).all())


def _polynomial_helps(pairs: Pairs, reaches: Reaches) -> bool:
    if reaches.polynomial or not reaches.linear:
        return reaches.polynomial > 0
    train, held_out = (thin(rows, 30_000) for rows in pairs.rows(reaches.linear))
    design = design_of((windows_of(pairs.x), reaches.linear), (windows_of(pairs.polynomial), 0))
    equations = NormalEquations(design, pairs.y, train)
    linear = np.arange(len(equations.gram)) <= (2 * reaches.linear + 1) * pairs.x.shape[1]
    without, within = (
        np.square(predict(design, equations.solve(used), held_out) - pairs.y[held_out]).sum(axis=1)
        for used in (linear, None)
    )
    return bool(is_gain((without - within) / (2 * within.mean() + 1e-10)))


def _least_squares(pairs: Pairs, reach: int, polynomial_reach: int | None) -> MeanResponse:
    limit, is_complex = input_limit(pairs), pairs.x_layout.is_complex
    response = MeanResponse(limit.tolist(), is_complex, pairs.y.shape[1], reach, polynomial_reach)
    parts, variables = [(windows_of(pairs.x), reach)], [response.bias, response.taps]
    if polynomial_reach is not None:
        parts.append((windows_of(pairs.polynomial), polynomial_reach))
        variables.append(response.polynomial)
    sizes = [int(np.prod(variable.shape[:-1])) for variable in variables]
    rows = thin(pairs.rows(response.reach)[0], max(50 * sum(sizes), int(LEAST_SQUARES_WORK / sum(sizes) ** 2)))
    equations = NormalEquations(design_of(*parts), pairs.y, rows)
    weights = equations.solve(ridge=ridge_for(equations.residual_power()) if reach else 0.0)
    for variable, part in zip(variables, np.split(weights, np.cumsum(sizes)[:-1]), strict=True):
        variable.assign(part.reshape(variable.shape))
    return response
