"""A training run in a folder: resuming, checkpoints, the progress bar and Ctrl-C."""

import dataclasses
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from experiments.running.devices import choose_strategy, is_chief
from experiments.running.growth_options import without_unset
from experiments.running.progress import progress_bar
from experiments.running.runs import prepare_folder, write_json, write_whole

if TYPE_CHECKING:
    import tensorflow as tf

    from growth_ae import GrowthAutoencoder, Trainer

MODEL, CHECKPOINT, HISTORY = "growth.keras", "checkpoint.npz", "training.json"
NETWORK_SETTINGS = ("latent_size", "noise_radius", "width")


def train_in_folder(
    data: str,
    out: Path,
    preset: str,
    image_size: int | None = None,
    force: bool = False,
    callbacks: Sequence[Callable[[Trainer], None]] = (),
    **options: Any,
) -> GrowthAutoencoder:
    """Train, or resume from the checkpoint in `out`. After Ctrl-C, saves the best model so far and exits."""
    strategy = prepare_run(out, force)
    import keras

    import growth_ae

    given = without_unset(options)
    network = {name: given.pop(name) for name in NETWORK_SETTINGS if name in given}
    recipe = growth_ae.recipe_for(preset, **given)
    images = growth_ae.open_images(data, "train", image_size)
    keras.utils.set_random_seed(recipe.seed)
    with strategy.scope():
        model = growth_ae.build(images.size, preset, **network)
    return run_in_folder(growth_ae.Trainer(model, images, recipe, strategy), out, force, callbacks)


def prepare_run(out: Path, force: bool) -> tf.distribute.Strategy:
    """A model beside a checkpoint may be this run's own, so `_resume` judges that case."""
    prepare_folder(out, [] if (out / CHECKPOINT).exists() else [MODEL], force)
    return choose_strategy()


def run_in_folder(
    trainer: Trainer, out: Path, force: bool, callbacks: Sequence[Callable[[Trainer], None]] = ()
) -> GrowthAutoencoder:
    _resume(trainer, out / CHECKPOINT, force)
    with progress_bar("Training", "%") as show, _stop_on_interrupt(trainer):

        def after_step(trainer: Trainer) -> None:
            epoch = trainer.step / trainer.batches.steps_per_epoch
            show(int(100 * trainer.progress), 100, f"epoch {epoch:.2f}, {trainer.history[-1]['psnr_db']:.2f} dB")
            if trainer.just_reported:
                write_whole(out / CHECKPOINT, trainer.save_checkpoint)

        trainer.run([*callbacks, after_step])
    model = trainer.finish()
    write_whole(out / MODEL, model.save)
    settings = {"architecture": dataclasses.asdict(model.architecture), "recipe": dataclasses.asdict(trainer.recipe)}
    write_json(out / HISTORY, settings | {"best": trainer.best, "history": trainer.history})
    if is_chief():
        best = trainer.best
        click.echo(f"Wrote {out / MODEL}: {best['psnr_db']:.2f} dB on held-out images, at epoch {best['epoch']:.2f}.")
    if trainer.progress < 1:
        click.echo("Stopped early. Give the same command again to resume.", err=True)
        raise click.exceptions.Exit(128 + signal.SIGINT)
    return model


def _resume(trainer: Trainer, checkpoint: Path, force: bool) -> None:
    if not checkpoint.exists():
        return
    try:
        trainer.load_checkpoint(checkpoint)
    except ValueError as error:
        if not force:
            raise ValueError(f"{error} Choose another --out, or pass --force to start again.") from error
    else:
        if is_chief():
            click.echo(f"Resuming from epoch {trainer.history[-1]['epoch']:.2f}.")


@contextmanager
def _stop_on_interrupt(trainer: Trainer) -> Iterator[None]:
    """The first Ctrl-C lets the step finish, so that no update is half applied. A second one acts as usual."""

    def stop(*_: object) -> None:
        trainer.stop()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
