"""`method="gan"`, `"wgan"` and `"mse"`: the post's generator, trained three ways."""

from collections.abc import Callable, Iterator

import keras

from channel_gan.dataset.pairs import Pairs, thin
from channel_gan.learning.memory import find_memory
from channel_gan.learning.regression import windows_of
from channel_gan.model.channel_model import ChannelModel
from channel_gan.post.adversarial import DISTANCE_DRAWS, Gan, GeneratorTask, Mse, Wgan
from channel_gan.post.networks import PostGenerator, build_discriminator, build_generator
from channel_gan.training.loop import Trainer
from channel_gan.training.stopping import Schedule

TASKS = {"gan": Gan, "wgan": Wgan, "mse": Mse}
BATCH_SIZE = 256
MAX_EPOCHS = 20_000
# A GAN circles its target, and passes close to it only briefly and now and then.
CHECK_EVERY = 10
# The clipped critic is slow: its first swing past the target can last 5,000 epochs.
PATIENCE = {"gan": 5000, "wgan": 8000, "mse": 1000}
# The first layer has 20 units, so a longer window would not get through.
MAX_AUTO_MEMORY = 4
# The last fit's task. Compiling takes longer than a short fit, and sweeps repeat one design.
_idle_task: dict[tuple, GeneratorTask] = {}


def learn_post_generator(
    pairs: Pairs,
    method: str,
    memory: int | None,
    sampling_width: int,
    uniform: bool,
    trainer: Trainer,
    wrap: Callable[[PostGenerator], ChannelModel],
) -> Iterator[ChannelModel]:
    reach = min(find_memory(pairs, None).longest, MAX_AUTO_MEMORY) if memory is None else memory
    train, held_out = pairs.rows(reach)
    train_table, held_out_table = (
        (windows_of(pairs.x)(rows, reach).reshape(len(rows), -1), pairs.y[rows])
        for rows in (train, thin(held_out, DISTANCE_DRAWS))
    )
    inputs, outputs, seed = train_table[0].shape[1], pairs.y.shape[1], int(trainer.rng.integers(1 << 30))
    batch_size = trainer.replica_batch(BATCH_SIZE)

    def networks() -> tuple[keras.Model, keras.Model]:
        return build_generator(inputs, outputs, sampling_width, uniform, seed), build_discriminator(
            inputs, outputs, seed
        )

    design = (method, inputs, outputs, sampling_width, uniform, batch_size)
    task = _idle_task.pop(design, None) or TASKS[method](*networks(), batch_size)
    generator, discriminator = networks()
    task.start((generator, discriminator), train_table, held_out_table, trainer.rng)
    schedule = Schedule(trainer.allowance(MAX_EPOCHS), PATIENCE[method], tolerance=1e-4, check_every=CHECK_EVERY)
    trainer.run(method, task, schedule, wrap(PostGenerator(task.generator, reach)))
    generator.set_weights(task.generator.get_weights())
    task.tables = ()
    _idle_task.clear()
    _idle_task[design] = task
    yield wrap(PostGenerator(generator, reach))
