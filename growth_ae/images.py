"""Image sets: CIFAR-10, an `.npz` file, or a folder that is read one file at a time."""

import hashlib
import itertools
import os
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import keras
import numpy as np
from PIL import Image, ImageOps

from growth_ae.settings import IMAGE_SIZES

FOLDER_IMAGE_SIZE = 64  # The paper's size for CelebA.
SUFFIXES = {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


class Images:
    """Named RGB images, read on demand as uint8 `(size, size, 3)`. An unreadable one is named once and skipped."""

    def __init__(self, source: str, names: Sequence[str], size: int, load: Callable[[int], np.ndarray]):
        self.source, self.names, self.size = source, names, size
        self._load = load
        self._unreadable: set[int] = set()

    @classmethod
    def from_array(cls, array: np.ndarray, size: int | None = None, source: str = "The array") -> Self:
        """`array` is `(n, height, width)` or `(n, height, width, 1 to 4)`: integers to 255, or floats to 1."""
        if array.ndim not in (3, 4) or array.size == 0 or (array.ndim == 4 and array.shape[-1] > 4):
            raise ValueError(f"{source} has shape {array.shape}. Images must be (n, height, width, channels).")
        top = 1 if array.dtype.kind in "fb" else 255
        if array.dtype.kind not in "fbiu" or not 0 <= array.min() <= array.max() <= top:
            raise ValueError(f"{source} must hold integers from 0 to 255 or floats from 0 to 1. Rescale it.")
        pixels = to_bytes(array) if top == 1 else array.astype("uint8", copy=False)
        pixels = pixels[..., 0] if pixels.shape[3:] == (1,) else pixels
        side = size or min(IMAGE_SIZES, key=lambda allowed: abs(allowed - max(pixels.shape[1:3])))

        def load(index: int) -> np.ndarray:
            return (
                pixels[index] if pixels.shape[1:] == (side, side, 3) else _to_rgb(Image.fromarray(pixels[index]), side)
            )

        return cls(source, [f"{index:06d}" for index in range(len(pixels))], side, load)

    @classmethod
    def from_files(cls, folder: Path, names: Sequence[str], size: int | None = None) -> Self:
        side = size or FOLDER_IMAGE_SIZE

        def load(index: int) -> np.ndarray:
            with Image.open(folder / names[index]) as image:
                image.draft(None, (2 * side, 2 * side))  # A large JPEG decodes at a fraction of its size.
                return _to_rgb(ImageOps.exif_transpose(image), side)

        return cls(str(folder), names, side, load)

    def __len__(self) -> int:
        return len(self.names)

    def readable(self, indices: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
        """Each index that can be read, with its pixels."""
        for index in indices:
            if index in self._unreadable:
                continue
            try:
                yield index, self._load(index)
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
                self._unreadable.add(index)
                warnings.warn(f"Skipped {Path(self.source) / self.names[index]}: {error}", stacklevel=2)

    def take(self, indices: Iterable[int], count: int | None = None) -> np.ndarray:
        """The first `count` readable images among `indices`, as uint8."""
        found = [pixels for _, pixels in itertools.islice(self.readable(indices), count)]
        if not found:
            raise ValueError(f"{self.source} has too few readable images. Replace the files named above.")
        return np.stack(found)

    def draw(self, count: int, seed: int = 0) -> np.ndarray:
        """Up to `count` images, without replacement. A smaller draw is the start of a larger one."""
        return self.take(np.random.default_rng(seed).permutation(len(self)), count)

    def fingerprint(self) -> str:
        """Tells one set from another by its names and a few of its images, wherever it is stored."""
        digest = hashlib.sha256(self.draw(16).tobytes())
        for name in self.names:
            digest.update(os.fsencode(name))
        return digest.hexdigest()


def open_images(data: str | Path, split: str = "train", size: int | None = None) -> Images:
    """`data` is "cifar10", an `.npz` (only its `x_<split>` is read), a folder (whole, with subfolders) or one image.

    Images are resized whole to `size`, by default the supported size nearest an array's own, or 64 for files.
    """
    path = Path(data)
    if str(data) == "cifar10" and not path.exists():
        return Images.from_array(_download_cifar10(split), size, "cifar10")
    if not path.exists():
        raise ValueError(f"{path} does not exist. Give cifar10, an .npz file or a folder of images.")
    if path.is_dir():
        return Images.from_files(path, _list_images(path), size)
    if path.suffix.lower() in SUFFIXES:
        return Images.from_files(path.parent, [path.name], size)
    return Images.from_array(read_npz(path, f"x_{split}")[0], size, f"x_{split} in {path}")


def read_npz(path: Path, *keys: str) -> list[np.ndarray]:
    """The named arrays and no others. Pickles are refused."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            held = archive.files
            arrays = [archive[key] for key in keys if key in held]
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise ValueError(f"{path} is not a readable .npz file ({error}). Write it again with numpy.savez.") from error
    if missing := [key for key in keys if key not in held]:
        raise ValueError(f"{path} has no array named {missing[0]}. It holds: {', '.join(held[:8])}.")
    return arrays


def to_bytes(images: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(images, 0, 1) * 255.0).astype("uint8")


def to_floats(images: np.ndarray) -> np.ndarray:
    """uint8 becomes float32 within [0, 1], and floats keep their values."""
    return images / np.float32(255) if images.dtype == np.uint8 else images.astype("float32", copy=False)


def _to_rgb(image: Image.Image, size: int) -> np.ndarray:
    if image.mode.startswith("I"):  # 16-bit greyscale, which `convert` would clip to white.
        image = Image.fromarray(to_bytes(np.asarray(image) / 65535))
    elif image.mode == "F":
        image = Image.fromarray(to_bytes(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB").resize((size, size), Image.Resampling.BICUBIC))


def _list_images(folder: Path) -> list[str]:
    names: list[str] = []
    for parent, subfolders, files in os.walk(folder, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        inside = Path(parent).relative_to(folder)
        visible = (inside / name for name in files if not name.startswith("."))
        names += (path.as_posix() for path in visible if path.suffix.lower() in SUFFIXES)
    if not names:
        raise ValueError(f"{folder} holds no images. Looked for {' '.join(sorted(SUFFIXES))}, in subfolders too.")
    return sorted(names)


def _download_cifar10(split: str) -> np.ndarray:
    try:
        (train, _), (test, _) = keras.datasets.cifar10.load_data()
    except Exception as error:  # Keras reports a failed download as a bare Exception.
        raise ValueError(
            f"Cannot download CIFAR-10 ({error}). Pass a local copy in place of cifar10: an .npz file with uint8 "
            "arrays x_train and x_test, each (n, 32, 32, 3)."
        ) from error
    return train if split == "train" else test
