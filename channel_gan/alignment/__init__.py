"""Line up what was received with what was sent, and say what that took."""

from channel_gan.alignment.aligning import align

__all__ = ["align"]
