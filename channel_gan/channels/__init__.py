"""Analytic channels, in NumPy: `channel(x, rng)` draws y. Learners never see them, only their samples."""

from channel_gan.channels.benchmark import PUBLISHED, BenchmarkAwgn, BlockFading, Rayleigh, Sspa
from channel_gan.channels.chains import FadingAmplifier, FilteredAmplifier, GilbertElliott, SoftwareRadios
from channel_gan.channels.memoryless import Memoryless
from channel_gan.channels.qam import ComplexAwgn, NonlinearLink, bpsk, draw_symbols, square_qam
from channel_gan.channels.scalar import Awgn, ChiSquared, Laplace, ScalarChannel, TwoMode, UniformFading
from channel_gan.channels.time_varying import DopplerFading, LogNormalFading, PhaseNoise, QuasiStaticFading

__all__ = [
    "PUBLISHED",
    "Awgn",
    "BenchmarkAwgn",
    "BlockFading",
    "ChiSquared",
    "ComplexAwgn",
    "DopplerFading",
    "FadingAmplifier",
    "FilteredAmplifier",
    "GilbertElliott",
    "Laplace",
    "LogNormalFading",
    "Memoryless",
    "NonlinearLink",
    "PhaseNoise",
    "QuasiStaticFading",
    "Rayleigh",
    "ScalarChannel",
    "SoftwareRadios",
    "Sspa",
    "TwoMode",
    "UniformFading",
    "bpsk",
    "draw_symbols",
    "square_qam",
]
