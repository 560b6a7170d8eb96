"""The parts of a channel model. They use `keras.ops` alone, and their registered names are part of the file format."""
