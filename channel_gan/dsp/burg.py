"""The spectrum of a process that was seen only in stretches."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

MAX_ORDER = 128
# Each further coefficient needs this many products to rest on, and this many for each earlier one.
LEAST_PRODUCTS, PRODUCTS_PER_ORDER = 8, 4
LEAST_BINS, MOST_BINS = 1 << 16, 1 << 20


def burg_spectrum(stretches: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Rising frequencies in cycles a value, and the power in each bin, by Burg's method at Akaike's order.

    No product spans two stretches. A periodogram would take their edges for fast change, however slow the process.
    """
    forward = np.concatenate(stretches).astype(complex)
    backward, depth = forward.copy(), np.concatenate([np.arange(len(stretch)) for stretch in stretches])
    total = np.mean(np.abs(forward) ** 2)
    polynomial = best = np.ones(1, complex)
    score = least = 0.0
    for order in range(1, MAX_ORDER + 1):
        forward, backward, depth = forward[1:], backward[:-1], depth[1:]
        ahead, behind = forward[depth >= order], backward[depth >= order]
        if len(ahead) < LEAST_PRODUCTS + PRODUCTS_PER_ORDER * (order - 1):
            break
        # A little white noise keeps the poles off the unit circle.
        energy = (np.vdot(ahead, ahead) + np.vdot(behind, behind)).real + 1e-8 * total * len(ahead) + 1e-300
        reflection = -2 * np.vdot(behind, ahead) / energy
        forward, backward = forward + reflection * backward, backward + reflection.conjugate() * forward
        polynomial = np.append(polynomial, 0) + reflection * np.append(0, polynomial[::-1].conj())
        score += len(ahead) * np.log1p(-(abs(reflection) ** 2)) + 2
        if score < least:
            best, least = polynomial, score
    bins = int(np.clip(1 << (8 * len(forward)).bit_length(), LEAST_BINS, MOST_BINS))
    power = fft.fftshift(1 / (np.square(np.abs(fft.fft(best, bins))) + 1e-300))
    return fft.fftshift(fft.fftfreq(bins)), power * (total / power.sum())
