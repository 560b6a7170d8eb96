"""The console commands `channel-gan` and `growth-ae`."""
