"""Scores that compare an image with its reconstruction, pixel by pixel. Images are uint8, or floats within [0, 1]."""

import numpy as np
import tensorflow as tf

from growth_ae.images import to_floats

UPSAMPLED_SIZE = 256
IMAGES_PER_CALL = 8


def psnr(originals: np.ndarray, reconstructions: np.ndarray) -> float:
    """In dB, of the mean squared error over all images. The mean of each image's PSNR would be higher."""
    return float(tf.image.psnr(*(np.concatenate(to_floats(images)) for images in (originals, reconstructions)), 1.0))


def ssim(originals: np.ndarray, reconstructions: np.ndarray, upsample: bool = False) -> float:
    return _mean_score(_ssim, originals, reconstructions, UPSAMPLED_SIZE if upsample else originals.shape[1])


def ms_ssim(originals: np.ndarray, reconstructions: np.ndarray) -> float:
    """Always at 256×256, because five scales of an 11-pixel window do not fit in a smaller image."""
    return _mean_score(_ms_ssim, originals, reconstructions, UPSAMPLED_SIZE)


_PAIR = [tf.TensorSpec((None, None, None))] * 2
_ssim = tf.function(lambda a, b: tf.image.ssim(a, b, 1.0), input_signature=_PAIR, autograph=False)
_ms_ssim = tf.function(lambda a, b: tf.image.ssim_multiscale(a, b, 1.0), input_signature=_PAIR, autograph=False)


def _mean_score(score: tf.types.experimental.Callable, first: np.ndarray, second: np.ndarray, size: int) -> float:
    """Stacks images as channels: `tf.image` averages over those, and its filter is only vectorised along them."""
    total = 0.0
    for start in range(0, len(first), IMAGES_PER_CALL):
        parts = [to_floats(images[start : start + IMAGES_PER_CALL]) for images in (first, second)]
        total += len(parts[0]) * float(score(*(tf.image.resize(np.dstack(list(part)), (size, size)) for part in parts)))
    return total / len(first)
