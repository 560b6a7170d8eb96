"""The parts of tensorflow-gan that work on current TensorFlow.

`import tensorflow_gan` fails, because its `__init__` files need the removed `tf.estimator`. The modules used here do
not, so they are imported under parent packages whose `__init__` never runs.
"""

import functools
import importlib
import importlib.util
import sys
import warnings
from types import ModuleType

import numpy as np
import scipy.linalg
import tensorflow as tf


def losses() -> ModuleType:
    return _import_alone("tensorflow_gan.python.losses.losses_impl")


def classifier_metrics() -> ModuleType:
    module = _import_alone("tensorflow_gan.python.eval.classifier_metrics")
    module._symmetric_matrix_square_root = _symmetric_square_root  # type: ignore[attr-defined]
    return module


def _symmetric_square_root(matrix: tf.Tensor) -> tf.Tensor:
    """By LAPACK's symmetric solver. The library's general SVD takes most of a minute for one FID on a CPU."""
    values, vectors = scipy.linalg.eigh(matrix, driver="evd")
    return tf.constant(vectors * np.sqrt(values.clip(0)) @ vectors.T)


@functools.cache
def _import_alone(name: str) -> ModuleType:
    parts = name.split(".")
    before = set(sys.modules)
    try:
        for depth in range(1, len(parts)):
            spec = importlib.util.find_spec(".".join(parts[:depth]))
            if spec is None:
                raise ModuleNotFoundError("Install tensorflow-gan: pip install tensorflow-gan")
            sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec))
        with warnings.catch_warnings(action="ignore"):  # Deprecations inside TensorFlow Probability.
            return importlib.import_module(name)
    finally:  # Leave no hollow package for a user's own import to find.
        for added in set(sys.modules) - before:
            if added.partition(".")[0] == parts[0]:
                del sys.modules[added]
