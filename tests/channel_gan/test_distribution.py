"""Training on several replicas. Each case needs its own process, since devices are fixed at start-up."""

import json
import os
import socket
import subprocess
import sys

import numpy as np

MIRRORED = """
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import numpy as np, channel_gan
from channel_gan.dsp import distances
from channel_gan import channels
from channel_gan.training.loop import Replicas
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

def moments(key):
    draw = tf.random.stateless_normal((1000,), key)
    return draw, draw**2
mean, square = Replicas(strategy, tf.constant(0), tf.constant(0)).mean(moments)
rng, channel = np.random.default_rng(0), channels.UniformFading()
x = channels.draw_symbols(channels.bpsk(), 20_000, rng)
draws = channel_gan.fit(x, channel(x, rng), epochs=800, strategy=strategy).sample(np.ones(100_000), seed=0)
print(np.mean(square - mean**2), distances.ks_distance(draws, lambda y: channel.cdf(y, 1.0)))
"""

WORKER = """
import sys, numpy as np
from experiments.studies import study
from experiments import fading
fit = study.fit_with_progress
def fit_and_note(*args, **options):
    model = fit(*args, **options)
    np.save("weights.npy", np.concatenate([weight.ravel() for weight in model.generator.get_weights()]))
    return model
study.fit_with_progress = fit_and_note
fading.main(["--method", "wgan", "--epochs", "20", "--pairs", "2000", "--out", "run"])
"""


def test_two_devices_draw_differently_and_learn_as_well_as_one():
    output = subprocess.run([sys.executable, "-c", MIRRORED], check=True, capture_output=True, text=True).stdout
    variance_between_replicas, distance = map(float, output.split())
    assert 0.4 < variance_between_replicas < 0.6
    assert distance < 0.025  # The bound that one device is held to.


def test_two_workers_agree_and_only_the_chief_writes(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
    workers = []
    for index in range(2):
        (tmp_path / str(index)).mkdir()
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        environment = {**os.environ, "TF_CONFIG": config}
        workers.append(subprocess.Popen([sys.executable, "-c", WORKER], cwd=tmp_path / str(index), env=environment))
    try:
        assert [worker.wait(timeout=600) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    np.testing.assert_array_equal(*(np.load(tmp_path / str(index) / "weights.npy") for index in range(2)))
    assert (tmp_path / "0/run/wgan.keras").is_file() and not (tmp_path / "1/run").exists()
