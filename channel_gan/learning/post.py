"""`method="gan"`, `"wgan"` and `"mse"`: the post's generator, trained three ways."""

from collections.abc import Callable, Iterator

from channel_gan.layers.post_generator import PostGenerator, build_discriminator, build_generator
from channel_gan.learning.memory import find_memory
from channel_gan.learning.regression import windows_of
from channel_gan.model import ChannelModel
from channel_gan.pairs import Pairs, thin
from channel_gan.training.adversarial import DISTANCE_DRAWS, Gan, Mse, Wgan
from channel_gan.training.loop import Trainer
from channel_gan.training.stopping import Schedule

TASKS = {"gan": Gan, "wgan": Wgan, "mse": Mse}
BATCH_SIZE = 256
MAX_EPOCHS = 20_000
# A GAN circles its target, and one lap takes thousands of epochs.
PATIENCE = {"gan": 5000, "wgan": 3000, "mse": 1000}
# The first layer has 20 units, so a longer window would not get through.
MAX_AUTO_MEMORY = 4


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
    generator = build_generator(inputs, outputs, sampling_width, uniform, seed)
    discriminator = build_discriminator(inputs, outputs, seed)
    batch_size = trainer.replica_batch(BATCH_SIZE)
    task = TASKS[method](generator, discriminator, train_table, held_out_table, batch_size, trainer.rng)
    model = wrap(PostGenerator(generator, reach))
    trainer.run(method, task, Schedule(trainer.allowance(MAX_EPOCHS), PATIENCE[method], tolerance=1e-4), model)
    yield model
