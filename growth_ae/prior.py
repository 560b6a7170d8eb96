"""A density over latent vectors, stored with the model."""

import warnings

import keras
import numpy as np

MAX_COMPONENTS = 8
MAX_ROUNDS = 12  # Samples stop changing visibly long before the likelihood converges.


@keras.saving.register_keras_serializable("growth_ae")
class LatentPrior(keras.layers.Layer):
    """A full-covariance Gaussian mixture. Components that a small training set cannot support have weight zero."""

    def __init__(self, latent_size: int, components: int = MAX_COMPONENTS, **kwargs: object):
        super().__init__(**kwargs)
        self.latent_size, self.components = latent_size, components
        shape = (components, latent_size, latent_size)
        self.shares = self.add_weight(shape[:1], "zeros", trainable=False, name="shares")
        self.means = self.add_weight(shape[:2], "zeros", trainable=False, name="means")
        self.cholesky = self.add_weight(shape, "zeros", trainable=False, name="cholesky")
        self.built = True

    @property
    def is_fitted(self) -> bool:
        return bool(self.shares.numpy().any())

    def fit(self, latents: np.ndarray, seed: int = 0) -> None:
        from sklearn.exceptions import ConvergenceWarning  # Late, so that loading a model does not wait for it.
        from sklearn.mixture import GaussianMixture

        count = int(np.clip(len(latents) // (8 * self.latent_size), 1, self.components))
        mixture = GaussianMixture(count, reg_covar=1e-5, max_iter=MAX_ROUNDS, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixture.fit(latents.astype("float64"))
        fitted = (mixture.weights_, mixture.means_, np.linalg.cholesky(mixture.covariances_))
        self.set_weights(
            [np.concatenate([part, np.zeros((self.components - count, *part.shape[1:]))]) for part in fitted]
        )

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        shares, means, cholesky = self.get_weights()
        if not self.is_fitted:
            raise ValueError("This model has no fitted prior. Call model.fit_prior(images), or use the uniform prior.")
        chosen = rng.choice(self.components, count, p=shares / shares.sum())
        latents = rng.standard_normal((count, self.latent_size), "float32")
        for component in np.unique(chosen):
            latents[chosen == component] = means[component] + latents[chosen == component] @ cholesky[component].T
        return np.clip(latents, -1, 1)

    def get_config(self) -> dict:
        return super().get_config() | {"latent_size": self.latent_size, "components": self.components}
