"""A receiver's I/Q imbalance and DC offset. They stay put while the signal turns and fades, which is how they show."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from channel_gan.dataset.pairs import thin
from channel_gan.dsp.least_squares import least_squares
from channel_gan.dsp.signals import real_columns, real_kernel
from channel_gan.layers.base import Tensor, register
from channel_gan.link.draft import Draft
from channel_gan.link.part import Part, Stage, Wave
from channel_gan.link.parts.propagation.common_gain import CommonGain
from channel_gan.link.parts.propagation.fading import Fading
from channel_gan.link.parts.propagation.retracking import TRACKED, is_tracked, residual_at_receiver, retracked

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

FITTED_ROWS = 100_000
# In nats for each real output: 2% of the noise.
WORTHWHILE = 0.01


@register
class IqImbalance(Part):
    """`y @ kernel + bias`, on real columns."""

    kind, stage = "receiver_iq", Stage.RECEIVER

    def __init__(self, outputs: int, **kwargs: Any) -> None:
        super().__init__({"outputs": outputs}, **kwargs)
        self.kernel, self.bias = self.zeros("kernel", outputs, outputs), self.zeros("bias", outputs)

    def respond(self, wave: Wave) -> Wave:
        return replace(wave, signal=ops.matmul(wave.signal, self.kernel) + self.bias)

    def call(self, wave: Wave, noise: Tensor = None, state: Tensor = None) -> Wave:
        return replace(self.respond(wave), noise=ops.matmul(wave.noise, self.kernel))

    def invert(self, wave: Wave, noise: Tensor) -> tuple[Tensor, Tensor]:
        kernel = ops.convert_to_tensor(self.kernel)
        return ops.matmul(noise, ops.inv(kernel)), ops.log(ops.abs(ops.det(kernel)))


def imbalance_matrix(image: np.ndarray) -> np.ndarray:
    """`v + image * conj(v)`, with one image for each column, on real columns. A real column has no image."""
    return real_kernel(np.eye(len(image), dtype=image.dtype), np.diag(image))


def propose_iq_imbalance(draft: Draft, trainer: Trainer) -> Draft | None:
    if not is_tracked(draft):
        return None
    followed = draft[CommonGain.kind].evidence if CommonGain.kind in draft else None
    search = followed.search if followed else draft[Fading.kind].evidence.paths.search
    still, bare = draft.without(*TRACKED), draft.without(IqImbalance.kind, *TRACKED)
    residual, signal = search.natural(residual_at_receiver(draft)), search.natural(draft.signal)
    moving = search.natural(still.signal + still.left.y) - residual
    # A transmitter's image and leak could pass for the receiver's, but they turn with the gain or stay in the response.
    ahead = [signal.conj() * search.is_complex, np.ones_like(signal) * bool(followed)]
    gain = followed.everywhere.gains if followed else 1.0
    terms = [moving.conj() * search.is_complex, np.ones_like(signal), *(gain * term for term in ahead)]
    rows = thin(np.flatnonzero(search.training & draft.left.usable), FITTED_ROWS)
    design, target = np.stack([term[rows].T for term in terms], axis=2), residual[rows].T[..., None]
    weights = least_squares(design, target, 1e-6)
    gains_little = np.var(target - design @ weights) > np.exp(-2 * WORTHWHILE) * np.mean(np.abs(target) ** 2)
    if gains_little and (IqImbalance.kind in draft or IqImbalance.kind not in draft.forced):
        return None
    (image, offset, *others), last = weights[..., 0].T, draft.findings.get(IqImbalance.kind)
    image, offset = np.array([image, offset]) + (last.evidence if last else 0)
    kernel, bias = imbalance_matrix(image), real_columns(offset[None])[0]
    received = bare.signal + bare.left.y
    effect = (received - (received - bias) @ np.linalg.inv(kernel)).astype(np.float32)
    part, charge = IqImbalance(len(bias)).holding(kernel=kernel, bias=bias), float(np.linalg.slogdet(kernel)[1])
    proposal = draft.adding(part, effect, charge=charge, evidence=np.array([image, offset]))
    return retracked(proposal, trainer.rng, ahead=np.einsum("ko,kno->no", others, ahead).astype(signal.dtype))
