"""Fit on one waveform, and score on the true link with others.

Static links are scored by the error of the mean, beside the report's generalised memory polynomial (GMP). Fading links
are scored by the error rate of differential QPSK. Sionna's links need the `benchmark` extra.
"""

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from experiments.benchmarks.measuring import print_row
from experiments.running.command import Command

if TYPE_CHECKING:
    import numpy as np

    type Link = Callable[[np.ndarray, np.random.Generator], np.ndarray]

STATIC_ROWS, STATIC_SNR_DB, BAND, DRIVE = 50_000, 50.0, 0.25, 0.5
FRAME_ROWS, FADING_SNR_DB = 640, 25.0


def static_links(gnuradio: Path | None) -> dict[str, Link]:
    import numpy as np
    from scipy import signal

    from channel_gan.channels import FilteredAmplifier
    from experiments.benchmarks.other_simulators import GnuRadio

    plain = FilteredAmplifier(snr_db=np.inf)

    def heated(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return plain(x, rng) * (1 - (0.15 + 0.1j) * signal.lfilter([0.01], [1, -0.99], np.abs(x) ** 2))

    links: dict[str, Link] = {
        "Amplifier, then multipath": FilteredAmplifier(after=(0.8, 0, 0.4j, *[0] * 20, -0.3), snr_db=np.inf),
        "Amplifier between filters": FilteredAmplifier((1, 0.2j, -0.05), (1, -0.15, 0.05j), snr_db=np.inf),
        "Amplifier, then a far echo": FilteredAmplifier(after=(1, 0.1j, *[0] * 700, 0.3), snr_db=np.inf),
        "Amplifier that heats": heated,
    }
    if gnuradio:
        impairments = GnuRadio(gnuradio, "channels.impairments(-200, 0.3, 3, 0.01, 0.02, 0, 0.02, -0.05)")
        links["GNU Radio impairments"] = lambda x, rng: impairments(x[None], rng)[0]
    return links


def score_static(title: str, link: Link, seed: int) -> None:
    import numpy as np

    import channel_gan
    from channel_gan.channels.waveforms import band_limited, ofdm, single_carrier
    from channel_gan.dsp.signals import decibels, power
    from channel_gan.evaluation.baseline import fit_baseline

    rng = np.random.default_rng(seed)
    x = DRIVE * band_limited(STATIC_ROWS, BAND, rng)
    y = _with_noise(link(x, rng), STATIC_SNR_DB, rng)
    model, baseline = channel_gan.fit(x, y, seed=seed), fit_baseline(channel_gan.Capture(x[:, None], y[:, None]))
    others = [
        band_limited(STATIC_ROWS, BAND, rng),
        band_limited(STATIC_ROWS, 1.5 * BAND, rng),
        1.26 * band_limited(STATIC_ROWS, BAND, rng),
        single_carrier(STATIC_ROWS, 5, rng),
        ofdm(STATIC_ROWS, BAND, rng),
    ]
    cells, inner = [], slice(1000, -1000)
    for new in (DRIVE * other for other in others):
        truth, predictions = link(new, rng), (model.mean(new), baseline.mean(new[:, None])[:, 0])
        ours, theirs = (decibels(power((each - truth)[inner]) / power(truth)) for each in predictions)
        cells.append(f"{ours:.0f} ({theirs:.0f})")
    print_row(title, *cells)


def fading_links(gnuradio: Path | None) -> dict[str, Link]:
    from experiments.benchmarks.other_simulators import GnuRadio, SionnaTdl

    links: dict[str, Link] = {}
    if importlib.util.find_spec("sionna"):
        links |= {
            "Sionna TDL-C, 300 ns": SionnaTdl("C", 300e-9, 10),
            "Sionna TDL-A, 100 ns": SionnaTdl("A", 100e-9, 60),
        }
    if gnuradio:
        block = "channels.selective_fading_model(8, 2e-4, False, 4, seed, [0, 0.9, 2.3], [1, 0.7, 0.4], 8)"
        links["GNU Radio selective fading"] = GnuRadio(gnuradio, block)
    return links


def score_fading(title: str, link: Link, seed: int, frames: tuple[int, ...], test_frames: int) -> None:
    """The capture is OFDM on 64 carriers, and the test differential QPSK on 128, each frame in a fade of its own."""
    import numpy as np

    import channel_gan
    from channel_gan.channels.waveforms import ofdm
    from channel_gan.dsp.signals import complex_columns, real_columns

    rng, size, prefix = np.random.default_rng(seed), 128, 32
    is_used = np.abs(np.fft.fftfreq(size)) < 0.37
    steps = rng.integers(4, size=(test_frames, FRAME_ROWS // (size + prefix), size))
    sent = np.fft.ifft(1j ** np.cumsum(steps, axis=1) * is_used, norm="ortho") / np.sqrt(is_used.mean())
    sent = sent[..., np.arange(-prefix, size)].reshape(test_frames, -1)

    def error_rates(received: np.ndarray) -> np.ndarray:
        # The window starts within the prefix, since a delay between two rows has tails on both sides.
        bins = np.fft.fft(received.reshape(*steps.shape[:2], -1)[..., prefix - 8 : -8])
        decided = np.round(np.angle(bins[:, 1:] * bins[:, :-1].conj()) / (np.pi / 2)) % 4
        return np.mean((decided != steps[:, 1:])[..., is_used], axis=(1, 2))

    faded = link(sent, rng)
    level = np.std(faded)
    true = error_rates(_with_noise(faded, FADING_SNR_DB, rng, level))
    x = ofdm(max(frames) * FRAME_ROWS, 0.8, rng, 64, 16)
    y = _with_noise(link(x.reshape(-1, FRAME_ROWS), rng), FADING_SNR_DB, rng, level).ravel()
    cells = []
    for rows in (count * FRAME_ROWS for count in frames):
        model = channel_gan.fit(x[:rows], y[:rows], breaks=range(0, rows, FRAME_ROWS), seed=seed)
        batches = np.array_split(real_columns(sent).reshape(test_frames, -1, 2), -(-test_frames // 100))
        drawn = np.concatenate([model(batch, seed=index) for index, batch in enumerate(batches)])
        ratio = error_rates(complex_columns(drawn)).mean() / true.mean()
        # The standard error that chance gives both the capture and the two rates that are compared.
        chance = true.std() / true.mean() * np.sqrt(FRAME_ROWS / rows + 2 / test_frames)
        cells.append(f"{ratio:.2f} ±{chance:.2f}")
    print_row(title, f"{true.mean():.4f}", *cells)


def _with_noise(y: np.ndarray, snr_db: float, rng: np.random.Generator, level: float | None = None) -> np.ndarray:
    return y + (level or y.std()) * 10 ** (-snr_db / 20) * (rng.normal(size=(*y.shape, 2)) @ [1, 1j]) / 2**0.5


@click.command(cls=Command, help=__doc__)
@click.option("--part", "parts", type=click.Choice(["static", "fading"]), multiple=True, default=["static", "fading"])
@click.option("--gnuradio", type=click.Path(exists=True, path_type=Path), help="A Python that can import gnuradio.")
@click.option("--frames", type=click.IntRange(10), multiple=True, default=[300, 1500], help="In each fading capture.")
@click.option("--test-frames", type=click.IntRange(10), default=4000, show_default=True)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
def main(parts: tuple[str, ...], gnuradio: Path | None, frames: tuple[int, ...], test_frames: int, seed: int) -> None:
    import warnings

    # Leaving the capture is the point here.
    warnings.filterwarnings("ignore", "x leaves the range|x has power")
    if "static" in parts:
        print_row("NMSE in dB: ours (GMP)", "alike", "1.5× wider", "2 dB louder", "16-QAM", "OFDM")
        for title, link in static_links(gnuradio).items():
            score_static(title, link, seed)
    if "fading" in parts:
        print_row("Symbol error rate; the model's over it", "true link", *(f"{count:,} frames" for count in frames))
        for title, link in fading_links(gnuradio).items():
            score_fading(title, link, seed, frames, test_frames)


if __name__ == "__main__":
    main()
