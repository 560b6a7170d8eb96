"""A predistorter for other programs: its coefficients, and ONNX."""

import csv
from os import PathLike
from pathlib import Path

import numpy as np
import tensorflow as tf
from keras import ops
from scipy.io import savemat

from channel_gan.export import CHECKED_SHAPES, ONNX_OPSET, TOLERANCE
from channel_gan.predistortion.predistorter import Predistorter


def write_coefficients(predistorter: Predistorter, path: str | PathLike[str]) -> None:
    """As .csv, with a row for each coefficient, or as .mat, with a variable for each column.

    The constants `peak`, `limit` and `lead` are the last columns. docs/predistortion.md has the equations.
    """
    path, table = Path(path), predistorter.core.table()
    constants = {name: getattr(predistorter, name) for name in ("peak", "limit", "lead")}
    if path.suffix.lower() == ".mat":
        # MATLAB rounds whatever it computes from an integer.
        columns = {name: each.astype(object if each.dtype.kind == "U" else float) for name, each in table.items()}
        savemat(path, columns | {name: float(value) for name, value in constants.items()}, oned_as="column")
    elif path.suffix.lower() == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            rows = ([*row, *constants.values()] for row in zip(*table.values(), strict=True))
            csv.writer(file).writerows([[*table, *constants], *rows])
    else:
        raise ValueError(f"Coefficients are written as .csv or .mat, but the name is {path.name}.")


def export_onnx(predistorter: Predistorter, path: str | PathLike[str]) -> float:
    """Write the graph from `x` to `sent`, each float32 `(batch, n, 2)`. Returns its largest error, in peaks of x."""
    try:
        import onnxruntime
        import tf2onnx
    except ImportError as error:
        raise ValueError(f'ONNX export needs {error.name}. Install the "onnx" extra: pip install ".[onnx]".') from error

    signature = [tf.TensorSpec((None, None, 2), tf.float32, name="x")]
    function = tf.function(lambda x: {"sent": predistorter(x)}, input_signature=signature, autograph=False)
    content = tf2onnx.convert.from_function(function, signature, opset=ONNX_OPSET)[0].SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    rng = np.random.default_rng(0)
    inputs = [predistorter.peak * rng.uniform(-0.7, 0.7, (*shape, 2)).astype(np.float32) for shape in CHECKED_SHAPES]
    errors = [np.abs(session.run(None, {"x": x})[0] - ops.convert_to_numpy(predistorter(x))).max() for x in inputs]
    if not (worst := float(np.max(errors) / predistorter.peak)) <= TOLERANCE:
        raise ValueError(
            f"The export differs from the Keras predistorter by {worst:.1e} of the peak, over the limit of "
            f"{TOLERANCE:.0e}, so it was not written. Use the .keras file, or the coefficients."
        )
    Path(path).write_bytes(content)
    return worst
