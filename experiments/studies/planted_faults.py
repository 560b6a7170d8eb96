"""Links to test the verdict on, the faults to plant in them, and a model that is any NumPy channel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import signal

from channel_gan.channels import draw_symbols, square_qam
from channel_gan.channels.time_varying import jakes_gain
from channel_gan.dataset.input_range import InputRange
from channel_gan.dataset.layout import Layout
from channel_gan.dsp.signals import delayed, standardised
from channel_gan.training.record import Record

type Response = Callable[[np.ndarray], np.ndarray]


def stand_in(
    channel: Callable[[np.ndarray, np.random.Generator], np.ndarray],
    mean: Response,
    x: np.ndarray,
    *,
    time_varying: bool = False,
    memory: int = 0,
    at_rest: Response | None = None,
    log_prob: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
) -> Any:
    """What `evaluate` needs of a model that was fitted on `x`, draws from `channel(x, rng)` and has this `mean`."""
    return SimpleNamespace(
        method="flow" if log_prob else "gan",
        memory=memory,
        context=(memory, min(memory, 8)),
        time_varying=time_varying,
        x_layout=Layout.measure("x", x),
        y_layout=Layout.measure("y", channel(x, np.random.default_rng(0))),
        input_range=InputRange.measure(x),
        record=Record(),
        sample=lambda x, seed: channel(x, np.random.default_rng([seed, 99])),
        mean=mean,
        at_rest=lambda: SimpleNamespace(mean=at_rest or mean),
        log_prob=log_prob,
    )


def white(rows: int, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal((rows, 2)) @ [1, 1j] / np.sqrt(2)


def oversampled(rows: int, rng: np.random.Generator) -> np.ndarray:
    return standardised(signal.lfilter(signal.firwin(129, 0.3), 1, white(rows + 128, rng))[128:])


def qam(rows: int, rng: np.random.Generator) -> np.ndarray:
    return standardised(draw_symbols(square_qam(16), rows, rng))


def packets(rows: int, rng: np.random.Generator) -> np.ndarray:
    return white(rows, rng) * (np.arange(rows) % 1000 < 600)


def real(rows: int, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(rows)


@dataclass(frozen=True)
class Link:
    """An amplifier, taps that may fade, an echo, phase noise and additive noise, for a waveform of unit power.

    `scattered` is the share of each tap's power that fades, and `speed` multiplies Doppler and linewidth.
    """

    waveform: Callable[[int, np.random.Generator], np.ndarray]
    snr_db: float
    taps: tuple[complex, ...] = (1,)
    compression: float = 0.0
    noise_colour: tuple[float, ...] = (1,)
    impulse_share: float = 0.0
    doppler: float = 0.0
    scattered: float = 0.0
    phase_step: float = 0.0
    speed: float = 1.0
    echo: tuple[int, float] = (0, 0.0)
    lag: int = 0

    @property
    def time_varying(self) -> bool:
        return bool(self.scattered or self.phase_step)

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        y, rows = self.at_rest(x), len(x)
        for delay, tap in enumerate(self.taps if self.scattered else ()):
            gain = np.sqrt(self.scattered) * tap * jakes_gain(rows, self.speed * self.doppler, rng)
            y = y + gain * delayed(self._amplified(x), delay)
        if self.phase_step:
            steps = self.phase_step * np.sqrt(self.speed) * rng.standard_normal(rows)
            y = y * np.exp(1j * (rng.uniform(0, 2 * np.pi) + np.cumsum(steps)))
        noise = (white if np.iscomplexobj(x) else real)(rows, rng) * np.where(
            rng.random(rows) < self.impulse_share, 4, 1
        )
        return y + 10 ** (-self.snr_db / 20) * signal.lfilter(self.noise_colour, 1, noise)

    def at_rest(self, x: np.ndarray) -> np.ndarray:
        sent, (delay, size) = self._amplified(x), self.echo
        return np.sqrt(1 - self.scattered) * signal.lfilter(self.taps, 1, sent) + size * delayed(sent, delay)

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self.at_rest(x) * (not self.phase_step)

    def _amplified(self, x: np.ndarray) -> np.ndarray:
        return delayed(x / np.sqrt(1 + self.compression * np.abs(x) ** 2), self.lag)


LINKS = {
    "QAM, multipath": Link(qam, 25, taps=(0.9, 0.4j, -0.2)),
    "Amplifier": Link(oversampled, 40, taps=(1, 0.1j), compression=0.1, noise_colour=(0.8, 0.6)),
    "Packets, impulses": Link(packets, 30, taps=(0.9, 0, 0.4), impulse_share=0.02),
    "Real": Link(real, 25, taps=(0.9, -0.4)),
    "Rayleigh": Link(qam, 30, doppler=0.004, scattered=1),
    "Rician, 3 taps": Link(oversampled, 30, taps=(0.8, 0.5j, 0.3), doppler=0.003, scattered=0.3),
    "Phase noise": Link(white, 30, taps=(0.9, 0.4j), phase_step=0.008),
}


def _echo(link: Link, rng: np.random.Generator) -> tuple[Link, str]:
    delay = int(np.exp(rng.uniform(np.log(10), np.log(1000))))
    return replace(link, echo=(delay, rng.uniform(0.1, 0.5))), rf"An echo.* at {delay} samples"


def _nonlinearity(link: Link, rng: np.random.Generator) -> tuple[Link, str]:
    return replace(link, compression=link.compression + rng.uniform(0.3, 0.6)), "A nonlinearity"


def _noise(link: Link, rng: np.random.Generator) -> tuple[Link, str]:
    change = rng.choice([-2, 2])
    return replace(link, snr_db=link.snr_db + change), f"Its noise is .* dB {'stronger' if change > 0 else 'weaker'}"


def _doppler(link: Link, rng: np.random.Generator) -> tuple[Link, str]:
    speed = float(rng.choice([0.5, 2]))
    words = "Its phase noise" if link.phase_step else f"Doppler spread is .* too {'wide' if speed < 1 else 'narrow'}"
    return replace(link, speed=speed), words


def _lag(link: Link, rng: np.random.Generator) -> tuple[Link, str]:
    return replace(link, lag=int(np.exp(rng.uniform(0, np.log(500))))), r"a lag of [1-9]|y lags"


# Each gives the link as it truly is, where the model is the plain one, and a pattern for the verdict's first finding.
FAULTS = {
    "missed echo": _echo,
    "missed nonlinearity": _nonlinearity,
    "noise 2 dB off": _noise,
    "Doppler off by two": _doppler,
    "lag": _lag,
}
