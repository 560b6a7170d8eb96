"""Serialisable Keras layers, channels-last. Their registered names are part of the file format."""
