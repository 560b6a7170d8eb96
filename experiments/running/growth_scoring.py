"""Scoring a model beside PCA, for `growth-ae evaluate` and the growth experiment."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from experiments.running.progress import progress_bar

if TYPE_CHECKING:
    from growth_ae import GrowthAutoencoder, Images
    from growth_ae.evaluation.scores import Protocol, Scores

COLUMNS = {
    "psnr_db": ("PSNR dB", 2),
    "ssim": ("SSIM", 4),
    "ms_ssim": ("MS-SSIM", 4),
    "fid": ("FID", 1),
    "kid": ("KID", 4),
}


@contextmanager
def protocol_from_options(
    protocol: str, samples: int, fid_samples: int, inception_weights: Path | None, cache: Path
) -> Iterator[Protocol]:
    from growth_ae.evaluation.inception import InceptionFeatures
    from growth_ae.evaluation.scores import Protocol

    with progress_bar("Inception", "image") as show:
        features = None
        if fid_samples:
            features = InceptionFeatures(
                cache.expanduser(), inception_weights, lambda done, total: show(done, total, "")
            )
        yield Protocol(protocol, samples, fid_samples, features)


def score_beside_pca(model: GrowthAutoencoder, test: Images, train: Images, protocol: Protocol) -> dict[str, Scores]:
    from growth_ae.codes import dequantise, quantise
    from growth_ae.evaluation.pixels import psnr
    from growth_ae.pca import fit_pca, most_images

    pca = fit_pca(train.draw(most_images(train.size)), model.architecture.latent_size)
    originals = test.draw(protocol.samples)
    from_bytes = model.decode(dequantise(quantise(model.encode(originals))))
    scores: dict[str, Scores] = {
        "model": protocol.score_reconstructions(model.reconstruct, test),
        "model_from_bytes": {"samples": len(originals), "psnr_db": psnr(originals, from_bytes)},
        "pca": protocol.score_reconstructions(pca.reconstruct, test) | {"components": len(pca.basis)},
    }
    if protocol.features:
        for prior in ["fitted", "uniform"] if model.prior.is_fitted else ["uniform"]:
            generated = model.sample(min(protocol.fid_samples, len(originals)), seed=0, prior=prior)
            scores[f"samples_{prior}_prior"] = protocol.score_distribution(generated, test)
    return scores


def score_table(scores: dict[str, Scores]) -> str:
    model = scores["model"]
    label = f"Protocol: {model['protocol']}, {model['samples']} images."
    if "fid" in model:
        label += f" FID and KID: {model['fid_samples']} images, weights {model['weights']}."
    columns = {key: column for key, column in COLUMNS.items() if key in model}
    lines = [label, " " * 22 + "".join(f"{title:>9}" for title, _ in columns.values())]
    for name, row in scores.items():
        cells = (f"{row[key]:9.{digits}f}" if key in row else " " * 9 for key, (_, digits) in columns.items())
        lines.append(f"{name.replace('_', ' '):22}{''.join(cells)}".rstrip())
    return "\n".join(lines)
