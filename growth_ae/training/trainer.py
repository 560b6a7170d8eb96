"""The training loop. It is explicit because `Model.fit` does not run on several workers."""

import dataclasses
import json
import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

import keras
import numpy as np
import tensorflow as tf

from growth_ae.codes import fingerprint
from growth_ae.evaluation.pixels import psnr
from growth_ae.images import Images, read_npz
from growth_ae.model import GrowthAutoencoder
from growth_ae.pca import cosine_components, fit_pca, most_images
from growth_ae.training.batches import Batches
from growth_ae.training.critic import Critic
from growth_ae.training.recipe import Recipe

STEPS_PER_REPORT = 250
MAX_PRIOR_IMAGES = 16_000
PCA_IMAGES_PER_LATENT = 8


class Trainer:
    """Trains `model`, which must have been built in the scope of `strategy`, on the mean squared error.

    Every 250 steps it scores the held-out images and adds a report to `history`. `clock` measures the recipe's
    minutes. Workers average their clocks and their requests to stop, so all of them take the same decisions.
    """

    def __init__(
        self,
        model: GrowthAutoencoder,
        images: Images,
        recipe: Recipe,
        strategy: tf.distribute.Strategy | None = None,
        clock: Callable[[], float] = time.monotonic,
    ):
        self.model, self.recipe, self.clock = model, recipe, clock
        self.strategy = strategy or tf.distribute.get_strategy()
        replicas = self.strategy.num_replicas_in_sync
        if recipe.batch_size % replicas:
            raise ValueError(
                f"A batch of {recipe.batch_size} does not divide among {replicas} devices. Change its size."
            )
        if images.size != model.architecture.image_size:
            raise ValueError(f"The model takes size {model.architecture.image_size}. Open the images with that size.")
        self.batches = Batches(images, recipe.batch_size, recipe.seed)
        with self.strategy.scope():
            self.critic = Critic(images.size, recipe.build_optimizer()) if recipe.adversarial_weight else None
            self._trained = (model.decoder if self.critic else model).trainable_variables
            self.optimizer = recipe.build_optimizer()
            self.optimizer.build(self._trained)
        self._origin = fingerprint(model) if self.critic else ""
        self.step, self.seconds = 0, 0.0
        self.history: list[dict[str, float]] = []
        self._weights = model.encoder.weights + model.decoder.weights
        self._best_weights: list[np.ndarray] = []
        self._stop_requested = False

    @property
    def progress(self) -> float:
        """The share of the budget that is spent."""
        by_epochs = self.step / self.batches.steps_per_epoch / (self.recipe.epochs or math.inf)
        return min(max(by_epochs, self.seconds / 60 / (self.recipe.minutes or math.inf)), 1.0)

    @property
    def best(self) -> dict[str, float]:
        """The report with the highest PSNR, or the latest when sharpening, which gives up PSNR on purpose."""
        return self.history[-1] if self.critic else max(self.history, key=lambda report: report["psnr_db"])

    @property
    def just_reported(self) -> bool:
        return self.history[-1]["step"] == self.step

    def stop(self) -> None:
        """Ends `run` after the step in progress. Safe in a signal handler."""
        self._stop_requested = True

    def run(self, callbacks: Iterable[Callable[[Self], None]] = ()) -> None:
        """Trains until the budget is spent, calling each callback after every step. Call `finish` afterwards."""
        started, stopping = self.clock() - self.seconds, False
        if not self.history:
            self._start_linear_path()
            self._report(self.clock() - started)
        train_step = tf.function(self._train_step, autograph=False)
        batches = iter(self.batches.distribute(self.strategy, self.step))
        while self.progress < 1 and not stopping:
            for optimizer in [self.optimizer, *([self.critic.optimizer] if self.critic else [])]:
                optimizer.learning_rate.assign(self.recipe.learning_rate_at(self.progress))
            status = tf.constant([self.step, self.clock() - started, self._stop_requested], tf.float64)
            loss, agreed = train_step(next(batches), status)
            step, self.seconds, stopping = agreed.numpy().tolist()
            if round(step, 6) != self.step:
                raise ValueError("The workers resumed at different steps. Put the output folder on a shared disk.")
            if not math.isfinite(loss):
                raise ValueError(f"The loss diverged at step {self.step}. Lower the learning rate.")
            self.step += 1
            if self.step % STEPS_PER_REPORT == 0 or self.progress == 1 or stopping:
                self._report(self.seconds)
            for callback in callbacks:
                callback(self)

    def finish(self) -> GrowthAutoencoder:
        """Gives the model its best weights by held-out PSNR, and fits its prior."""
        _assign(self._weights, self._best_weights)
        count = min(MAX_PRIOR_IMAGES, most_images(self.batches.images.size))
        self.model.fit_prior(self.batches.first(count), self.recipe.seed)
        return self.model

    def noise_draws(self, step: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
        """U[-1, 1] from (seed, step, replica): replicas differ, and a resumed run draws what an unbroken one would."""
        replica = tf.distribute.get_replica_context()
        stream = step * replica.num_replicas_in_sync + replica.replica_id_in_sync_group
        return tf.random.stateless_uniform(shape, tf.stack([self.recipe.seed, stream]), -1, 1)

    def save_checkpoint(self, path: Path) -> None:
        notes = {"run": self._identity(), "step": self.step, "seconds": self.seconds, "history": self.history}
        values = [variable.numpy() for variable in self._state()] + self._best_weights
        with path.open("wb") as file:
            np.savez(file, *values, notes=json.dumps(notes))

    def load_checkpoint(self, path: Path) -> None:
        """Continues a run with the same data and settings. One that does not anneal may be given a new budget."""
        notes = json.loads(read_npz(path, "notes")[0].item())
        if changed := [name for name, value in self._identity().items() if notes["run"].get(name) != value]:
            raise ValueError(f"{path} is from a run with different {', '.join(changed)}.")
        state = self._state()
        values = read_npz(path, *(f"arr_{index}" for index in range(len(state) + len(self._weights))))
        _assign(state, values[: len(state)])
        self._best_weights = values[len(state) :]
        self.step, self.seconds, self.history = notes["step"], notes["seconds"], notes["history"]

    def _state(self) -> list[keras.Variable]:
        return self._weights + self.optimizer.variables + (self.critic.variables if self.critic else [])

    def _identity(self) -> dict[str, str]:
        settings = dataclasses.asdict(self.model.architecture) | dataclasses.asdict(self.recipe)
        settings |= {"starting_model": self._origin}
        if not self.recipe.anneal:
            del settings["epochs"], settings["minutes"]
        return {name: json.dumps(value) for name, value in settings.items()} | {"images": self.batches.fingerprint}

    def _start_linear_path(self) -> None:
        """Fits an untrained model's linear path to the data. From few images, cosines generalise better than PCA."""
        paths = [path for path in self.model.linear_paths if path.is_untrained]
        if not paths or self.critic:
            return
        size, latents = self.model.architecture.image_size, self.model.architecture.latent_size
        images = self.batches.first(most_images(size))
        enough = len(images) >= PCA_IMAGES_PER_LATENT * latents
        components = fit_pca(images, latents) if enough else cosine_components(size, latents, images)
        for path in paths:
            path.start_from(components)

    def _report(self, seconds: float) -> None:
        score = psnr(self.batches.held_out, self.model.reconstruct(self.batches.held_out))
        epoch = self.step / self.batches.steps_per_epoch
        self.history.append({"step": self.step, "epoch": epoch, "seconds": seconds, "psnr_db": score})
        if self.best is self.history[-1]:
            self._best_weights = [weight.numpy() for weight in self._weights]

    def _train_step(self, batch: tf.Tensor, status: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        losses, statuses = self.strategy.run(self._replica_step, (batch, status))
        return self.strategy.reduce("MEAN", losses, axis=None), self.strategy.reduce("MEAN", statuses, axis=None)

    @tf.autograph.experimental.do_not_convert
    def _replica_step(self, batch: tf.Tensor, status: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        images = tf.cast(batch, tf.float32) / 255
        replica = tf.distribute.get_replica_context()
        with tf.GradientTape(persistent=True) as tape:
            latents = self.model.encoder(images, training=self.critic is None)
            draws = self.noise_draws(tf.cast(status[0], tf.int32), tf.shape(latents))
            outputs = self.model.decoder(self.model.noise(latents, training=True, draws=draws), training=True)
            loss = tf.reduce_mean(tf.square(outputs - images))
            if self.critic:
                fooling_loss, critic_loss = self.critic.losses(images, outputs)
                loss += self.recipe.adversarial_weight * fooling_loss
        updates = [(self.optimizer, loss, self._trained)]
        if self.critic:
            updates.append((self.critic.optimizer, critic_loss, self.critic.network.trainable_variables))
        share = tf.constant(1 / replica.num_replicas_in_sync)  # The optimiser sums the replicas' gradients.
        gradients = [tape.gradient(target, variables, output_gradients=share) for _, target, variables in updates]
        for (optimizer, _, variables), gradient in zip(updates, gradients, strict=True):
            optimizer.apply(gradient, variables)
        return loss, tf.identity(status)


def _assign(variables: list[keras.Variable], values: list[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
