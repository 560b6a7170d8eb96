"""3×3 convolutions, each computed in whichever equivalent way trains fastest on a CPU for its shape.

Images are `(batch, height, width, channels)` and kernels `(3, 3, channels, filters)`.
"""

import numpy as np
from keras import KerasTensor as Tensor
from keras import ops

TILE = 4
WINDOW = TILE + 2
WINOGRAD_MIN_CHANNELS = 64  # Below this, the transforms cost more than the multiplications that they save.
WINOGRAD_MIN_SIZE = 8
STRIP_MAX_FILTERS = 8

# Winograd's F(4, 3) at the points 0, ±1, ±2 and infinity (Lavin and Gray, 2016).
_POINTS = np.array([0.0, 1, -1, 2, -2])


def _powers(count: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


def _on_both_axes(matrix: np.ndarray) -> np.ndarray:
    return np.kron(matrix, matrix).astype("float32")


_INPUT_TRANSFORM = _on_both_axes(np.linalg.inv(_powers(WINDOW)).T)
_KERNEL_TRANSFORM = _on_both_axes(_powers(3))
_OUTPUT_TRANSFORM = _on_both_axes(_powers(TILE).T)


def convolve(images: Tensor, kernel: Tensor) -> Tensor:
    """The same result as `ops.conv(images, kernel, padding="valid")`."""
    sizes = [size - 2 for size in images.shape[1:3]]
    if all(size % TILE == 0 for size in sizes):
        if min(kernel.shape[2:]) >= WINOGRAD_MIN_CHANNELS and min(sizes) >= WINOGRAD_MIN_SIZE:
            return _by_winograd(images, kernel)
        if kernel.shape[-1] <= STRIP_MAX_FILTERS:
            return _by_strips(images, kernel)
    return ops.conv(images, kernel)


def convolve_full(images: Tensor, kernel: Tensor) -> Tensor:
    """The same result as `convolve` on images padded with two zeros all round: a transposed convolution."""
    channels, filters = kernel.shape[2:]
    if channels >= filters:  # This skips the products with zeros, but makes nine copies of the output.
        return ops.conv_transpose(images, ops.transpose(ops.flip(kernel, (0, 1)), (0, 1, 3, 2)))
    return ops.conv(ops.pad(images, ((0, 0), (2, 2), (2, 2), (0, 0))), kernel)


def _by_winograd(images: Tensor, kernel: Tensor) -> Tensor:
    """Each 4×4 tile of output takes 36 products for a pair of channels, in place of 144."""
    _, height, width, channels = images.shape
    filters = kernel.shape[-1]
    rows, columns = height // TILE, width // TILE
    pixel = np.arange(height * width, dtype="int32").reshape(height, width)
    windows = np.lib.stride_tricks.sliding_window_view(pixel, (WINDOW, WINDOW))[::TILE, ::TILE]
    first_pixel = ops.arange(ops.shape(images)[0], dtype="int32") * (height * width)
    index = ops.add(windows.reshape(-1, WINDOW**2).T[:, None, :], first_pixel[None, :, None])  # (36, batch, tiles)

    tiles = ops.take(ops.reshape(images, (-1, channels)), ops.reshape(index, (-1,)), axis=0)
    tiles = ops.matmul(_INPUT_TRANSFORM, ops.reshape(tiles, (WINDOW**2, -1)))
    weights = ops.matmul(_KERNEL_TRANSFORM, ops.reshape(kernel, (9, -1)))
    products = ops.matmul(
        ops.reshape(tiles, (WINDOW**2, -1, channels)), ops.reshape(weights, (WINDOW**2, channels, filters))
    )
    tiles = ops.matmul(_OUTPUT_TRANSFORM, ops.reshape(products, (WINDOW**2, -1)))
    tiles = ops.transpose(ops.reshape(tiles, (TILE, TILE, -1, columns, filters)), (2, 0, 3, 1, 4))
    return ops.reshape(tiles, (-1, rows * TILE, columns * TILE, filters))


def _by_strips(images: Tensor, kernel: Tensor) -> Tensor:
    """Four neighbouring outputs at once, because a few filters alone leave most of a SIMD register idle."""
    _, height, width, _ = images.shape
    shifted = [ops.pad(kernel, ((0, 0), (shift, TILE - 1 - shift), (0, 0), (0, 0))) for shift in range(TILE)]
    strips = ops.conv(images, ops.concatenate(shifted, axis=-1), strides=(1, TILE))
    return ops.reshape(strips, (-1, height - 2, width - 2, kernel.shape[-1]))
