"""The learned channel."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from channel_gan.dataset.input_range import InputRange
from channel_gan.dataset.layout import Layout
from channel_gan.dsp.markov import log_likelihoods
from channel_gan.dsp.signals import real_columns
from channel_gan.layers.base import Tensor, register
from channel_gan.layers.compiling import compile_tiled
from channel_gan.layers.flow_generator import FlowGenerator
from channel_gan.model.format_version import FORMAT_VERSION, without_version
from channel_gan.model.sampler import Block, NoiseStream, in_parallel, padded_rows, plan_blocks
from channel_gan.post.networks import PostGenerator
from channel_gan.post.sampling import Epsilon
from channel_gan.training.record import Record


@register
class ChannelModel(keras.Model):
    """A stochastic, differentiable model of p(y | x), in the units of the data that it was fitted on.

    `sample`, `mean` and `log_prob` take NumPy arrays, (n,) or (n, d), real or complex. The call and `generate` take
    real tensors, (n, width) for one sequence or (batch, n, width) for several; a complex column is I then Q.
    """

    def __init__(
        self,
        method: str,
        generator: FlowGenerator | PostGenerator,
        x_layout: Layout,
        y_layout: Layout,
        input_range: InputRange,
        record: Record,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.method, self.generator, self.record = method, generator, record
        self.x_layout, self.y_layout, self.input_range = x_layout, y_layout, input_range
        self.epsilon = Epsilon(generator.noise_width)
        self._kernels = _Kernels(generator)
        self.built = True

    @property
    def noise_width(self) -> int:
        """Standard-normal values that `generate` takes for each row."""
        return self.generator.noise_width

    @property
    def memory(self) -> int:
        """Rows of x on each side of a row that affect it."""
        return self.generator.memory

    @property
    def context(self) -> tuple[int, int]:
        """Rows of x and noise, before and after, on which a row of y depends, apart from drift and tones."""
        return self.memory + self.generator.noise_memory, self.memory

    @property
    def time_varying(self) -> bool:
        """Whether the model has a hidden state that changes slowly, such as Doppler fading or phase noise."""
        return self.generator.drift is not None

    def at_rest(self) -> ChannelModel:
        """The channel with its hidden state held still: a common gain at its resting value, and fading paths silent."""
        if not (isinstance(self.generator, FlowGenerator) and self.time_varying):
            return self
        layouts = self.x_layout, self.y_layout
        return ChannelModel(self.method, self.generator.at_rest(), *layouts, self.input_range, self.record)

    def call(self, x: Tensor, seed: int | None = None) -> Tensor:
        """One draw of y, with fresh noise unless `seed` is given."""
        return self.generate(x, self.epsilon(x, seed=seed))

    def generate(self, x: Tensor, noise: Tensor) -> Tensor:
        """y for the given standard-normal noise, (..., n, noise_width)."""
        x, noise = (ops.cast(ops.convert_to_tensor(tensor), "float32") for tensor in (x, noise))
        self._check_shapes(x, noise)
        if len(x.shape) == 2:
            return self.generate(x[None], noise[None])[0]
        x_offset, x_scale, y_offset, y_scale, rest = (
            ops.convert_to_tensor(np.array(values, "float32"))
            for values in (
                self.x_layout.offset,
                self.x_layout.scale,
                self.y_layout.offset,
                self.y_layout.scale,
                self.input_range.rest,
            )
        )
        if self.memory:
            x = ops.pad(x - rest, [[0, 0], [self.memory, self.memory], [0, 0]]) + rest
        return self.generator((x - x_offset) / x_scale, noise) * y_scale + y_offset

    def predict(self, x: Any, *_: Any, **__: Any) -> np.ndarray:
        """The call, as NumPy. It never cuts a sequence into batches, and draws a single one as fast as `sample`."""
        if np.ndim(x) != 2:
            return ops.convert_to_numpy(self(x))
        seed = keras.random.randint((), 0, 2**31 - 1, seed=self.epsilon.seed_generator)
        return real_columns(self.sample(ops.convert_to_numpy(x), int(seed))).astype(np.float32, copy=False)

    def sample(self, x: Any, seed: int | None = None) -> np.ndarray:
        """One draw of y, in the layout and units of the fitted y. The same seed gives the same draw."""
        return self._whole(x, seed, mean=False)

    def mean(self, x: Any) -> np.ndarray:
        """E[y | x], in the layout and units of the fitted y. It averages over a hidden state too."""
        return self._whole(x, None, mean=True)

    def sample_chunks(self, x: Any, seed: int | None = None, mean: bool = False) -> Iterator[np.ndarray]:
        """`sample`, or `mean`, piece by piece in flat memory. x may be anything with a length and row slices."""
        is_outside = False

        def finish(y: np.ndarray) -> np.ndarray:
            return self.y_layout.from_real(self.y_layout.restore(y))

        def read(rows: slice) -> np.ndarray:
            nonlocal is_outside
            table = self.x_layout.to_real(x[rows], rows.start)
            is_outside = is_outside or bool(self.input_range.outside(table).any())
            return self.x_layout.standardise(table)

        if mean:
            yield from self._run(self._kernels.mean, read, len(x), 0, lambda _: (), finish)
        else:
            noise = NoiseStream(self.generator, seed)
            yield from self._run(self._kernels.draw, read, len(x), self.generator.noise_memory, noise.take, finish)
        if is_outside:
            warnings.warn(
                "x leaves the range of inputs that the model was fitted on (see model.input_range), "
                "so the output there is an extrapolation.",
                stacklevel=4,
            )

    def log_prob(self, x: Any, y: Any) -> np.ndarray:
        """log p(y[t] | x, y[:t]) for each row t, in nats and in the units of y. The sum is the sequence's density."""
        generator = self.generator
        if not isinstance(generator, FlowGenerator):
            raise ValueError(f'log_prob needs method="flow". A {self.method} model can only be sampled.')
        if self.time_varying:
            raise ValueError(
                "log_prob is not available: this channel has a hidden, time-varying state, "
                "and the likelihood would have to integrate over it."
            )
        x = self.x_layout.standardise(self.x_layout.to_real(x))
        y = self.y_layout.standardise(self.y_layout.to_real(y))
        if len(x) != len(y):
            raise ValueError(f"x and y must have the same length, but x has {len(x):,} rows and y has {len(y):,}.")
        if not len(x):
            return np.zeros(0)
        residual = y - np.concatenate(list(self._run(self._kernels.mean, x.__getitem__, len(x), 0, lambda _: ())))
        residual = generator.tones.remove(residual) if generator.tones else residual
        residual, log_scale = generator.colour.invert(residual) if generator.colour else (residual, 0.0)

        def innovations(block: Block) -> tuple[np.ndarray]:
            pad = np.zeros(y.shape[1])
            return (block.cut(padded_rows(residual.__getitem__, len(y), block.first, block.first + block.size, pad)),)

        by_level = np.concatenate(list(self._run(self._kernels.log_density, x.__getitem__, len(x), 0, innovations)))
        bursts = generator.bursts
        log_density = log_likelihoods(by_level, bursts.shares, bursts.renewal) if bursts else by_level[:, 0]
        return log_density - (log_scale + np.log(self.y_layout.scale).sum())

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "trainable": self.trainable,
            "method": self.method,
            "generator": keras.saving.serialize_keras_object(self.generator),
            **{name: asdict(getattr(self, name)) for name in ("x_layout", "y_layout", "input_range", "record")},
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> ChannelModel:
        config = without_version(config)
        kinds = {"x_layout": Layout, "y_layout": Layout, "input_range": InputRange, "record": Record}
        parts = {name: kind(**keras.saving.deserialize_keras_object(config[name])) for name, kind in kinds.items()}
        return cls(**{**config, **parts, "generator": keras.saving.deserialize_keras_object(config["generator"])})

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (*input_shape[:-1], self.y_layout.width)

    def _whole(self, x: Any, seed: int | None, mean: bool) -> np.ndarray:
        x = np.asarray(x)
        if not x.size or x.ndim != 1:
            self.x_layout.to_real(x[:1] if x.ndim else x)
        y = self.y_layout.from_real(np.empty((len(x), self.y_layout.width), np.finfo(self.y_layout.dtype).dtype))
        start = 0
        for piece in self.sample_chunks(x, seed, mean):
            y[start : start + len(piece)] = piece
            start += len(piece)
        return y

    def _run(
        self,
        kernel: Callable[..., np.ndarray],
        read: Callable[[slice], np.ndarray],
        rows: int,
        warm_up: int,
        extras: Callable[[Block], tuple],
        finish: Callable[[np.ndarray], np.ndarray] = lambda y: y,
    ) -> Iterator[np.ndarray]:
        rest = self.x_layout.standardise(self.input_range.rest)

        def job(block: Block, *arrays: np.ndarray) -> np.ndarray:
            return finish(block.join(kernel(block.used, *arrays)))

        def x_of(block: Block) -> np.ndarray:
            first, stop = block.first - self.memory, block.first + block.size + self.memory
            return block.cut(padded_rows(read, rows, first, stop, rest))

        width = max(self.x_layout.width, self.noise_width, self.y_layout.width)
        blocks = plan_blocks(rows, width, self.memory, warm_up)
        return in_parallel(partial(job, block, x_of(block), *extras(block)) for block in blocks)

    def _check_shapes(self, x: Tensor, noise: Tensor) -> None:
        if len(x.shape) not in (2, 3) or x.shape[-1] != self.x_layout.width:
            raise ValueError(
                f"x has the wrong shape: expected (n, width) or (batch, n, width) with width {self.x_layout.width}, "
                f"but received {tuple(x.shape)}."
            )
        expected = (*x.shape[:-1], self.noise_width)
        sizes = zip(noise.shape, expected, strict=False)
        if len(noise.shape) != len(expected) or any(None not in pair and pair[0] != pair[1] for pair in sizes):
            raise ValueError(f"noise has the wrong shape: expected {expected}, but received {tuple(noise.shape)}.")


class _Kernels:
    """The generator's compiled functions, in an object that Keras neither tracks nor saves."""

    def __init__(self, generator: Any) -> None:
        self.draw = compile_tiled(lambda *arrays: generator(*arrays))
        self.mean = compile_tiled(lambda x: generator.mean(x))
        self.log_density = compile_tiled(lambda x, innovations: generator.log_density(x, innovations))
