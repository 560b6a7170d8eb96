"""Training batches as a function of (seed, step, replica), so a resumed run sees what an unbroken one would."""

import functools
import itertools
import math

import numpy as np
import tensorflow as tf

from growth_ae.images import Images

MAX_HELD_OUT = 256
MIN_IMAGES = 4


class Batches:
    """Holds out a tenth of the images, 256 at most, and shuffles the rest anew in every epoch."""

    def __init__(self, images: Images, batch_size: int, seed: int):
        if len(images) < MIN_IMAGES:
            raise ValueError(f"Training needs at least {MIN_IMAGES} images, and {images.source} has {len(images)}.")
        self.images, self.batch_size, self.seed = images, batch_size, seed
        # The same for every seed, so that runs compare.
        order = np.random.default_rng(0).permutation(len(images))[::-1]
        count = min(MAX_HELD_OUT, math.ceil(len(images) / 10))
        held_out = [index for index, _ in itertools.islice(images.readable(order), count)]
        self.held_out = images.take(held_out)
        self.training = order[~np.isin(order, held_out)]
        self.steps_per_epoch = math.ceil(len(self.training) / batch_size)
        self.fingerprint = images.fingerprint()
        self._order = functools.lru_cache(2)(self._shuffled)

    def first(self, count: int) -> np.ndarray:
        """A random sample of the training images."""
        return self.images.take(self.training, count)

    def batch(self, step: int, replica: int = 0, replicas: int = 1) -> np.ndarray:
        """One replica's share of a step. The images that follow stand in for unreadable ones and fill the last step."""
        epoch, position = divmod(step, self.steps_per_epoch)
        order, share = self._order(epoch), self.batch_size // replicas
        start = position * self.batch_size + replica * share
        found = self.images.take((order[(start + offset) % len(order)] for offset in range(len(order))), share)
        return np.resize(found, (share, *found.shape[1:]))

    def distribute(self, strategy: tf.distribute.Strategy, first_step: int) -> tf.distribute.DistributedDataset:
        replicas = strategy.num_replicas_in_sync
        shape = (self.batch_size // replicas, self.images.size, self.images.size, 3)

        def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
            local = replicas // context.num_input_pipelines

            def read(number: int) -> np.ndarray:
                step, replica = divmod(int(number), local)
                return self.batch(step, context.input_pipeline_id * local + replica, replicas)

            @tf.autograph.experimental.do_not_convert
            def read_tensor(number: tf.Tensor) -> tf.Tensor:
                return tf.ensure_shape(tf.numpy_function(read, [number], tf.uint8), shape)

            return tf.data.Dataset.range(first_step * local, 2**62).map(read_tensor).prefetch(2 * local)

        return strategy.distribute_datasets_from_function(for_worker)

    def _shuffled(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self.seed, epoch]).permutation(self.training)
