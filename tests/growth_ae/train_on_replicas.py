"""Run by test_replicas.py in a process of its own, because devices are fixed when TensorFlow starts."""

import json
import sys

import keras
import tensorflow as tf
from fixtures import tiny

import growth_ae


def train(recipe, strategy):
    keras.utils.set_random_seed(0)
    with strategy.scope():
        model = tiny.build()
    images = growth_ae.open_images(sys.argv[1])
    trainer = growth_ae.Trainer(
        model, images, growth_ae.recipe_for(recipe, epochs=8, batch_size=32, learning_rate=0.05), strategy
    )
    trainer.run()
    copies = [strategy.experimental_local_results(weight.value) for weight in model.weights]
    batch = next(iter(trainer.batches.distribute(strategy, 0)))
    noise = strategy.run(tf.function(lambda: trainer.noise_draws(tf.constant(0), (4,)), autograph=False))
    return {
        "psnr_db": [report["psnr_db"] for report in trainer.history],
        "same_weights": all(bool(tf.reduce_all(parts[0] == parts[-1])) for parts in copies),
        "batches": [part.numpy().tolist() for part in strategy.experimental_local_results(batch)],
        "noise": [part.numpy().tolist() for part in strategy.experimental_local_results(noise)],
    }


tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
runs = {recipe: train(recipe, mirrored) for recipe in ("tuned", "paper")}
print(json.dumps(runs | {"one_device": train("tuned", tf.distribute.get_strategy())}))
