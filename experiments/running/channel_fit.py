"""`channel_gan.fit` as every command runs it: on the devices present, with a progress bar."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from experiments.running.devices import choose_strategy
from experiments.running.progress import progress_bar

if TYPE_CHECKING:
    from channel_gan import ChannelModel
    from channel_gan.training.loop import Progress

# Not read from `channel_gan.METHODS`, which would make `--help` import TensorFlow.
METHOD = click.Choice(["flow", "gan", "wgan", "mse"])


def fit_with_progress(
    x: Any, y: Any = None, callbacks: Sequence[Callable[[Progress], None]] = (), **options: Any
) -> ChannelModel:
    """On Ctrl-C it returns the best model so far, with `record.interrupted` set."""
    strategy = choose_strategy()
    import channel_gan

    with progress_bar(options.get("method", "flow"), "epoch") as show:

        def update(progress: Progress) -> None:
            show(progress.epoch, progress.epochs, f"{progress.stage}: held-out distance {progress.distance:.4f}")

        try:
            return channel_gan.fit(x, y, strategy=strategy, callbacks=[update, *callbacks], **options)
        except channel_gan.Interrupted as interruption:
            return interruption.model
