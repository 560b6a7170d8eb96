"""Weight a pair by frequency, so that rumble, spurs and a carrier do not count towards a match."""

import numpy as np
from scipy import ndimage, signal

from channel_gan.alignment.columns import conditioned, squared
from channel_gan.dsp.signals import TINY
from channel_gan.dsp.spectra import spectrum

_LINE_BINS = 15  # a median over this many bins ignores a spectral line
_NEGLIGIBLE = 0.01  # of TX's power, or of its usual density
_EXCESS = 10  # multipath and pilots lift a spectrum by up to this much; what stands higher is cut
_COMB_PARTS = 12  # gaps between TX's lines up to this part of the spectrum pass, since a comb would smear every edge


def weighted(x: np.ndarray, y: np.ndarray, same_band: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Both columns, conditioned, without what stands far above the signal's own spectrum. Delays do not change.

    With `same_band`, RX is taken to have little carrier offset: one filter serves both, and passes only TX's band.
    """
    carrier = squared(x.mean()) / (float(x.var()) + TINY)
    x, y = conditioned(x), conditioned(y)
    frequencies, sent = spectrum(x[:, None] + 0j)
    received = np.interp(frequencies, *spectrum(y[:, None] + 0j))
    if not (sent.any() and received.any()):
        return x, y
    smooth = ndimage.median_filter(sent, _LINE_BINS, mode="wrap")
    body = smooth if smooth.sum() > _NEGLIGIBLE * sent.sum() else sent  # or else the lines are the signal
    level = body @ body / body.sum()
    sent[len(sent) // 2] += min(carrier, 1 / _NEGLIGIBLE) * sent.sum()
    if same_band:
        usual = np.quantile(received, 0.5, weights=body, method="inverted_cdf")
        band = ndimage.grey_closing(sent, 1 + len(sent) // _COMB_PARTS, mode="wrap")
        gain = np.minimum(_cut(sent, level), _cut(received, usual)) * band / (band + _NEGLIGIBLE * level)
        return _filtered(x, gain), _filtered(y, gain)
    band_share = body.mean() / level
    usual = np.quantile(received, max(1 - band_share / 2, 0.5))
    return _filtered(x, _cut(sent, level)), _filtered(y, _cut(received, usual))


def _cut(density: np.ndarray, usual: float) -> np.ndarray:
    return ndimage.minimum_filter1d(np.minimum(1, _EXCESS * usual / (density + TINY)), 3, mode="wrap")


def _filtered(values: np.ndarray, gain: np.ndarray) -> np.ndarray:
    taps = (np.fft.fftshift(np.fft.ifft(np.fft.ifftshift(gain))) * signal.get_window("hann", len(gain)))[1:]
    taps = taps if np.iscomplexobj(values) else taps.real
    result = signal.oaconvolve(values, taps.astype(values.dtype), "same")
    return result / np.float32(np.sqrt(squared(result).mean()) or 1)
