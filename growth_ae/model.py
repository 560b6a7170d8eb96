"""The autoencoder that users hold."""

import dataclasses
from typing import Any, Self

import keras
import numpy as np

from growth_ae.images import to_floats
from growth_ae.layers.latent import LatentNoise
from growth_ae.layers.linear_path import LinearPath
from growth_ae.presets import paper, tuned
from growth_ae.prior import LatentPrior
from growth_ae.settings import Architecture

FORMAT_VERSION = 1
PRESETS = {"paper": paper, "tuned": tuned}
PIXELS_PER_CALL = 32 * 32**2


@keras.saving.register_keras_serializable("growth_ae")
class GrowthAutoencoder(keras.Model):
    """Images `(n, size, size, 3)` within [0, 1], to latents `(n, latent_size)` within [-1, 1], and back.

    `encoder` and `decoder` are Keras models, for tensors and gradients. The methods here take and give NumPy arrays,
    and accept uint8 images too.
    """

    def __init__(
        self, architecture: Architecture, encoder: keras.Model, decoder: keras.Model, prior: LatentPrior, **kwargs: Any
    ):
        images = keras.Input(encoder.input_shape[1:])
        noise = LatentNoise(architecture.noise_radius, name="noise")
        super().__init__(images, decoder(noise(encoder(images))), **kwargs)
        self.architecture = architecture
        self.encoder, self.noise, self.decoder, self.prior = encoder, noise, decoder, prior

    def encode(self, images: np.ndarray) -> np.ndarray:
        floats = to_floats(np.asarray(images))
        if floats.size and not -1 <= floats.min() <= floats.max() <= 2:  # Noisy images may overshoot a little.
            raise ValueError(f"Images must be uint8, or within [0, 1]. Received {floats.min()} to {floats.max()}.")
        return self._in_batches(self.encoder, floats)

    def decode(self, latents: np.ndarray) -> np.ndarray:
        return self._in_batches(self.decoder, np.asarray(latents, "float32"))

    def reconstruct(self, images: np.ndarray) -> np.ndarray:
        return self.decode(self.encode(images))

    def interpolate(self, first: np.ndarray, second: np.ndarray, steps: int = 16) -> np.ndarray:
        """Decodes `z1 + k (z2 - z1) / steps` for k from 0 to steps - 1, as the paper does."""
        start, end = self.encode(np.stack([first, second]))
        return self.decode(np.linspace(start, end, steps, endpoint=False))

    @property
    def linear_paths(self) -> list[LinearPath]:
        """The tuned preset's two; the paper preset has none."""
        return [layer for layer in self.encoder.layers + self.decoder.layers if isinstance(layer, LinearPath)]

    def fit_prior(self, images: np.ndarray, seed: int = 0) -> None:
        self.prior.fit(self.encode(images), seed)

    def sample(self, count: int, seed: int | None = None, prior: str = "fitted") -> np.ndarray:
        """New images. `prior` is "fitted", or "uniform" for the paper's U[-1, 1]."""
        rng = np.random.default_rng(seed)
        if prior == "uniform":
            return self.decode(rng.uniform(-1, 1, (count, self.architecture.latent_size)))
        if prior == "fitted":
            return self.decode(self.prior.sample(count, rng))
        raise ValueError(f'The prior must be "fitted" or "uniform". Received {prior!r}.')

    def _in_batches(self, network: keras.Model, inputs: np.ndarray) -> np.ndarray:
        if inputs.shape[1:] != network.input_shape[1:]:
            expected = ", ".join(map(str, network.input_shape[1:]))
            raise ValueError(f"This model's {network.name} takes shape (n, {expected}). Received {inputs.shape}.")
        batch = PIXELS_PER_CALL // self.architecture.image_size**2
        outputs = np.empty((len(inputs), *network.output_shape[1:]), "float32")
        for start in range(0, len(inputs), batch):
            part = inputs[start : start + batch]
            # Always one shape, so the graph is traced once and a result does not depend on the batch's length.
            filled = np.resize(part, (batch, *part.shape[1:]))
            outputs[start : start + batch] = network.predict_on_batch(filled)[: len(part)]
        return outputs

    def get_config(self) -> dict:
        parts = {
            name: keras.saving.serialize_keras_object(getattr(self, name)) for name in ("encoder", "decoder", "prior")
        }
        architecture = dataclasses.asdict(self.architecture)
        return {"format_version": FORMAT_VERSION, "name": self.name, "architecture": architecture, **parts}

    @classmethod
    def from_config(cls, config: dict, custom_objects: dict | None = None) -> Self:
        check_format(config)
        parts = [keras.saving.deserialize_keras_object(config[name]) for name in ("encoder", "decoder", "prior")]
        architecture = Architecture(**keras.saving.deserialize_keras_object(config["architecture"]))
        return cls(architecture, *parts, name=config["name"])


def check_format(config: dict, source: object = "The model") -> None:
    if config["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"{source} has format {config['format_version']}, and this version reads up to {FORMAT_VERSION}. "
            "Upgrade the channel-gan package."
        )


def build(image_size: int = 32, preset: str = "tuned", latent_size: int = 240, **settings: Any) -> GrowthAutoencoder:
    """An untrained model. `settings` are further fields of `Architecture`; the preset supplies those left out."""
    if preset not in PRESETS:
        raise ValueError(f"The preset must be one of {', '.join(PRESETS)}. Received {preset!r}.")
    networks = PRESETS[preset]
    architecture = Architecture(preset, image_size, latent_size, **networks.DEFAULTS | settings)
    encoder, decoder = networks.build_encoder(architecture), networks.build_decoder(architecture)
    return GrowthAutoencoder(architecture, encoder, decoder, LatentPrior(latent_size, name="prior"), name="growth_ae")
