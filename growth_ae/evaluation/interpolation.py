"""What happens between two latents."""

import numpy as np

from growth_ae.model import GrowthAutoencoder


def interpolation_scores(model: GrowthAutoencoder, images: np.ndarray) -> dict[str, float]:
    """Means over consecutive pairs of `images`, from the pixel distances along each 16-step interpolation.

    `largest_step` is the largest step over the mean step: 1 is perfectly even. `detour` is the path's length over the
    distance between its ends: 1 is a straight line in pixels, which is a double exposure.
    """
    paths = np.stack(
        [model.interpolate(first, second) for first, second in zip(images[::2], images[1::2], strict=False)]
    )
    paths = paths.reshape(*paths.shape[:2], -1)
    steps = np.linalg.norm(np.diff(paths, axis=1), axis=-1)
    ends = np.linalg.norm(paths[:, -1] - paths[:, 0], axis=-1)
    return {
        "largest_step": float(np.mean(steps.max(axis=1) / steps.mean(axis=1))),
        "detour": float(np.mean(steps.sum(axis=1) / ends)),
    }
