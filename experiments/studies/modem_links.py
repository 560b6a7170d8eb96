"""The built-in channels that modems are trained for, and how each is measured and learned."""

from dataclasses import dataclass
from typing import Any

import click
import numpy as np

from channel_gan import ChannelModel
from channel_gan.channels import PUBLISHED, Memoryless, NonlinearLink, Sspa
from channel_gan.modem import Code, Modem, train_modem
from channel_gan.modem.training import Differentiable
from experiments.running.channel_fit import fit_with_progress
from experiments.running.devices import choose_strategy
from experiments.running.progress import progress_bar

# At the published noise level, a good code makes too few errors to count.
SSPA_NOISE_FACTOR = 2


@dataclass(frozen=True)
class Link:
    """A true channel on `width` real columns, with its usual code size. `peak` marks one complex column."""

    channel: Memoryless
    width: int
    messages: int
    power: float
    peak: float | None = None

    def probe(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Inputs that cover wherever a codeword might go: the benchmark's N(0, I), or the whole disc within `peak`."""
        if self.peak is None:
            return rng.standard_normal((rows, self.width))
        return self.peak * np.sqrt(rng.random(rows)) * np.exp(2j * np.pi * rng.random(rows))

    def learn(self, method: str, pairs: int, seed: int, epochs: int | None = None) -> ChannelModel:
        rng = np.random.default_rng(seed)
        x = self.probe(pairs, rng)
        model = fit_with_progress(x, self.channel(x, rng), method=method, seed=seed, epochs=epochs)
        if model.record.interrupted:
            raise click.Abort
        return model


LINKS = {
    "qam16": Link(NonlinearLink(), 2, messages=16, power=1, peak=1.8),
    "awgn": Link(*PUBLISHED["awgn"], messages=16, power=7),
    "rayleigh": Link(*PUBLISHED["rayleigh"], messages=16, power=7),
    "sspa": Link(Sspa(SSPA_NOISE_FACTOR * Sspa().deviation), 8, messages=64, power=8),
}


def train_with_progress(title: str, channel: Differentiable, code: Code, steps: int, **options: Any) -> Modem:
    with progress_bar(title, "step") as show:
        callbacks = [lambda done, loss: show(done, steps, f"loss {loss:.4f}")]
        return train_modem(channel, code, steps=steps, strategy=choose_strategy(), callbacks=callbacks, **options)
