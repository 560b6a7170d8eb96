import os
from pathlib import Path

import keras
import numpy as np
import pytest
from scipy.signal import lfilter

import channel_gan
import experiments  # noqa: F401  (quietens TensorFlow in the processes that tests start)
from channel_gan import channels

# The fixtures below that hold a fitted model.
MODELS = (
    "flow_model",
    "gan_model",
    "flow_memory_model",
    "flow_long_memory_model",
    "flow_burst_model",
    "gan_memory_model",
)


@pytest.fixture(autouse=True)
def seeded():
    """Weights and noise that take no seed of their own are the same in every run, whichever test came before."""
    keras.utils.set_random_seed(0)


@pytest.fixture(scope="session")
def quick_fit():
    """`fit` without the parts that train networks, which take seconds to compile."""
    untrained = ["network", "noise_shape", "shared_gains"]
    return lambda *capture, forbid=(), **options: channel_gan.fit(*capture, forbid=[*untrained, *forbid], **options)


@pytest.fixture(scope="session")
def part_of():
    return lambda model, kind: next(part for part in model.generator.parts if part.kind == kind)


@pytest.fixture
def model_names():
    return MODELS


@pytest.fixture(params=MODELS)
def model_name(request):
    return request.param


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("CHANNEL_GAN_SHARED"):
        pytest.skip("set CHANNEL_GAN_SHARED to the folder that holds captures/ and reference/")
    return Path(os.environ["CHANNEL_GAN_SHARED"])


@pytest.fixture(scope="session")
def fading_pairs():
    """BPSK through the post's fading channel."""
    rng = np.random.default_rng(0)
    x = channels.draw_symbols(channels.bpsk(), 20_000, rng)
    return x, channels.UniformFading()(x, rng)


@pytest.fixture(scope="session")
def amplifier():
    """A complex channel with memory, compression and coloured, heavy-tailed noise, as (x, rng) -> y."""

    def channel(x, rng):
        filtered = np.convolve(x, [0.1j, 1, 0.3], "same")
        noise = np.convolve(rng.laplace(size=len(x)) + 1j * rng.laplace(size=len(x)), [1, 0.8j, -0.3])[: len(x)]
        return 3 * filtered / np.sqrt(1 + 0.3 * np.abs(filtered) ** 2) + 0.03 * noise

    return channel


@pytest.fixture(scope="session")
def amplifier_pairs(amplifier):
    rng = np.random.default_rng(1)
    x = (rng.normal(size=20_000) + 1j * rng.normal(size=20_000)) / np.sqrt(2)
    return x, amplifier(x, rng)


@pytest.fixture(scope="session")
def flow_model(fading_pairs):
    return channel_gan.fit(*fading_pairs, epochs=800)


@pytest.fixture(scope="session")
def gan_model(fading_pairs):
    return channel_gan.fit(*fading_pairs, method="gan", epochs=200)


@pytest.fixture(scope="session")
def flow_memory_model(amplifier_pairs):
    return channel_gan.fit(*amplifier_pairs, epochs=1000)


@pytest.fixture(scope="session")
def warming_link():
    """A gain that sags with recent power, over about 20 rows, and strong phase noise, as (x, rng) -> y."""

    def channel(x, rng):
        gain = 1 - (0.5 + 0.2j) * lfilter([0.05], [1, -0.95], np.abs(x) ** 2)
        noise = rng.normal(size=(len(x), 2)) @ [0.003, 0.003j]
        return x * gain * np.exp(0.15j * rng.normal(size=len(x))) + noise

    return channel


@pytest.fixture(scope="session")
def flow_long_memory_model(warming_link):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(30_000, 2)) @ [1, 1j] / np.sqrt(2)
    return channel_gan.fit(x, warming_link(x, rng), epochs=3000)


@pytest.fixture(scope="session")
def bursty_link():
    """Real noise of deviation 0.05 that is 0.5 on a tenth of the rows, in runs of about 20. As (x, rng) -> y."""
    link = channels.GilbertElliott(snr_db=(23.01, 3.01), mean_rows=(180.0, 20.0))
    return lambda x, rng: link(x + 0j, rng).real


@pytest.fixture(scope="session")
def flow_burst_model(bursty_link):
    rng = np.random.default_rng(3)
    x = channels.draw_symbols(channels.bpsk(), 50_000, rng)
    return channel_gan.fit(x, bursty_link(x, rng), epochs=600)


@pytest.fixture(scope="session")
def gan_memory_model(amplifier_pairs):
    return channel_gan.fit(*amplifier_pairs, method="gan", epochs=50)
