"""Algorithm 1 of the paper: compenv, and the growth function that PatternEncode and PatternGrowth share."""

from collections.abc import Sequence
from typing import Self

import keras
from keras import KerasTensor as Tensor
from keras import ops


@keras.saving.register_keras_serializable("growth_ae")
class Compenv(keras.layers.Layer):
    """ENV: one map for each neighbour `(x, y)` of the topology, `ENV[row, col] = e[row + y, col - x]`, wrapping round.

    `network` maps the state to `e`, one channel. It is pointwise, so it runs once and its result is rolled, where
    Algorithm 1 rolls the state and runs it for each neighbour.
    """

    def __init__(self, network: keras.Layer, topology: Sequence[Sequence[int]], **kwargs: object):
        super().__init__(**kwargs)
        self.network = network
        self.topology = tuple((x, y) for x, y in topology)

    def build(self, input_shape: tuple) -> None:
        _build_once(self.network, input_shape)

    def call(self, state: Tensor, training: bool = False) -> Tensor:
        e = ops.squeeze(self.network(state, training=training), axis=-1)
        return ops.stack([ops.roll(e, (-y, x), axis=(1, 2)) for x, y in self.topology], axis=-1)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (*input_shape[:-1], len(self.topology))

    def get_config(self) -> dict:
        network = keras.saving.serialize_keras_object(self.network)
        return super().get_config() | {"network": network, "topology": self.topology}

    @classmethod
    def from_config(cls, config: dict) -> Self:
        return cls(**config | {"network": keras.saving.deserialize_keras_object(config["network"])})


class GrowthBlock(keras.layers.Layer):
    """One step of growth. `cell` and `change` resample alike, and `change` ends in one channel within [0, 1]."""

    PARTS = ("compenv", "change", "cell", "born")
    DTYPE: int  # How many of the state's channels hold a cell's type.

    def __init__(self, compenv: Compenv, change: keras.Layer, cell: keras.Layer, born: keras.Layer, **kwargs: object):
        super().__init__(**kwargs)
        self.compenv, self.change, self.cell, self.born = compenv, change, cell, born

    def build(self, input_shape: tuple) -> None:
        _build_once(self.compenv, input_shape)
        _build_once(self.change, (*input_shape[:-1], self.DTYPE + len(self.compenv.topology)))
        _build_once(self.cell, input_shape)
        _build_once(self.born, self.cell.compute_output_shape(input_shape))

    def growth(self, x: Tensor, training: bool) -> Tensor:
        env = self.compenv(x, training=training)
        type_and_env = ops.concatenate([x[..., : self.DTYPE], env], axis=-1)
        change = self.change(type_and_env, training=training)
        x = self.cell(x, training=training)
        born = self.born(x, training=training)
        return x + change * (born - x)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return self.cell.compute_output_shape(input_shape)

    def get_config(self) -> dict:
        parts = {name: keras.saving.serialize_keras_object(getattr(self, name)) for name in self.PARTS}
        return super().get_config() | parts

    @classmethod
    def from_config(cls, config: dict) -> Self:
        return cls(**config | {name: keras.saving.deserialize_keras_object(config[name]) for name in cls.PARTS})


@keras.saving.register_keras_serializable("growth_ae")
class PatternEncode(GrowthBlock):
    """Cells merge. The three colour channels then pass through a sigmoid."""

    DTYPE = 2

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        colours, rest = ops.split(self.growth(x, training), [3], axis=-1)
        return ops.concatenate([ops.sigmoid(colours), rest], axis=-1)


@keras.saving.register_keras_serializable("growth_ae")
class PatternGrowth(GrowthBlock):
    """Cells divide. As in the author's code, the sigmoid comes once after the last block, not in each."""

    DTYPE = 3

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return self.growth(x, training)


def _build_once(part: keras.Layer, input_shape: tuple) -> None:
    if not part.built:  # A loaded part arrives built.
        part.build(input_shape)
