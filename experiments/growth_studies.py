"""Two of the paper's open questions, on the tuned preset: the noise radius, and whether growth beats plain blocks."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from experiments.running import growth_options as options
from experiments.running.command import Command
from experiments.running.progress import progress_bar
from experiments.running.runs import prepare_folder, write_json, write_whole

if TYPE_CHECKING:
    import numpy as np

    from growth_ae import Images
    from growth_ae.pca import PrincipalComponents

LATENT_SIZE = 240
RADII = (0.0, 0.03, 0.1, 0.3)
PAPER_RADIUS = 0.1
INTERPOLATED_IMAGES = 64


@click.command(cls=Command)
@click.argument("data", default="cifar10")
@click.option("--out", type=options.PATH, default="runs/growth_studies", show_default=True)
@click.option("--minutes", type=float, default=4.0, show_default=True, help="Processor time for each model.")
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True, help="For growth against plain blocks.")
@click.option("--radius", "radii", type=float, multiple=True, default=RADII, show_default=True, help="Repeatable.")
@click.option("--samples", type=click.IntRange(2), default=4096, show_default=True, help="Test images to score.")
@options.force
def main(data: str, out: Path, minutes: float, seeds: int, radii: tuple[float, ...], samples: int, force: bool) -> None:
    """Train one short model for each setting on DATA, and plot how they compare."""
    prepare_folder(out, ["studies.json"], force)
    import growth_ae
    from growth_ae.evaluation.pixels import psnr
    from growth_ae.pca import fit_pca, most_images

    train, test = (growth_ae.open_images(data, split) for split in ("train", "test"))
    plan: list[tuple[str, dict[str, Any]]] = [("noise", {"noise_radius": radius}) for radius in sorted(radii)]
    plan += [("blocks", {"growth": growth, "seed": seed}) for seed in range(seeds) for growth in (True, False)]
    originals = test.draw(samples)
    pca = fit_pca(train.draw(most_images(train.size)), LATENT_SIZE)
    pca_db = psnr(originals, pca.reconstruct(originals))
    results: dict[str, Any] = {
        "minutes": minutes,
        "samples": len(originals),
        "pca_db": pca_db,
        "noise": [],
        "blocks": [],
    }
    with progress_bar("Studies", "model") as show:
        for done, (study, settings) in enumerate(plan):
            show(done, len(plan), study)
            results[study].append(settings | train_and_score(train, originals, pca, minutes, **settings))
            write_json(out / "studies.json", results)
    plot(results, out / "studies.png")
    click.echo(f"Wrote {out / 'studies.json'} and {out / 'studies.png'}.")


def train_and_score(
    train: Images, originals: np.ndarray, pca: PrincipalComponents, minutes: float, seed: int = 0, **settings: Any
) -> dict:
    import keras
    import numpy as np

    import growth_ae
    from growth_ae.evaluation.interpolation import interpolation_scores
    from growth_ae.evaluation.pixels import psnr

    keras.utils.set_random_seed(seed)
    model = growth_ae.build(train.size, "tuned", latent_size=len(pca.basis), **settings)
    for path in model.linear_paths:  # One shared start, so that each budget goes to training.
        path.start_from(pca)
    # Processor time keeps the budgets equal when the machine is busy with other work.
    trainer = growth_ae.Trainer(
        model, train, growth_ae.recipe_for("tuned", minutes=minutes, seed=seed), clock=time.process_time
    )
    trainer.run()
    latents = model.encode(originals)
    disturbed = latents + np.random.default_rng(0).uniform(-PAPER_RADIUS, PAPER_RADIUS, latents.shape)
    return {
        "steps": trainer.step,
        "psnr_db": psnr(originals, model.decode(latents)),
        "disturbed_psnr_db": psnr(originals, model.decode(disturbed)),
    } | interpolation_scores(model, originals[:INTERPOLATED_IMAGES])


def plot(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10.5, 3.3), layout="constrained")
    quality, smoothness, blocks = figure.subplots(1, 3)
    radii = [run["noise_radius"] for run in results["noise"]]
    for axes, key, label in [
        (quality, "psnr_db", "clean latents"),
        (quality, "disturbed_psnr_db", f"latents ± {PAPER_RADIUS}"),
        (smoothness, "largest_step", "largest step ÷ mean step"),
        (smoothness, "detour", "path ÷ straight line"),
    ]:
        axes.plot(radii, [run[key] for run in results["noise"]], "o-", label=label)
    quality.set(title="Reconstruction", xlabel="Noise radius in training", ylabel="PSNR (dB)")
    smoothness.set(title="Interpolation, in pixels", xlabel="Noise radius in training", ylabel="Ratio")
    names = ["growth" if run["growth"] else "plain residual" for run in results["blocks"]]
    blocks.plot(names, [run["psnr_db"] for run in results["blocks"]], "o", label="one seed")
    blocks.set(title="Blocks, at equal time", ylabel="PSNR (dB)", xlim=(-0.5, 1.5))
    for axes in (quality, blocks):
        axes.axhline(results["pca_db"], color="grey", linestyle="--", label="PCA")
    for axes in (quality, smoothness, blocks):
        axes.legend(fontsize="small")
    write_whole(path, figure.savefig)


if __name__ == "__main__":
    main()
