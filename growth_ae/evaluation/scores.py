"""The two protocols. Every set of scores carries its protocol, its sample size and its Inception weights."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow.python.util.deprecation import silence

from growth_ae import tfgan
from growth_ae.evaluation.inception import InceptionFeatures
from growth_ae.evaluation.pixels import ms_ssim, psnr, ssim
from growth_ae.images import Images, to_bytes

type Scores = dict[str, float | int | str]


@dataclass(frozen=True)
class Protocol:
    """How `samples` images are scored. FID and KID need `features`, and use the first `fid_samples` of them.

    "lossless" compares reconstructions with their own originals. "paper" takes SSIM at 256×256, and takes FID against
    an independent draw of real images, after saving both sets as default-quality JPEG.
    """

    name: str = "lossless"
    samples: int = 4096
    fid_samples: int = 4096
    features: InceptionFeatures | None = None

    def __post_init__(self) -> None:
        if self.name not in ("lossless", "paper"):
            raise ValueError(f'The protocol must be "lossless" or "paper". Received {self.name!r}.')
        if min(self.samples, self.fid_samples if self.features else 2) < 2:
            raise ValueError(f"Scores need two images or more. Received {self.samples} and {self.fid_samples}.")

    def score_reconstructions(self, reconstruct: Callable[[np.ndarray], np.ndarray], images: Images) -> Scores:
        originals = images.draw(self.samples)
        reconstructions = reconstruct(originals)
        return {
            "samples": len(originals),
            "psnr_db": psnr(originals, reconstructions),
            "ssim": ssim(originals, reconstructions, upsample=self.name == "paper"),
            "ms_ssim": ms_ssim(originals, reconstructions),
        } | self.score_distribution(reconstructions, images)

    def score_distribution(self, generated: np.ndarray, images: Images) -> Scores:
        """FID and KID between `generated` and as many real images. FID falls as the sample grows; KID does not."""
        if self.features is None:
            return {"protocol": self.name}
        real = images.draw(min(self.fid_samples, len(generated)), seed=int(self.name == "paper"))
        if len(real) < 2:
            raise ValueError(f"FID needs two images or more, and {images.source} has one. Score without FID.")
        sets = [real, to_bytes(generated[: len(real)])]
        if self.name == "paper":
            sets = [through_jpeg(pixels) for pixels in sets]
        fid, kid = feature_distances(*map(self.features, sets))
        return {"protocol": self.name, "fid_samples": len(real), "weights": self.features.name, "fid": fid, "kid": kid}


def feature_distances(real: np.ndarray, generated: np.ndarray) -> tuple[float, float]:
    """FID and KID."""
    metrics = tfgan.classifier_metrics()
    sets = tf.constant(real, tf.float64), tf.constant(generated, tf.float64)
    with silence():  # tensorflow-gan passes deprecated arguments, which TensorFlow would log.
        kid = metrics.kernel_classifier_distance_from_activations(*sets)
    return float(metrics.frechet_classifier_distance_from_activations(*sets)), float(kid)


def through_jpeg(images: np.ndarray) -> np.ndarray:
    def saved_and_read(pixels: np.ndarray) -> np.ndarray:
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "JPEG")
        return np.asarray(Image.open(file))

    return np.stack([saved_and_read(pixels) for pixels in images])
