"""Inception-v3 pool features, the space in which FID and KID are measured."""

import functools
import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
import keras
import numpy as np
import safetensors.numpy
import tensorflow as tf

HUB_WEIGHTS = "timm/inception_v3.tv_in1k"
HUB_REVISION = "393d84cc85c467d8fbc0dc81a65c04e87a32572c"  # Other weights would give other scores.
INPUT_SIZE = 299
BATCH_NORM_EPSILON = 1e-3
IMAGES_PER_CACHE_FILE = 64
IMAGES_PER_CALL = 4  # Larger batches fall out of a CPU's cache and run slower.


class InceptionFeatures:
    """Maps uint8 images `(n, h, w, 3)` to features `(n, 2048)`.

    `weights` is a safetensors file in torchvision's layout; without it, `HUB_WEIGHTS` is downloaded. Features are
    kept in `cache` under a hash of the pixels, so neither a set nor the start of a set is computed twice.
    """

    def __init__(self, cache: Path, weights: Path | None = None, on_progress: Callable[[int, int], None] | None = None):
        self.cache = cache
        self.weights = weights or _download_weights()
        self.name = weights.name if weights else HUB_WEIGHTS
        self.on_progress = on_progress
        with self.weights.open("rb") as file:
            self._weights_digest = hashlib.file_digest(file, "sha256").digest()

    def __call__(self, images: np.ndarray) -> np.ndarray:
        features = []
        for start in range(0, len(images), IMAGES_PER_CACHE_FILE):
            if self.on_progress:
                self.on_progress(start, len(images))
            features.append(self._cached(images[start : start + IMAGES_PER_CACHE_FILE]))
        return np.concatenate(features)

    def _cached(self, images: np.ndarray) -> np.ndarray:
        digest = hashlib.sha256(self._weights_digest + str(images.shape).encode() + images.tobytes()).hexdigest()
        path = self.cache / f"{digest[:32]}.npy"
        if not path.exists():
            starts = range(0, len(images), IMAGES_PER_CALL)
            features = np.concatenate([self._network(images[start : start + IMAGES_PER_CALL]) for start in starts])
            self.cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.cache) as scratch:
                np.save(Path(scratch) / path.name, features)
                (Path(scratch) / path.name).replace(path)
        return np.load(path)

    @functools.cached_property
    def _network(self) -> Callable[[np.ndarray], tf.Tensor]:
        network = load_inception(self.weights)

        @tf.function(input_signature=[tf.TensorSpec((None, None, None, 3), tf.uint8)], autograph=False)
        def features(images: tf.Tensor) -> tf.Tensor:
            return network(tf.image.resize(images, (INPUT_SIZE, INPUT_SIZE)) / 127.5 - 1)

        return features


def load_inception(path: Path) -> keras.Model:
    """Keras's Inception-v3 with torchvision's weights, each batch normalisation folded into its convolution."""
    stock = keras.applications.InceptionV3(weights=None, include_top=False, pooling="avg")
    network = keras.models.clone_model(stock, clone_function=_without_batch_norm)
    convolutions = [layer for layer in network.layers if isinstance(layer, keras.layers.Conv2D)]
    # Keras numbers layers as it creates them, which is torchvision's order; `network.layers` is sorted by depth.
    convolutions.sort(key=lambda layer: int(layer.name.removeprefix("conv2d").lstrip("_") or 0))
    try:
        tensors = safetensors.numpy.load_file(path)
        units = [key.removesuffix(".conv.weight") for key in tensors if key.endswith(".conv.weight")]
        units = [unit for unit in units if not unit.startswith("AuxLogits")]
        units.sort(key=lambda unit: unit.replace("5x5", "2"))  # Alphabetical, but 5×5 branches come before 3×3 ones.
        for layer, unit in zip(convolutions, units, strict=True):
            gain = tensors[f"{unit}.bn.weight"] / np.sqrt(tensors[f"{unit}.bn.running_var"] + BATCH_NORM_EPSILON)
            bias = tensors[f"{unit}.bn.bias"] - gain * tensors[f"{unit}.bn.running_mean"]
            layer.set_weights([tensors[f"{unit}.conv.weight"].transpose(2, 3, 1, 0) * gain, bias])
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise ValueError(f"{path} does not hold Inception-v3. Use model.safetensors from {HUB_WEIGHTS}.") from error
    return network


def _without_batch_norm(layer: keras.Layer) -> keras.Layer:
    if isinstance(layer, keras.layers.BatchNormalization):
        return keras.layers.Identity(name=layer.name)
    changes = {"use_bias": True} if isinstance(layer, keras.layers.Conv2D) else {}
    return type(layer).from_config(layer.get_config() | changes)


def _download_weights() -> Path:
    try:
        return Path(huggingface_hub.hf_hub_download(HUB_WEIGHTS, "model.safetensors", revision=HUB_REVISION))
    except OSError as error:
        raise ValueError(
            f"Cannot download the Inception weights. Fetch https://huggingface.co/{HUB_WEIGHTS}/resolve/"
            f"{HUB_REVISION}/model.safetensors on another machine and pass it as --inception-weights, or score without "
            "FID."
        ) from error
