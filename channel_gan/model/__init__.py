"""The learned channel: its calls, its sampler and its file."""
