"""Learn a differentiable, stochastic Keras model of a radio channel from what was sent and what was received.

Importing the package registers its layers, so that `keras.models.load_model` opens a saved model.
"""

from channel_gan.fitting import METHODS, Interrupted, fit
from channel_gan.loading import load
from channel_gan.model import ChannelModel

__all__ = ["METHODS", "ChannelModel", "Interrupted", "fit", "load"]
