"""Line up what was received with what was sent, and say what that took."""

from channel_gan.alignment.aligning import align
from channel_gan.alignment.pair import Alignment, Pair

__all__ = ["Alignment", "Pair", "align"]
