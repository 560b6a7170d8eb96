"""`method="gan"`, `"wgan"` and `"mse"`: the post's generator, trained three ways."""

from channel_gan.dataset.pairs import Pairs, thin
from channel_gan.link.memory import Windows, find_memory
from channel_gan.post.adversarial import DISTANCE_DRAWS, Gan, Mse, Wgan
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


def learn_post_generator(
    pairs: Pairs, method: str, memory: int | None, sampling_width: int, uniform: bool, trainer: Trainer
) -> PostGenerator:
    memory = min(find_memory(pairs, None).longest, MAX_AUTO_MEMORY) if memory is None else memory
    train, held_out = pairs.rows(memory)
    train_table, held_out_table = (
        (Windows(pairs.x)(rows, memory).reshape(len(rows), -1), pairs.y[rows])
        for rows in (train, thin(held_out, DISTANCE_DRAWS))
    )
    inputs, outputs, seed = train_table[0].shape[1], pairs.y.shape[1], int(trainer.rng.integers(1 << 30))
    networks = (
        build_generator(inputs, outputs, sampling_width, uniform, seed),
        build_discriminator(inputs, outputs, seed),
    )
    task = TASKS[method](*networks, trainer.replica_batch(BATCH_SIZE), train_table, held_out_table, trainer.rng)
    generator = PostGenerator(task.generator, memory)
    schedule = Schedule(trainer.allowance(MAX_EPOCHS), PATIENCE[method], tolerance=1e-4, check_every=CHECK_EVERY)
    trainer.run(method, task, schedule, trainer.wrap(generator))
    return generator
