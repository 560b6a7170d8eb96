"""The front door: pairs in, a model out."""

import warnings
from collections.abc import Callable, Collection, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from channel_gan.dataset.capture import as_capture, clearance
from channel_gan.dataset.input_band import InputBand
from channel_gan.dataset.pairs import Pairs
from channel_gan.dsp.long_filter import MAX_LAG, correlated_lags
from channel_gan.dsp.signals import complex_columns
from channel_gan.dsp.spectra import occupied_band
from channel_gan.link.memory import MAX_FILTER_MEMORY
from channel_gan.link.plan import learn_chain, optional_parts
from channel_gan.model.channel_model import ChannelModel
from channel_gan.training.record import Record

if TYPE_CHECKING:
    import tensorflow as tf

    from channel_gan.training.loop import Progress

METHODS = ("flow", "gan", "wgan", "mse")
SEARCHED_ROWS, SEARCHED_COLUMNS = 1 << 17, 2
# Times the power that chance gives a lag.
PLAIN_MATCH = 60.0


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
    forbid: Collection[str] = (),
    force: Collection[str] = (),
    strategy: tf.distribute.Strategy | None = None,
    callbacks: Sequence[Callable[[Progress], None]] = (),
) -> ChannelModel:
    """Learn p(y | x) from a Capture, or from aligned rows x and y: (n,) or (n, d), real or complex, in time order.

    Args:
        method: "flow"; or the post's generator, trained as "gan", "wgan" or "mse".
        memory: rows on each side of a row that may affect it. "auto" finds them; 0 treats rows as independent.
        epochs: the most update rounds to take, in all stages together.
        early_stop: False runs every epoch and keeps the last weights instead of the best.
        sampling_width, uniform_sampling: the post's sampling layer. The flow has no use for them.
        breaks: rows at which the recording restarts. No window crosses one.
        forbid, force: names of parts that the flow must not have, or must have whatever they gain.
        strategy: splits each batch over its replicas.
        callbacks: each gets a `Progress` at every check on held-out pairs.
    """
    _check_options(method, memory, seed, epochs=epochs, batch_size=batch_size, sampling_width=sampling_width)
    capture = as_capture(x, y, breaks)
    pairs = Pairs.prepare(capture)
    rows = None if isinstance(memory, str) else int(memory)
    if rows and rows > (most := min(MAX_LAG if method == "flow" else MAX_FILTER_MEMORY, pairs.longest_memory)):
        raise ValueError(f"memory={rows} is too long: the limit for this capture is {most} rows.")
    forbidden, forced = _check_parts(method, forbid, force)
    _warn_of_a_lag(pairs)
    # Imported here because training needs TensorFlow, and a saved model must load without it.
    from channel_gan.post.learning import learn_post_generator
    from channel_gan.training.loop import Trainer

    x_natural = complex_columns(pairs.x) if pairs.x_layout.is_complex else pairs.x
    # Rows that the user calls independent have no spectrum.
    band = InputBand() if rows == 0 else InputBand.measure(x_natural, clearance(pairs.edges))
    occupied = occupied_band(x_natural[:SEARCHED_ROWS])

    def build(generator: Any, record: Record) -> ChannelModel:
        layouts = pairs.x_layout, pairs.y_layout
        return ChannelModel(method, generator, *layouts, pairs.input_range, record, capture.sample_rate, band, occupied)

    trainer = Trainer(seed, epochs, early_stop, batch_size, strategy, callbacks, build)
    if method == "flow":
        chains = learn_chain(pairs, rows, forbidden, forced, trainer)
        generator: Any = next(chains)
        try:
            for better in chains:
                generator = better
        except KeyboardInterrupt:
            trainer.record.interrupted, trainer.record.stop_reason = True, "interrupted"
    else:
        generator = learn_post_generator(pairs, method, rows, sampling_width, uniform_sampling, trainer)
    if trainer.record.interrupted:
        raise Interrupted(trainer.wrap(generator))
    return trainer.wrap(generator)


def _warn_of_a_lag(pairs: Pairs) -> None:
    x, y = (pairs.natural(table[:SEARCHED_ROWS])[:, :SEARCHED_COLUMNS] for table in (pairs.x, pairs.y))
    lags, strength = correlated_lags(x, y, len(x) // 2, widths=(1,))
    if strength.max(initial=0) > PLAIN_MATCH and np.abs(lags).min() > MAX_FILTER_MEMORY:
        lag = int(lags[strength.argmax()])
        warnings.warn(
            f"y {'lags' if lag > 0 else 'leads'} x by {abs(lag):,} rows, so the two are not aligned. "
            f"Distortion is learned only within {MAX_FILTER_MEMORY} rows, and echoes within {MAX_LAG:,}. "
            "Pass them through channel_gan.align first.",
            stacklevel=3,
        )


def _check_parts(method: str, forbid: Collection[str], force: Collection[str]) -> tuple[frozenset[str], frozenset[str]]:
    forbidden, forced = (frozenset([names] if isinstance(names, str) else names) for names in (forbid, force))
    if unknown := sorted((forbidden | forced) - {*optional_parts()}):
        raise ValueError(
            f"No part that can be chosen is called {unknown[0]!r}. They are {', '.join(optional_parts())}."
        )
    if both := sorted(forbidden & forced):
        raise ValueError(f"{both[0]} is both forbidden and forced.")
    if method != "flow" and (forbidden or forced):
        raise ValueError(f"Only the flow has parts to forbid or force, but the method is {method}.")
    return forbidden, forced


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
