"""One module a preset. Each builds an encoder and a decoder from the same layer classes."""
