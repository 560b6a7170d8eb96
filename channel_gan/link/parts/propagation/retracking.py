"""Following the hidden states again, after a change to what lies before or behind them."""

import numpy as np

from channel_gan.dsp.signals import real_columns
from channel_gan.link.draft import Draft
from channel_gan.link.parts.propagation.common_gain import CommonGain, FollowedGain
from channel_gan.link.parts.propagation.fading import Fading, with_paths
from channel_gan.link.parts.propagation.filter import Filter, with_filter
from channel_gan.link.parts.propagation.path_search import PathSearch

TRACKED = CommonGain.kind, Fading.kind


def is_tracked(draft: Draft) -> bool:
    return any(kind in draft for kind in TRACKED)


def residual_at_receiver(draft: Draft) -> np.ndarray:
    """What the draft leaves, with a common gain's effect on it put back. Real columns, zero where it is unknown."""
    residual = draft.left.y * draft.left.usable[:, None]
    if CommonGain.kind not in draft:
        return residual
    followed: FollowedGain = draft[CommonGain.kind].evidence
    return real_columns(followed.search.natural(residual) * followed.on_noise).astype(np.float32)


def retracked(
    draft: Draft, rng: np.random.Generator, search: PathSearch | None = None, ahead: np.ndarray | float = 0.0
) -> Draft:
    """`search` replaces that of the fading paths, and `ahead` is added to what the common gain multiplies."""
    if (again := draft.without(*TRACKED)) is draft:
        return draft
    if CommonGain.kind in draft:
        own = draft[CommonGain.kind].evidence.search
        followed = FollowedGain.of(own, own.natural(again.signal + again.left.y), own.natural(again.signal) + ahead)
        again = with_filter(followed.added_to(again, rng), draft[Filter.kind].evidence.memories)
    if Fading.kind in draft:
        paths = (search or draft[Fading.kind].evidence.paths.search).run(again.left.y)
        again = with_filter(with_paths(again, paths, rng) or again, draft[Filter.kind].evidence.memories)
    return again
