"""Image sets: CIFAR-10, an `.npz` file, or a folder that is read one file at a time."""

import functools
import hashlib
import itertools
import os
import re
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import keras
import numpy as np
from PIL import Image, ImageFile, ImageOps
from PIL.TiffImagePlugin import SAMPLEFORMAT

from growth_ae.settings import IMAGE_SIZES

FOLDER_IMAGE_SIZE = 64  # The paper's size for CelebA.
SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".png", ".tga", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pfm", ".pgm", ".pnm", ".ppm"),
}
_UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
# A deep greyscale file does not say which value is white. Cameras fill an even number of bits, or a signed word.
_WHITE_LEVELS = tuple(2**bits - 1 for bits in (*range(8, 31, 2), 31, 32))
_NOMINAL_WHITE = {"u": 65535, "i": 65535, "f": 1}  # By kind of number. Any other white level is reported.
_OVERSHOOT = 0.25  # Of the white level. Filtering leaves floats this far outside their range.
_FILES_SURVEYED = 32  # For a folder's white level, so that its dark frames stay dark.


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

        @functools.cache
        def shared_white(mode: str, file_format: str | None) -> float:
            whites = [0.0]
            for name in names[:: -(-len(names) // _FILES_SURVEYED)]:
                with suppress(*_UNREADABLE), Image.open(folder / name) as image:
                    if (image.mode, image.format) == (mode, file_format):
                        whites.append(_white_level(_deep_levels(image)))
            return max(whites)

        @functools.cache
        def report_once(white: float) -> None:
            warnings.warn(
                f"Deep greyscale images in {folder} were read with the range 0 to {white:,.10g} as black to white, "
                "judging by their values. If that is wrong, save them with 8 bits.",
                stacklevel=2,
            )

        def load(index: int) -> np.ndarray:
            with Image.open(folder / names[index]) as image:
                image.draft(None, (2 * side, 2 * side))  # A large JPEG decodes at a fraction of its size.
                _check_deep_colour(image)
                if not image.mode.startswith(("I", "F")):
                    return _to_rgb(ImageOps.exif_transpose(image), side)
                levels = _deep_levels(image)
                if (white := _white_level(levels)) > 1:  # Floats up to 1 are no dark frame of a larger range.
                    white = max(white, shared_white(image.mode, image.format))
                if white != _NOMINAL_WHITE[levels.dtype.kind]:
                    report_once(white)
                return _to_rgb(Image.fromarray(to_bytes(levels / white)), side)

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
            except _UNREADABLE as error:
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
    if path.suffix.lower() != ".npz" and not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is neither an .npz file nor in a supported image format. Convert it to PNG or JPEG.")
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


def _deep_levels(image: Image.Image) -> np.ndarray:
    """The upright values of a greyscale image with more than 8 bits."""
    # Pillow takes a TIFF's 32-bit words as signed, even where its tag says that they are not.
    is_unsigned = image.format == "TIFF" and image.mode == "I" and image.getexif().get(SAMPLEFORMAT, 1) == 1
    levels = np.asarray(ImageOps.exif_transpose(image))
    return levels.view(np.uint32) if is_unsigned else levels


def _white_level(levels: np.ndarray) -> float:
    """The smallest usual range that holds these values."""
    low, high, slack = float(levels.min()), float(levels.max()), _OVERSHOOT if levels.dtype.kind == "f" else 0
    usual = (1, *_WHITE_LEVELS) if levels.dtype.kind == "f" else _WHITE_LEVELS
    white = next((white for white in usual if high <= white * (1 + slack)), None)
    if white is None or not low >= -slack * min(white, max(high, 1)):
        raise ValueError(f"its values range from {low:g} to {high:g}, which is no scale of grey. Rescale it to 0 to 1.")
    # Floats far short of 255 are radiances or the like, with no usual range: take the next power of two.
    return 2.0 ** np.ceil(np.log2(high)) if slack and white == 255 and high < white / 4 else white


def _check_deep_colour(image: ImageFile.ImageFile) -> None:
    """Pillow keeps only the top 8 bits of 16-bit colour, which leaves little of a 12 or 14-bit camera's counts."""
    if image.mode.startswith("RGB") and any(re.search(r"RGB\w?;16[BLN]", str(tile.args)) for tile in image.tile):
        top = int(np.asarray(image)[..., :3].max())
        if 0 < top < 64:
            raise ValueError(
                f"its 16-bit colours range only from 0 to about {256 * (top + 1):,}, which is nearly black. "
                "Rescale it to 65,535, or save it with 8 bits."
            )


def _to_rgb(image: Image.Image, size: int) -> np.ndarray:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB").resize((size, size), Image.Resampling.BICUBIC))


def _list_images(folder: Path) -> list[str]:
    names: list[str] = []
    skipped: list[Path] = []
    for parent, subfolders, files in os.walk(folder, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        inside = Path(parent).relative_to(folder)
        for path in (inside / name for name in files if not name.startswith(".")):
            if path.suffix.lower() in SUFFIXES:
                names.append(path.as_posix())
            else:
                skipped.append(path)
    if not names:
        others = f" It holds {_count_by_kind(skipped)}." if skipped else ""
        raise ValueError(
            f"{folder} holds no images. Looked for {' '.join(sorted(SUFFIXES))}, in subfolders too.{others}"
        )
    if skipped:
        warnings.warn(
            f"Skipped {len(skipped):,} of {len(skipped) + len(names):,} files in {folder}, which are not in a "
            f"supported image format: {_count_by_kind(skipped)}. Convert any images among them to PNG or JPEG.",
            stacklevel=3,
        )
    return sorted(names)


def _count_by_kind(paths: list[Path], kinds: int = 8, examples: int = 3) -> str:
    """For example "5 .heic (a.heic, b.heic, c.heic, ...); 1 .txt (labels.txt)"."""
    counts, parts = Counter(path.suffix.lower() for path in sorted(paths)), []
    for suffix, count in counts.most_common(kinds):
        names = sorted(path.as_posix() for path in paths if path.suffix.lower() == suffix)[:examples]
        parts.append(
            f"{count:,} {suffix or 'without an extension'} ({', '.join(names + ['...'] * (count > examples))})"
        )
    return "; ".join(parts + ["others"] * (len(counts) > kinds))


def _download_cifar10(split: str) -> np.ndarray:
    try:
        (train, _), (test, _) = keras.datasets.cifar10.load_data()
    except Exception as error:  # Keras reports a failed download as a bare Exception.
        raise ValueError(
            f"Cannot download CIFAR-10 ({error}). Pass a local copy in place of cifar10: an .npz file with uint8 "
            "arrays x_train and x_test, each (n, 32, 32, 3)."
        ) from error
    return train if split == "train" else test
