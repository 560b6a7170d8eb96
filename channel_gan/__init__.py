"""Learn a differentiable, stochastic Keras model of a radio channel from what was sent and what was received.

Importing the package registers its layers, so that `keras.models.load_model` opens a saved model.
"""

from importlib import import_module
from typing import Any

from channel_gan.dataset.capture import Capture
from channel_gan.fitting import METHODS, Interrupted, fit
from channel_gan.model.channel_model import ChannelModel
from channel_gan.model.loading import load
from channel_gan.predistortion import Predistorter

# Imported on first use, because their libraries take seconds to load and a saved model needs none of them.
_STEPS = {
    "read_signal": "capture",
    "write_signal": "capture",
    "align": "alignment",
    "hold_out": "evaluation",
    "evaluate": "evaluation",
    "write_report": "report",
    "predistort": "predistortion.designing",
    "export_onnx": "export",
    "export_saved_model": "export",
}

__all__ = ["METHODS", "Capture", "ChannelModel", "Interrupted", "Predistorter", "fit", "load", *_STEPS]


def __getattr__(name: str) -> Any:
    if name not in _STEPS:
        raise AttributeError(f"module 'channel_gan' has no attribute {name!r}")
    return getattr(import_module(f"channel_gan.{_STEPS[name]}"), name)
