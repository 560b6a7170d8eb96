"""Speed of the growth autoencoder. `python -m experiments.benchmarks.growth` races the paper preset with a baseline."""

import statistics
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from experiments.benchmarks.measuring import best_seconds
from experiments.running.command import Command

if TYPE_CHECKING:
    from growth_ae import Trainer

WARM_UP_STEPS = 3


def timings(count: int, preset: str = "tuned") -> dict[str, float]:
    """Seconds to train on, encode and decode `count` images of 32×32, after tracing."""
    trainer = _trainer(preset, count)
    ends: list[float] = []
    steps = -(-count // trainer.recipe.batch_size)
    _run_steps(trainer, WARM_UP_STEPS + steps, lambda: ends.append(time.perf_counter()))
    model, pixels = trainer.model, trainer.batches.images.draw(count)
    latents = model.encode(pixels)
    return {
        "train": ends[-1] - ends[WARM_UP_STEPS - 1],
        "encode": best_seconds(lambda: model.encode(pixels)),
        "decode": best_seconds(lambda: model.decode(latents)),
    }


def race_baseline(steps: int) -> dict[str, float]:
    """Images a second, by the median step. The two take turns, so that both meet the same state of the machine."""
    from experiments.benchmarks.growth_baseline import build_baseline

    trainer, baseline = _trainer("paper", 64), build_baseline()
    batch = trainer.batches.batch(0).astype("float32") / 255
    marks: list[float] = []

    def baseline_turn() -> None:
        marks.append(time.perf_counter())
        baseline.train_on_batch(batch, batch)
        marks.append(time.perf_counter())

    _run_steps(trainer, WARM_UP_STEPS + steps, baseline_turn)
    spans = [later - earlier for earlier, later in zip(marks, marks[1:], strict=False)][2 * WARM_UP_STEPS - 1 :]
    return {
        "paper_preset": len(batch) / statistics.median(spans[::2]),
        "baseline": len(batch) / statistics.median(spans[1::2]),
    }


def _trainer(preset: str, count: int) -> Trainer:
    import numpy as np

    import growth_ae

    images = growth_ae.Images.from_array(np.random.default_rng(0).integers(0, 256, (count, 32, 32, 3), "uint8"))
    return growth_ae.Trainer(growth_ae.build(32, preset), images, growth_ae.recipe_for(preset, epochs=10**6))


def _run_steps(trainer: Trainer, steps: int, after_step: Callable[[], None]) -> None:
    def callback(trainer: Trainer) -> None:
        if trainer.step <= steps:
            after_step()
        if trainer.step == steps:
            trainer.stop()

    trainer.run([callback])


@click.command(cls=Command)
@click.option("--steps", type=click.IntRange(1), default=30, show_default=True)
def main(steps: int) -> None:
    """Time training steps of the paper preset and of the same network in stock Keras layers, at batch 16."""
    speeds = race_baseline(steps)
    click.echo(f"Paper preset  {speeds['paper_preset']:6.1f} images/s")
    click.echo(f"Stock layers  {speeds['baseline']:6.1f} images/s")
    click.echo(f"Ratio         {speeds['paper_preset'] / speeds['baseline']:6.2f}")


if __name__ == "__main__":
    main()
