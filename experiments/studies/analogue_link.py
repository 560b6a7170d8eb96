"""An autoencoder's latents as complex symbols, two latents to a symbol, over a channel whose rows are (I, Q, SNR)."""

from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from channel_gan import ChannelModel
from channel_gan.layers.base import Tensor
from experiments.running.progress import progress_bar
from growth_ae import GrowthAutoencoder, Images
from growth_ae.images import to_floats

PEAK = 5.0  # On I and on Q, where the mean symbol power is 1.
BATCH_SIZE = 32
LEARNING_RATE = 2e-3


def rayleigh(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The true channel: each symbol fades on its own with unit mean power, and the receiver knows the phase."""
    fading = rng.rayleigh(np.sqrt(0.5), (len(x), 1))
    return fading * x[:, :2] + np.sqrt(10 ** (-x[:, 2:] / 10) / 2) * rng.standard_normal((len(x), 2))


def probe(rows: int, snr_range_db: tuple[float, float], rng: np.random.Generator) -> np.ndarray:
    """Inputs for learning the channel. Their power varies, because a tuned encoder sends some symbols far stronger."""
    symbols = rng.standard_normal((rows, 2)) * np.exp(rng.uniform(np.log(0.3), np.log(2.5), (rows, 1)))
    return np.column_stack([symbols.clip(-PEAK, PEAK), rng.uniform(*snr_range_db, rows)])


class AnalogueLink(keras.Model):
    """Images in and images out. The receiver knows the SNR and applies the best linear gain, but not each fade."""

    def __init__(self, autoencoder: GrowthAutoencoder, channel: ChannelModel) -> None:
        super().__init__()
        if autoencoder.architecture.latent_size % 2:
            raise ValueError("The autoencoder has an odd number of latents, and a symbol takes two. Train another.")
        self.autoencoder, self.channel = autoencoder, channel
        channel.trainable = False
        self.low, self.high = np.array([channel.input_range.low, channel.input_range.high], "float32")
        x = probe(10_000, (self.low[2], self.high[2]), np.random.default_rng(0)).clip(self.low, self.high)
        self.mean_gain = float(np.sum(channel.mean(x) * x[:, :2]) / np.sum(x[:, :2] ** 2))
        self.seeds = keras.random.SeedGenerator()

    def calibrate(self, images: np.ndarray) -> None:
        """Fix the offset and scale, known to both ends, that give these images a mean symbol power of 1."""
        latents = self.autoencoder.encode(images)
        self.centre = latents.mean(axis=0)
        self.spread = float(self._spread(latents))

    def transmit(self, images: np.ndarray) -> np.ndarray:
        """`(images, symbols, 2)`."""
        return ops.convert_to_numpy(self._to_symbols(self.autoencoder.encode(images), self.spread))

    def receive(self, symbols: np.ndarray, snr_db: float, channel: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The images that are decoded after `symbols` have passed `channel`."""
        y = channel(np.insert(symbols.reshape(-1, 2), 2, snr_db, axis=1)).reshape(symbols.shape).astype("float32")
        return self.autoencoder.decode(ops.convert_to_numpy(self._to_latents(y, snr_db, self.spread)))

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        """Through the learned channel, at a random SNR for each image."""
        latents = self.autoencoder.encoder(images, training=training)
        spread = self._spread(latents)  # Of this batch, so the encoder cannot gain by sending more power.
        symbols = self._to_symbols(latents, spread)
        snr_db = keras.random.uniform((ops.shape(images)[0], 1, 1), self.low[2], self.high[2], seed=self.seeds)
        y = self.channel(ops.concatenate([symbols, snr_db + ops.zeros_like(symbols[..., :1])], axis=-1))
        return self.autoencoder.decoder(self._to_latents(y, snr_db, spread), training=training)

    def fine_tune(self, images: Images, steps: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        for index, generator in enumerate((self.seeds, self.channel.epsilon.seed_generator)):
            generator.state.assign([2 * seed + index, 0])
        rate = keras.optimizers.schedules.CosineDecay(0.0, steps, warmup_target=LEARNING_RATE, warmup_steps=steps // 20)
        self.compile(keras.optimizers.Adam(rate), "mse")
        with progress_bar("Fine-tuning", "step") as show:
            for step in range(steps):
                batch = to_floats(images.take(rng.integers(len(images), size=BATCH_SIZE)))
                self.train_on_batch(batch, batch)
                show(step + 1, steps, "")

    def _spread(self, latents: Tensor) -> Tensor:
        return ops.sqrt(2 * ops.mean(ops.square(latents - self.centre)))

    def _to_symbols(self, latents: Tensor, spread: Tensor) -> Tensor:
        symbols = ops.reshape((latents - self.centre) / spread, (-1, len(self.centre) // 2, 2))
        return ops.clip(symbols, self.low[:2], self.high[:2])

    def _to_latents(self, y: Tensor, snr_db: Tensor, spread: Tensor) -> Tensor:
        symbols = y * self.mean_gain / (1 + 10 ** (-snr_db / 10))
        return ops.clip(self.centre + spread * ops.reshape(symbols, (-1, len(self.centre))), -1, 1)
