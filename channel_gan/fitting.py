"""The front door: pairs in, a model out."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import keras

from channel_gan.dataset.capture import as_capture
from channel_gan.dataset.pairs import MAX_MEMORY, Pairs
from channel_gan.model.channel_model import ChannelModel

if TYPE_CHECKING:
    import tensorflow as tf

    from channel_gan.training.loop import Progress

METHODS = ("flow", "gan", "wgan", "mse")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `fit`. `model` is the best model so far."""

    def __init__(self, model: ChannelModel) -> None:
        super().__init__()
        self.model = model


def fit(
    x: Any,
    y: Any = None,
    method: str = "flow",
    *,
    seed: int = 0,
    memory: int | str = "auto",
    epochs: int | None = None,
    early_stop: bool = True,
    batch_size: int | None = None,
    sampling_width: int = 32,
    uniform_sampling: bool = False,
    breaks: Sequence[int] = (),
    strategy: tf.distribute.Strategy | None = None,
    callbacks: Sequence[Callable[[Progress], None]] = (),
) -> ChannelModel:
    """Learn p(y | x) from aligned rows, (n,) or (n, d), real or complex, in time order.

    Args:
        method: "flow"; or the post's generator, trained as "gan", "wgan" or "mse".
        memory: rows on each side of a row that may affect it. "auto" finds them; 0 treats rows as independent.
        epochs: the most update rounds to take, in all stages together.
        early_stop: False runs every epoch and keeps the last weights instead of the best.
        sampling_width, uniform_sampling: the post's sampling layer. The flow has no use for them.
        breaks: rows at which the recording restarts. No window crosses one.
        strategy: splits each batch over its replicas.
        callbacks: each gets a `Progress` at every check on held-out pairs.
    """
    _check_options(method, memory, seed, epochs=epochs, batch_size=batch_size, sampling_width=sampling_width)
    capture = as_capture(x, y, breaks)
    pairs = Pairs.prepare(capture.x, capture.y, capture.breaks)
    reach = None if isinstance(memory, str) else int(memory)
    if reach and reach > (most := min(MAX_MEMORY, pairs.longest_reach)):
        raise ValueError(f"memory={reach} is too long: the limit for this capture is {most} rows.")
    # Imported here because training needs TensorFlow, and a saved model must load without it.
    from channel_gan.learning.flow import learn_flow
    from channel_gan.post.learning import learn_post_generator
    from channel_gan.training.loop import Trainer

    trainer = Trainer(seed, epochs, early_stop, batch_size, strategy, callbacks)

    def wrap(generator: Any) -> ChannelModel:
        return ChannelModel(method, generator, pairs.x_layout, pairs.y_layout, pairs.input_range, trainer.record)

    if method == "flow":
        models = learn_flow(pairs, reach, trainer, wrap)
    else:
        models = learn_post_generator(pairs, method, reach, sampling_width, uniform_sampling, trainer, wrap)
    model = next(models)
    try:
        for better in models:
            model = better
    except KeyboardInterrupt:
        trainer.record.interrupted, trainer.record.stop_reason = True, "interrupted"
    if trainer.record.interrupted:
        raise Interrupted(model)
    return model


def _check_options(method: str, memory: int | str, seed: int, **counts: int | None) -> None:
    if keras.backend.backend() != "tensorflow":
        raise ValueError(f"fit needs KERAS_BACKEND=tensorflow, but the backend is {keras.backend.backend()}.")
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, but received {method!r}.")
    if memory != "auto" and not _is_count(memory, 0):
        raise ValueError(f'memory must be "auto" or a whole number of rows, but received {memory!r}.')
    if not _is_count(seed, 0):
        raise ValueError(f"seed must be a whole number, 0 or more, but received {seed!r}.")
    for name, count in counts.items():
        if count is not None and not _is_count(count, 1):
            raise ValueError(f"{name} must be a whole number, 1 or more, but received {count!r}.")


def _is_count(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and int(value) >= least
