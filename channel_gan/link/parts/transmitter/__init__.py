"""The amplifier and the modulator."""
