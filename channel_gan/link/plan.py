"""`method="flow"`: the order in which parts are looked for, each in what those before it leave."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from channel_gan.dataset.pairs import Pairs
from channel_gan.link.chain import Chain
from channel_gan.link.draft import Draft
from channel_gan.link.evidence import RESOLUTION
from channel_gan.link.parts.noise import bursts, colour, covariance, periodic, polar, shape, shared_gains
from channel_gan.link.parts.propagation import blockage, common_gain, echoes, fading, filter, shadowing
from channel_gan.link.parts.propagation.retracking import is_tracked
from channel_gan.link.parts.receiver import clipping, iq_imbalance, spurs
from channel_gan.link.parts.transmitter import front_end, network, polynomial, thermal_memory, wiener_hammerstein
from channel_gan.link.selection import ALWAYS, BLURRING, Selection, Step

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

# In nats for each real output: a tenth of the noise. A hidden state costs a model its likelihood.
HIDDEN_STATE = 0.05
SLOWER_SAMPLING = wiener_hammerstein.WORTHWHILE

FILTER = Step(filter.Filter, filter.propose_filter, ALWAYS, needs_memory=False)
POLYNOMIAL = Step(polynomial.MemoryPolynomial, polynomial.propose_polynomial, 0.001, needs_memory=False)
NETWORK = Step(network.Network, network.propose_network, needs_memory=False)
ECHOES = Step(echoes.Echoes, echoes.propose_echoes, SLOWER_SAMPLING)
THERMAL_MEMORY = Step(thermal_memory.ThermalMemory, thermal_memory.propose_thermal_memory, thermal_memory.WORTHWHILE)
# These act on the parts before them, so they are renewed whenever those change.
RENEWALS = (
    replace(THERMAL_MEMORY, estimate=thermal_memory.renew_thermal_memory, is_refit=True),
    replace(ECHOES, is_refit=True),
)
DISTORTION = (
    POLYNOMIAL,
    Step(polynomial.MemoryPolynomial, polynomial.propose_ridge_polynomial, SLOWER_SAMPLING, needs_memory=False),
    Step(wiener_hammerstein.WienerHammerstein, wiener_hammerstein.propose_wiener_hammerstein, SLOWER_SAMPLING),
    POLYNOMIAL,
)
RESPONSE = (FILTER, *DISTORTION, *RENEWALS)

SPURS = Step(spurs.Spurs, spurs.propose_spurs)
TRACKED_SPURS = replace(SPURS, cost=SLOWER_SAMPLING, then=RESPONSE, when=is_tracked)
COMMON_GAIN = Step(common_gain.CommonGain, common_gain.propose_common_gain, HIDDEN_STATE, RESPONSE)
RECEIVER = Step(iq_imbalance.IqImbalance, iq_imbalance.propose_iq_imbalance, iq_imbalance.WORTHWHILE, RESPONSE)
TRANSMITTER = Step(front_end.TransmitterFrontEnd, front_end.propose_front_end, front_end.WORTHWHILE, RESPONSE)

COVARIANCE = Step(covariance.Covariance, covariance.propose_covariance, ALWAYS, needs_memory=False)
SHARED_GAINS = Step(shared_gains.SharedGains, shared_gains.propose_shared_gains, then=[COVARIANCE], needs_memory=False)
SHAPE = Step(shape.NoiseShape, shape.propose_noise_shape, needs_memory=False)
POLAR = Step(polar.PolarNoise, polar.propose_polar_noise, then=[COVARIANCE, SHARED_GAINS, SHAPE], needs_memory=False)
ROW_NOISE = (COVARIANCE, SHARED_GAINS, POLAR, SHAPE)

PLAN: list[Step] = [
    Step(filter.Filter, filter.propose_gain, ALWAYS, needs_memory=False),
    # A long filter on x can mimic a strong spur, even on held-out rows.
    replace(SPURS, cost=BLURRING),
    FILTER,
    ECHOES,
    *DISTORTION,
    replace(THERMAL_MEMORY, then=RESPONSE),
    replace(ECHOES, then=RESPONSE),
    replace(SPURS, then=RESPONSE),
    # Only what x cannot explain may count as a hidden state, so the networks come first.
    NETWORK,
    # A gain and what lies on either side of it blur each other, so they take turns.
    *[COMMON_GAIN, TRACKED_SPURS, RECEIVER] * 3,
    Step(fading.Fading, fading.propose_fading, 2 * HIDDEN_STATE, RESPONSE),
    *[TRACKED_SPURS, TRANSMITTER, RECEIVER] * 3,
    replace(SPURS, rival=spurs.without_spurs, when=lambda draft: SPURS.kind in draft and is_tracked(draft)),
    Step(blockage.Blockage, blockage.propose_blockage, 0.0, RESPONSE),
    Step(shadowing.Shadowing, shadowing.propose_shadowing, 0.0, RESPONSE),
    Step(clipping.Clipping, clipping.propose_clipping, then=[*RESPONSE, NETWORK], needs_memory=False),
    replace(NETWORK, when=lambda draft: NETWORK.kind not in draft),
    *RENEWALS,
    Step(colour.Colour, colour.propose_colour),
    Step(periodic.PeriodicNoise, periodic.propose_periodic_noise),
    *ROW_NOISE,
    Step(bursts.Bursts, bursts.propose_bursts, then=ROW_NOISE),
]


def optional_parts() -> list[str]:
    """The names that can be forbidden or forced."""
    return sorted({step.kind for step in PLAN if step.cost != ALWAYS})


def learn_chain(
    pairs: Pairs, memory: int | None, forbidden: frozenset[str], forced: frozenset[str], trainer: Trainer
) -> Iterator[Chain]:
    """Yields each better chain as it is found, so that an interrupted fit has one to give."""
    rounding = RESOLUTION * trainer.rng.standard_normal(pairs.y.shape, np.float32)
    draft, selection = Draft(pairs, memory, forced, rounding), Selection(trainer, forbidden)
    for step in PLAN:
        if (better := selection.take(step, draft)) is not draft:
            draft = better
            yield (draft if COVARIANCE.kind in draft else covariance.propose_covariance(draft)).chain()
        if trainer.record.interrupted:
            return
    if missing := sorted(forced - draft.findings.keys()):
        warnings.warn(
            f"The capture shows nothing to fit {' or '.join(missing)} to, so the model has none.", stacklevel=3
        )
