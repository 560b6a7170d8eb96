"""Latents as one signed byte each, in a file that only the model which wrote it will decode."""

import hashlib
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from growth_ae.images import Images, read_npz
from growth_ae.model import GrowthAutoencoder

LEVELS = 127
IMAGES_IN_MEMORY = 256


def quantise(latents: np.ndarray) -> np.ndarray:
    return np.rint(LEVELS * np.clip(latents, -1, 1)).astype("int8")


def dequantise(codes: np.ndarray) -> np.ndarray:
    return codes / np.float32(LEVELS)


def fingerprint(model: GrowthAutoencoder) -> str:
    digest = hashlib.sha256()
    for weight in model.encoder.get_weights() + model.decoder.get_weights():
        digest.update(weight.astype("<f4").tobytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class Codes:
    codes: np.ndarray  # int8, (n, latent_size)
    names: list[str]
    model: str  # The fingerprint of the model that encoded them.

    @classmethod
    def encode(cls, model: GrowthAutoencoder, images: Images) -> Self:
        """Every readable image, a few at a time."""
        readable = images.readable(range(len(images)))
        codes, names = [], []
        while part := list(itertools.islice(readable, IMAGES_IN_MEMORY)):
            codes.append(quantise(model.encode(np.stack([pixels for _, pixels in part]))))
            names += [images.names[index] for index, _ in part]
        if not names:
            raise ValueError(f"{images.source} has no readable image. Replace the files named above.")
        return cls(np.concatenate(codes), names, fingerprint(model))

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez_compressed(file, codes=self.codes, names=self.names, model=self.model)

    @classmethod
    def load(cls, path: Path, model: GrowthAutoencoder) -> Self:
        codes, names, writer = read_npz(path, "codes", "names", "model")
        if str(writer) != fingerprint(model):
            raise ValueError(f"{path} was encoded by a different model. Decode it with that one, or encode again.")
        if codes.dtype != np.int8 or codes.shape != (names.size, model.architecture.latent_size):
            raise ValueError(f"{path} was altered: its codes are not one int8 row for each name. Encode again.")
        return cls(codes, [str(name) for name in names.ravel()], str(writer))
