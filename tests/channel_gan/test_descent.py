"""The optimiser of the flow's stages."""

import keras
import numpy as np

from channel_gan.training.loop import Trainer
from channel_gan.training.stages import build_descent
from channel_gan.training.stopping import Schedule


def test_a_stage_ends_closer_than_its_last_batches_could_bring_it(monkeypatch):
    targets = np.random.default_rng(0).standard_normal((300_000, 16), np.float32)
    centre = keras.Variable(np.ones((16, 1, 1), "float32"))
    trainer = Trainer(0, None, True, 64, None, (), None)
    task = build_descent(
        trainer,
        [centre],
        lambda inputs: inputs[:, None],
        lambda _, target, __: keras.ops.square(target - centre[:, 0]),
        (targets, targets),
        np.split(np.arange(len(targets)), [290_000]),
        np.sum,
        learning_rate=0.1,
    )

    def error():
        trainer.run("mean", task, Schedule(4000, patience=4000, tolerance=1.0, cooldown=2000, check_every=500))
        return np.sqrt(np.mean(centre.numpy() ** 2))

    # The cooldown's 128,000 draws allow about 0.004. Its last weights alone are the control.
    assert error() < 0.006
    monkeypatch.setattr(task, "settle", lambda: None)
    assert error() > 0.006
