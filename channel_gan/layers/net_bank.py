"""Many small networks, one for each output, that run as one batched matrix product."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from keras import ops

from channel_gan.layers.base import Configured, Tensor

NO_PARENT = -1


def pick(table: Tensor, indices: Any) -> Tensor:
    """`table[indices]`. A run of indices becomes a slice, which costs nothing where a gather would copy."""
    indices = np.array(indices, "int32")
    run = indices.flat[0] + np.arange(indices.size)
    if (indices.ravel() != run).any():
        return ops.take(table, indices, axis=0)
    return ops.reshape(table[int(run[0]) : int(run[-1]) + 1], (*indices.shape, *table.shape[1:-1], -1))


def gather_parents(columns: Tensor, parents: np.ndarray) -> Tensor:
    """Each network's own inputs: (c, ..., n) and (nets, p) indices to (nets, p, ..., n). NO_PARENT reads zero."""
    gathered = pick(columns, np.maximum(parents, 0))
    present = (parents != NO_PARENT).reshape(parents.shape + (1,) * (len(columns.shape) - 1))
    return gathered if present.all() else ops.multiply(gathered, present.astype("float32"))


class NetBank(Configured):
    """`nets` SiLU networks of the given layer `sizes`: (nets, sizes[0], n) to (nets, sizes[-1], n).

    A kernel's last column is its bias. The last layer starts at zero.
    """

    def __init__(self, nets: int, sizes: Sequence[int], **kwargs: Any) -> None:
        super().__init__({"nets": nets, "sizes": list(sizes)}, **kwargs)
        self.kernels = [
            self.add_weight(shape=(nets, outputs, inputs + 1), initializer="zeros", name=f"kernel_{index}")
            for index, (inputs, outputs) in enumerate(pairwise(sizes))
        ]

    def randomise(self, rng: np.random.Generator) -> None:
        for kernel in self.kernels[:-1]:
            values = rng.normal(size=kernel.shape) * np.sqrt(2 / kernel.shape[-1])
            values[..., -1] = rng.normal(size=kernel.shape[:-1]) / 2
            kernel.assign(values)

    def call(self, hidden: Tensor, nets: Sequence[int] | None = None) -> Tensor:
        """`nets` picks the networks to run; the default is all."""
        for index, kernel in enumerate(self.kernels):
            kernel = ops.convert_to_tensor(kernel) if nets is None else pick(kernel, nets)
            # With one input the product is element-wise, and fuses with what follows.
            product = ops.multiply if kernel.shape[-1] == 2 else ops.matmul
            hidden = product(kernel[..., :-1], _silu(hidden) if index else hidden) + kernel[..., -1:]
        return hidden


def _silu(x: Tensor) -> Tensor:
    """`x sigmoid(x)` by way of tanh, which is quicker on a CPU."""
    half = x * 0.5
    return half + half * ops.tanh(half)
