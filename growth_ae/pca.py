"""Principal components: the linear baseline, and the tuned preset's starting point."""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from growth_ae.images import to_floats

MAX_VALUES = 160_000_000  # Bounds memory: all of CIFAR-10, or 13,000 images of 64×64.


@dataclass(frozen=True)
class PrincipalComponents:
    mean: np.ndarray  # (pixels · 3,)
    basis: np.ndarray  # (components, pixels · 3), orthonormal rows
    variance: np.ndarray  # (components,), falling

    def reconstruct(self, images: np.ndarray) -> np.ndarray:
        centred = to_floats(images).reshape(len(images), -1) - self.mean
        return np.clip(centred @ self.basis.T @ self.basis + self.mean, 0, 1).reshape(images.shape)


def most_images(size: int) -> int:
    """How many images of this size to fit on."""
    return MAX_VALUES // (3 * size**2)


def fit_pca(images: np.ndarray, components: int) -> PrincipalComponents:
    """Keeps fewer components when there are fewer images."""
    from sklearn.utils.extmath import randomized_svd  # Late, so that loading a model does not wait for it.

    rows = to_floats(images).reshape(len(images), -1)
    mean = rows.mean(axis=0, dtype="float64").astype("float32")
    rank = min(components, len(rows))
    _, singular, basis = randomized_svd(rows - mean, rank, n_oversamples=60, n_iter=4, random_state=0)
    return PrincipalComponents(mean, basis, singular**2 / len(rows))


def cosine_components(size: int, components: int, images: np.ndarray | None = None) -> PrincipalComponents:
    """What PCA tends to on photographs: the strongest cosine waves, in typical photographs or in a few `images`."""
    waves, colours = (scipy.fft.dct(np.eye(count), norm="ortho", axis=0) for count in (size, 3))
    frequency = np.hypot(*np.ogrid[:size, :size])
    variance = size**2 / 20 * (1 + frequency[..., None] ** 2) ** -1.4 * np.array([1, 0.05, 0.01])
    if images is not None:
        energy = np.square(scipy.fft.dctn(to_floats(images) - 0.5, axes=(1, 2, 3), norm="ortho")).sum(axis=0)
        variance = (variance + energy) / (1 + len(images))  # The typical spectrum counts as one more image.
    strongest = np.argsort(-variance, axis=None, kind="stable")[:components]
    row, column, colour = np.unravel_index(strongest, variance.shape)
    basis = np.einsum("ky,kx,kc->kyxc", waves[row], waves[column], colours[colour]).reshape(components, -1)
    return PrincipalComponents(np.full(3 * size**2, 0.5), basis, variance.ravel()[strongest])
