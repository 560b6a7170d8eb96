"""Compiling a function of tensors, once for each set of shapes."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops, tree


def uncompiled(function: Callable[..., Any]) -> Callable[..., np.ndarray]:
    """`function` of tensors, from arrays to NumPy."""
    return lambda *arrays: ops.convert_to_numpy(function(*map(ops.convert_to_tensor, arrays)))


def compile_once(function: Callable[..., Any], jit: bool = True) -> Callable[..., np.ndarray]:
    """`function`, from arrays or tensors to NumPy: a graph on TensorFlow, and as it is on the other backends."""
    if keras.backend.backend() != "tensorflow":
        return uncompiled(function)
    import tensorflow as tf

    traced = tf.function(function, jit_compile=jit, autograph=False)
    # Calling a concrete function skips the dispatch, and the retracing warning that many fits would set off.
    by_shapes: dict[tuple, Any] = {}

    def run(*arrays: Any) -> np.ndarray:
        tensors = tree.map_structure(tf.convert_to_tensor, arrays)
        shapes = tuple(tuple(tensor.shape) for tensor in tree.flatten(tensors))
        if shapes not in by_shapes:
            by_shapes[shapes] = traced.get_concrete_function(*tensors)
        return by_shapes[shapes](*tensors).numpy()

    return run


def compile_tiled(function: Callable[..., Any]) -> Callable[..., np.ndarray]:
    """`function` of batches, run on the first `count` sequences: `run(count, *arrays)`.

    On TensorFlow they go through one at a time, in one call, so hidden layers stay in the processor's cache.
    """
    if keras.backend.backend() != "tensorflow":
        whole = compile_once(function)
        return lambda count, *arrays: whole(*(array[:count] for array in arrays))
    import tensorflow as tf

    def loop(count: Any, *arrays: Any) -> Any:
        def body(index: Any, results: Any) -> tuple:
            return index + 1, results.write(index, function(*(array[index][None] for array in arrays))[0])

        start = 0, tf.TensorArray(tf.float32, arrays[0].shape[0])
        return tf.while_loop(lambda index, _: index < count, body, start)[1].stack()

    compiled = compile_once(loop)
    return lambda count, *arrays: compiled(np.int32(count), *arrays)[:count]
