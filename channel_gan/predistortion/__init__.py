"""Design a predistorter through a channel model. Only the layers load here: designing needs TensorFlow."""

from channel_gan.predistortion.predistorter import Predistorter

__all__ = ["Predistorter"]
