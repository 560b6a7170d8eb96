"""Recordings on disk: read them as signals, and write signals back."""

from channel_gan.capture.reading import read_signal
from channel_gan.capture.sigmf import files_of
from channel_gan.capture.signal import Signal
from channel_gan.capture.writing import check_writable_format, write_signal

__all__ = ["Signal", "check_writable_format", "files_of", "read_signal", "write_signal"]
