"""Write a channel model for other runtimes. An export is run and compared with the Keras model before it is kept."""

import tempfile
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import keras
import numpy as np
import tensorflow as tf

if TYPE_CHECKING:
    from channel_gan.model.channel_model import ChannelModel

TOLERANCE = 1e-4  # Of each output column's standard deviation.
ONNX_OPSET = 18
CHECKED_SHAPES = ((2, 257), (1, 1031), (3, 1))  # (batch, n): a length fixed by mistake cannot pass them all.

type Generate = Callable[[np.ndarray, np.ndarray], np.ndarray]


def export_onnx(model: ChannelModel, path: str | PathLike[str]) -> float:
    """Write `model.generate` as ONNX, and return its largest error as a share of the output's scale.

    The inputs are `x` `(batch, n, x width)` and standard-normal `noise` `(batch, n, model.noise_width)`. The output is
    `y` `(batch, n, y width)`. All are float32, in the capture's units, with a complex column as I then Q.
    """
    try:
        import onnx
        import onnxruntime
        import tf2onnx
    except ImportError as error:
        raise ValueError(f'ONNX export needs {error.name}. Install the "onnx" extra: pip install ".[onnx]".') from error

    function = _traced(model)
    graph, _ = tf2onnx.convert.from_function(function, input_signature=function.input_signature, opset=ONNX_OPSET)
    for value in (*graph.graph.input, *graph.graph.output):
        batch, rows, _ = value.type.tensor_type.shape.dim
        batch.dim_param, rows.dim_param = "batch", "n"
    onnx.helper.set_model_props(
        graph, {"context_before": str(model.context[0]), "context_after": str(model.context[1])}
    )
    content = graph.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    worst = check_export(model, lambda x, noise: session.run(["y"], {"x": x, "noise": noise})[0])
    Path(path).write_bytes(content)
    return worst


def export_saved_model(model: ChannelModel, path: str | PathLike[str]) -> float:
    """Write a SavedModel folder, and return its largest error as a share of the output's scale.

    `generate(x, noise)`, the default signature, has the inputs of `export_onnx`. `sample(x)` draws its own noise.
    """
    path = Path(path)
    if path.exists():
        raise ValueError(f"{path} already exists. Remove it, or choose another path.")
    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    module.generate = generate = _traced(model)

    @tf.function(input_signature=generate.input_signature[:1], autograph=False)
    def sample(x: tf.Tensor) -> dict[str, tf.Tensor]:
        return generate(x, tf.random.normal([tf.shape(x)[0], tf.shape(x)[1], model.noise_width]))

    module.sample = sample
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        folder = Path(scratch) / path.name
        try:
            tf.saved_model.save(module, str(folder), signatures={"serving_default": generate, "sample": sample})
        except tf.errors.OpError as error:  # How TensorFlow reports a full disk.
            raise OSError(error.message.rpartition("; ")[2].partition(" [")[0].strip()) from error
        loaded = tf.saved_model.load(str(folder))
        worst = check_export(model, lambda x, noise: loaded.generate(x, noise)["y"].numpy())
        folder.rename(path)
    return worst


def check_export(model: ChannelModel, generate: Generate) -> float:
    """The largest error of `generate(x, noise)` against the model, on inputs in its range. Raises if too large."""
    rng = np.random.default_rng(0)
    low, high = np.asarray(model.input_range.low), np.asarray(model.input_range.high)
    expected, received = [], []
    for shape in CHECKED_SHAPES:
        # The middle of the range, because the corners of the I/Q square lie beyond the peak amplitude.
        x = (low + (high - low) * rng.uniform(0.15, 0.85, (*shape, len(low)))).astype(np.float32)
        noise = rng.standard_normal((*shape, model.noise_width), np.float32)
        expected.append(keras.ops.convert_to_numpy(model.generate(x, noise)).reshape(-1, model.y_layout.width))
        received.append(generate(x, noise).reshape(-1, model.y_layout.width))
    y = np.vstack(expected)
    # An output with a large offset cannot be closer than its last bit.
    scale = np.maximum(y.std(axis=0), 2 * np.spacing(np.abs(y).max(axis=0)) / TOLERANCE)
    worst = float(np.max(np.abs(np.vstack(received) - y) / scale))
    if not worst <= TOLERANCE:
        raise ValueError(
            f"The export differs from the Keras model by {worst:.1e} of the output's scale, over the limit of "
            f"{TOLERANCE:.0e}, so it was not written. Use the .keras file, or the other format."
        )
    return worst


def _traced(model: ChannelModel) -> tf.types.experimental.PolymorphicFunction:
    signature = [
        tf.TensorSpec((None, None, model.x_layout.width), tf.float32, name="x"),
        tf.TensorSpec((None, None, model.noise_width), tf.float32, name="noise"),
    ]

    @tf.function(input_signature=signature, autograph=False)
    def generate(x: tf.Tensor, noise: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"y": tf.ensure_shape(model.generate(x, noise), (None, None, model.y_layout.width))}

    return generate
