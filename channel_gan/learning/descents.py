"""How long and how hard each of the flow's stages trains."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from channel_gan.layers.sampling import Tensor
from channel_gan.model import ChannelModel
from channel_gan.pairs import thin
from channel_gan.training.descent import Descent, RowLoss
from channel_gan.training.loop import Trainer
from channel_gan.training.soap import Soap
from channel_gan.training.stopping import Schedule

# Networks with more candidate inputs than this first make a short run to find the ones they need.
SCOUT_ABOVE, SCOUT_EPOCHS = 3, 400
HELD_OUT_VALUES = 1 << 17
# The cooldown passes over the training rows about this often, so that it averages all of them.
COOLDOWN_PASSES = 2


@dataclass(frozen=True)
class Effort:
    """`share` is of the epochs left in a user's budget."""

    share: float
    epochs: int
    learning_rate: float = 1e-2
    weight_decay: float = 0.0

    @property
    def scout(self) -> bool:
        return self.epochs <= SCOUT_EPOCHS


def descend(
    trainer: Trainer,
    stage: str,
    kernels: Sequence[Any],
    gather: Callable[[Tensor], Tensor],
    loss: RowLoss,
    inputs: np.ndarray,
    targets: np.ndarray,
    splits: tuple[np.ndarray, np.ndarray],
    score: Callable[[np.ndarray], float],
    effort: Effort,
    model: ChannelModel | None = None,
) -> Descent | None:
    """Train `kernels` on the first of `splits`, judged on the second. None if no epochs are left."""
    epochs = trainer.allowance(effort.epochs, effort.share)
    if epochs <= 0:
        return None
    outputs = targets.shape[1]
    train, held_out = splits[0], thin(splits[1], HELD_OUT_VALUES // outputs)
    batch = 256 if outputs > 16 else 1024 if outputs <= 2 and len(train) > 300_000 and not effort.scout else 512
    task = Descent(
        Soap(kernels, effort.learning_rate, effort.weight_decay),
        gather,
        loss,
        (inputs[train], targets[train]),
        (inputs[held_out], targets[held_out]),
        trainer.replica_batch(batch),
        score,
    )
    cooldown = 100 if effort.scout else max(300, COOLDOWN_PASSES * len(train) // batch)
    # About the held-out noise in the difference between two good models.
    tolerance = 4 * np.sqrt(outputs) / len(held_out) + 2e-4 * outputs
    trainer.run(stage, task, Schedule(epochs, 100 if effort.scout else 250, tolerance, cooldown), model)
    return task
