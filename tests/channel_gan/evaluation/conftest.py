"""NumPy models whose faults are known exactly, so that the verdict can be tested without training."""

from types import SimpleNamespace

import numpy as np
import pytest

from channel_gan.dataset.input_range import InputRange
from channel_gan.dataset.layout import Layout
from channel_gan.training.record import Record


@pytest.fixture(scope="session")
def stand_in():
    """Make a model that draws from `channel(x, rng)` and whose mean is `mean(x)`."""

    def make(channel, mean, x, *, time_varying=False, memory=0, log_prob=None):
        return SimpleNamespace(
            method="flow" if log_prob else "gan",
            memory=memory,
            time_varying=time_varying,
            x_layout=Layout.measure("x", x),
            y_layout=Layout.measure("y", channel(x, np.random.default_rng(0))),
            input_range=InputRange.measure(x),
            record=Record(
                epochs=[0, 9],
                stages=["noise", "noise"],
                distances=[0.5, 0.1],
                best_epoch=9,
                stop_reason="It was told to.",
            ),
            sample=lambda x, seed: channel(x, np.random.default_rng([seed, 99])),
            mean=mean,
            at_rest=lambda: SimpleNamespace(mean=mean),
            log_prob=log_prob,
        )

    return make
