"""Contact sheets: the paper's Figures 2B and 3."""

import math

import numpy as np
from PIL import Image

from growth_ae.images import to_bytes, to_floats

TILE_SIZE = 64  # Smaller images are enlarged by repeating pixels.
GAP = 2


def sheet(images: np.ndarray, columns: int | None = None) -> Image.Image:
    """Images in reading order, by default in a square."""
    columns = columns or math.ceil(len(images) ** 0.5)
    side = max(TILE_SIZE, images.shape[1])
    pitch = side + GAP
    page = Image.new("RGB", (columns * pitch - GAP, math.ceil(len(images) / columns) * pitch - GAP), "white")
    for index, pixels in enumerate(to_bytes(to_floats(images))):
        row, column = divmod(index, columns)
        page.paste(
            Image.fromarray(pixels).resize((side, side), Image.Resampling.NEAREST), (column * pitch, row * pitch)
        )
    return page


def comparison_sheet(*versions: np.ndarray, columns: int = 12) -> Image.Image:
    """Each image above its other versions, such as originals above reconstructions."""
    count = len(versions[0])
    columns = min(columns, count)
    blanks = np.ones((-count % columns, *versions[0].shape[1:]), "float32")
    rows = [np.concatenate([to_floats(images), blanks]).reshape(-1, columns, *blanks.shape[1:]) for images in versions]
    return sheet(np.stack(rows, axis=1).reshape(-1, *blanks.shape[1:]), columns)
