"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each kernel's gradient covariance.

On small regression networks it reaches in hundreds of rounds an accuracy that Adam does not reach in thousands.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from channel_gan.layers.base import Tensor

MOMENTUM, SECOND_MOMENT, COVARIANCE = 0.9, 0.99, 0.98
WARM_UP = 30.0


class Soap:
    """For kernels of shape (nets, rows, columns), each net with its own bases."""

    def __init__(self, kernels: Sequence[Any], learning_rate: float, weight_decay: float = 0.0) -> None:
        self.slots = [_Slot(kernel) for kernel in kernels]
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.step, self.averaged = tf.Variable(0.0), tf.Variable(1e-20)

    def apply(self, gradients: Sequence[Tensor], rate: Tensor) -> None:
        """`rate` is the learning rate's factor. The lower it is, the more the new weights count in their average."""
        step = self.step.assign_add(1.0)
        share = (1 - rate) / self.averaged.assign_add(1 - rate)
        rate = rate * self.learning_rate * tf.minimum(step / WARM_UP, 1.0)
        unbias = tf.sqrt(1 - SECOND_MOMENT**step) / (1 - MOMENTUM**step)
        for slot, gradient in zip(self.slots, gradients, strict=True):
            kernel = slot.kernel.value
            moved = kernel.assign_sub(rate * (unbias * slot.direction(gradient) + self.weight_decay * kernel))
            slot.average.assign_add(share * (moved - slot.average))

    def take_averages(self) -> list[np.ndarray]:
        """Each kernel's average since this was last called."""
        self.averaged.assign(1e-20)
        return [slot.average.numpy() for slot in self.slots]

    def refresh(self) -> None:
        """Renew the bases. It is too slow for every round, and need not be done that often."""
        if self.step.numpy():
            for slot in self.slots:
                slot.refresh()


class _Slot:
    def __init__(self, kernel: Any) -> None:
        nets, rows, columns = kernel.shape
        self.kernel = kernel
        zeros = np.zeros(kernel.shape, "float32")
        self.momentum, self.second_moment, self.average = (tf.Variable(zeros) for _ in range(3))
        self.covariances = [tf.Variable(np.zeros((nets, size, size), "float32")) for size in (rows, columns)]
        self.bases = [tf.Variable(np.tile(np.eye(size, dtype="float32"), (nets, 1, 1))) for size in (rows, columns)]

    def direction(self, gradient: Tensor) -> Tensor:
        left, right = self.bases
        products = tf.matmul(gradient, gradient, transpose_b=True), tf.matmul(gradient, gradient, transpose_a=True)
        for covariance, product in zip(self.covariances, products, strict=True):
            covariance.assign(COVARIANCE * covariance + product)
        rotated = tf.matmul(left, gradient, transpose_a=True) @ right
        momentum = self.momentum.assign(MOMENTUM * self.momentum + (1 - MOMENTUM) * rotated)
        second = self.second_moment.assign(SECOND_MOMENT * self.second_moment + (1 - SECOND_MOMENT) * rotated**2)
        return tf.matmul(left @ (momentum * tf.math.rsqrt(second + 1e-16)), right, transpose_b=True)

    def refresh(self) -> None:
        bases = [np.linalg.eigh(covariance.numpy())[1] for covariance in self.covariances]
        left, right = (old.numpy().mT @ new for old, new in zip(self.bases, bases, strict=True))
        self.momentum.assign(left.mT @ self.momentum.numpy() @ right)
        self.second_moment.assign(left.mT**2 @ self.second_moment.numpy() @ right**2)
        for variable, basis in zip(self.bases, bases, strict=True):
            variable.assign(basis)
