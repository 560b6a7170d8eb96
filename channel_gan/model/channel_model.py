"""The learned channel."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from channel_gan.dataset.input_band import InputBand
from channel_gan.dataset.input_range import InputRange
from channel_gan.dataset.layout import Layout
from channel_gan.dsp.signals import complex_columns, real_columns
from channel_gan.dsp.spectra import Band
from channel_gan.layers.base import Tensor, register
from channel_gan.layers.compiling import compile_once, compile_tiled, uncompiled
from channel_gan.link.chain import Chain
from channel_gan.model import migration
from channel_gan.model.format_version import FORMAT_VERSION, without_version
from channel_gan.model.sampler import Block, NoiseStream, in_parallel, padded_rows, plan_blocks, plan_pieces
from channel_gan.post.networks import PostGenerator
from channel_gan.post.sampling import Epsilon
from channel_gan.training.record import Record

# What a model knows of its capture, each saved as its fields.
FACTS = {
    "x_layout": Layout,
    "y_layout": Layout,
    "input_range": InputRange,
    "record": Record,
    "input_band": InputBand,
    "occupied_band": Band,
}


@register
class ChannelModel(keras.Model):
    """A stochastic, differentiable model of p(y | x), in the units of the data that it was fitted on.

    `sample`, `mean` and `log_prob` take NumPy arrays, (n,) or (n, d), real or complex. The call and `generate` take
    real tensors, (n, width) for one sequence or (batch, n, width) for several; a complex column is I then Q.
    """

    def __init__(
        self,
        method: str,
        generator: Chain | PostGenerator,
        x_layout: Layout,
        y_layout: Layout,
        input_range: InputRange,
        record: Record,
        sample_rate: float | None = None,
        input_band: InputBand | None = None,
        occupied_band: Band | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.method, self.generator, self.record = method, generator, record
        self.x_layout, self.y_layout, self.input_range = x_layout, y_layout, input_range
        self.sample_rate, self.input_band, self.occupied_band = sample_rate, input_band or InputBand(), occupied_band
        self.epsilon = Epsilon(generator.noise_width)
        self._kernels = _Kernels(self)
        self.built = True

    @property
    def noise_width(self) -> int:
        """Standard-normal values that `generate` takes for each row."""
        return self.generator.noise_width

    @property
    def memory(self) -> int:
        """Rows of x that affect a row, on the side that has more."""
        return max(self.generator.context)

    @property
    def context(self) -> tuple[int, int]:
        """Rows of x and noise, before and after, on which a row of y depends, apart from the parts with a state."""
        before, after = self.generator.context
        return before + self.generator.noise_memory, after

    @property
    def parts(self) -> list[str]:
        """The names of a flow's parts, in the order in which they act."""
        return [part.kind for part in self.generator.parts] if isinstance(self.generator, Chain) else []

    @property
    def time_varying(self) -> bool:
        """Whether the model has a hidden state that changes slowly, such as Doppler fading or phase noise."""
        return self.generator.time_varying

    def at_rest(self) -> ChannelModel:
        """The channel with its hidden state held still: a common gain at its resting value, and fading paths silent."""
        if not (isinstance(self.generator, Chain) and self.time_varying):
            return self
        facts = {name: getattr(self, name) for name in (*FACTS, "sample_rate")}
        return ChannelModel(self.method, self.generator.at_rest(), **facts)

    def call(self, x: Tensor, seed: int | None = None) -> Tensor:
        """One draw of y, with fresh noise unless `seed` is given."""
        return self.generate(x, self.epsilon(x, seed=seed))

    def generate(self, x: Tensor, noise: Tensor) -> Tensor:
        """y for the given standard-normal noise, (..., n, noise_width)."""
        x, noise = self._tensors(x, noise, "noise", self.noise_width)
        if len(x.shape) == 2:
            return self.generate(x[None], noise[None])[0]
        offset, scale = _scaling(self.y_layout)
        return self.generator(self._standardised(x), noise) * scale + offset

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
        is_outside = is_out_of_band = False

        def finish(y: np.ndarray) -> np.ndarray:
            return self.y_layout.from_real(self.y_layout.restore(y))

        def read(rows: slice) -> np.ndarray:
            nonlocal is_outside, is_out_of_band
            table = self.x_layout.to_real(x[rows], rows.start)
            is_outside = is_outside or bool(self.input_range.outside(table).any())
            table = self.x_layout.standardise(table)
            is_out_of_band |= self.input_band.is_left_by(complex_columns(table) if self.x_layout.is_complex else table)
            return table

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
        if is_out_of_band:
            warnings.warn(
                "x has power at frequencies where the capture had none (see model.occupied_band), "
                "so the response there is an extrapolation.",
                stacklevel=4,
            )

    def log_prob(self, x: Any, y: Any) -> Any:
        """log p(y[t] | x, y[:t]) for each row t, in nats and in the units of y. The sum is the sequence's density.

        Arrays give an array. Real tensors, laid out as for the call, give a tensor with gradients.
        """
        if not isinstance(chain := self.generator, Chain):
            raise ValueError(f'log_prob needs method="flow". A {self.method} model can only be sampled.')
        if self.time_varying:
            raise ValueError(
                "log_prob is not available: this channel has a hidden, time-varying state, "
                "and the likelihood would have to integrate over it."
            )
        log_scale = float(np.log(self.y_layout.scale).sum())
        if any(ops.is_tensor(each) and len(each.shape) > 1 and "complex" not in str(each.dtype) for each in (x, y)):
            x, y = self._tensors(x, y, "y", self.y_layout.width)
            if len(x.shape) == 2:
                return self.log_prob(x[None], y[None])[0]
            offset, scale = _scaling(self.y_layout)
            return chain.log_density(self._standardised(x), (y - offset) / scale) - log_scale
        x = self.x_layout.standardise(self.x_layout.to_real(x))
        y = self.y_layout.standardise(self.y_layout.to_real(y))
        if len(x) != len(y):
            raise ValueError(f"x and y must have the same length, but x has {len(x):,} rows and y has {len(y):,}.")
        (before, after), rest = chain.context, self.x_layout.standardise(self.input_range.rest)
        pieces = list(plan_pieces(len(y), y.shape[1], chain.inverse_memory, before + after))
        # A lone piece has a length of its own, which is not worth compiling.
        kernel = self._kernels.log_density if len(pieces) > 1 else self._kernels.uncompiled_log_density

        def job(rows: slice, kept: slice) -> np.ndarray:
            near = padded_rows(x.__getitem__, len(x), rows.start - before, rows.stop + after, rest)
            return kernel(near[None], y[None, rows])[0, kept]

        return np.concatenate([np.zeros(0), *in_parallel(partial(job, *piece) for piece in pieces)]) - log_scale

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "trainable": self.trainable,
            "method": self.method,
            "generator": keras.saving.serialize_keras_object(self.generator),
            "sample_rate": self.sample_rate,
            **{name: asdict(fact) for name in FACTS if (fact := getattr(self, name))},
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> ChannelModel:
        config = without_version(config)
        for name in FACTS.keys() & config.keys():
            config[name] = FACTS[name](**keras.saving.deserialize_keras_object(config[name]))
        generator = config.pop("generator")
        if migration.is_old_flow(generator):
            return migration.awaiting_weights(generator, lambda stand_in: cls(generator=stand_in, **config))
        return cls(generator=keras.saving.deserialize_keras_object(generator), **config)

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
        (before, after), rest = self.generator.context, self.x_layout.standardise(self.input_range.rest)

        def job(block: Block, *arrays: np.ndarray) -> np.ndarray:
            return finish(block.join(kernel(block.used, *arrays)))

        def x_of(block: Block) -> np.ndarray:
            first, stop = block.first - before, block.first + block.size + after
            return block.cut(padded_rows(read, rows, first, stop, rest))

        width = max(self.x_layout.width, self.noise_width, self.y_layout.width)
        blocks = plan_blocks(rows, width, self.memory, warm_up)
        return in_parallel(partial(job, block, x_of(block), *extras(block)) for block in blocks)

    def _standardised(self, x: Tensor) -> Tensor:
        """With the generator's context added at its ends."""
        (offset, scale), rest = _scaling(self.x_layout), ops.convert_to_tensor(self.input_range.rest, "float32")
        if self.memory:
            x = ops.pad(x - rest, [[0, 0], list(self.generator.context), [0, 0]]) + rest
        return (x - offset) / scale

    def _tensors(self, x: Tensor, other: Tensor, name: str, width: int) -> tuple[Tensor, Tensor]:
        """x, and another tensor that has `width` values for each of its rows, in float32."""
        x, other = (ops.cast(ops.convert_to_tensor(tensor), "float32") for tensor in (x, other))
        if len(x.shape) not in (2, 3) or x.shape[-1] != self.x_layout.width:
            raise ValueError(
                f"x has the wrong shape: expected (n, width) or (batch, n, width) with width {self.x_layout.width}, "
                f"but received {tuple(x.shape)}."
            )
        expected = (*x.shape[:-1], width)
        sizes = zip(other.shape, expected, strict=False)
        if len(other.shape) != len(expected) or any(None not in pair and pair[0] != pair[1] for pair in sizes):
            raise ValueError(f"{name} has the wrong shape: expected {expected}, but received {tuple(other.shape)}.")
        return x, other


def _scaling(layout: Layout) -> tuple[Tensor, Tensor]:
    return ops.convert_to_tensor(layout.offset, "float32"), ops.convert_to_tensor(layout.scale, "float32")


class _Kernels:
    """The generator's compiled functions, in an object that Keras neither tracks nor saves."""

    def __init__(self, model: Any) -> None:
        self.draw = compile_tiled(lambda *arrays: model.generator(*arrays))
        self.mean = compile_tiled(lambda x: model.generator.mean(x))
        self.log_density = compile_once(lambda x, y: model.generator.log_density(x, y))
        self.uncompiled_log_density = uncompiled(lambda x, y: model.generator.log_density(x, y))
