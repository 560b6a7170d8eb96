"""How a model is trained."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import keras

WARM_UP = 0.02  # Shares of the budget.
COOL_DOWN = 0.7


@dataclass(frozen=True)
class Recipe:
    """Training ends at `epochs` or `minutes`, whichever comes first. `batch_size` is shared among all replicas.

    With `anneal`, the learning rate rises briefly, holds, and falls to zero as the budget runs out. An
    `adversarial_weight` above zero sharpens a trained model: only its decoder moves, against a critic.
    """

    optimizer: str
    learning_rate: float
    batch_size: int
    anneal: bool
    epochs: int | None
    minutes: float | None = None
    seed: int = 0
    adversarial_weight: float = 0.0

    def __post_init__(self) -> None:
        if self.optimizer not in ("adam", "muon"):
            raise ValueError(f'The optimizer must be "adam" or "muon". Received {self.optimizer!r}.')
        if self.epochs is None and self.minutes is None:
            raise ValueError("Training needs an end. Give epochs, minutes or both.")
        for name in ("learning_rate", "batch_size", "epochs", "minutes"):
            value = getattr(self, name)
            if value is not None and not 0 < value < float("inf"):
                raise ValueError(f"{name} must be positive and finite. Received {value}.")
        if not 0 <= self.adversarial_weight < float("inf"):
            raise ValueError(f"The adversarial weight must be zero or more. Received {self.adversarial_weight}.")
        if not 0 <= self.seed < 2**31:
            raise ValueError(f"The seed must be from 0 to 2³¹ - 1. Received {self.seed}.")

    def learning_rate_at(self, progress: float) -> float:
        share = min(0.1 + progress / WARM_UP, 1, (1 - progress) / COOL_DOWN) if self.anneal else 1
        return self.learning_rate * share

    def build_optimizer(self) -> keras.Optimizer:
        if self.optimizer == "adam":
            return keras.optimizers.Adam(float(self.learning_rate), beta_1=0.5, beta_2=0.999, epsilon=1e-8)
        return keras.optimizers.Muon(
            float(self.learning_rate),
            momentum=0.9,
            epsilon=1e-9,
            weight_decay=0.03,
            adam_weight_decay=None,
            adam_lr_ratio=0.3,
        )


RECIPES = {
    "paper": Recipe("adam", learning_rate=1e-3, batch_size=16, anneal=False, epochs=48),
    "tuned": Recipe("muon", learning_rate=7e-3, batch_size=32, anneal=True, epochs=20),
    "sharpen": Recipe("muon", learning_rate=3e-3, batch_size=16, anneal=True, epochs=1, adversarial_weight=0.01),
}


def recipe_for(name: str, **changes: Any) -> Recipe:
    """The recipe of a preset, or "sharpen", with `changes`. Giving `minutes` alone lifts its limit on epochs."""
    if name not in RECIPES:
        raise ValueError(f"The recipe must be one of {', '.join(RECIPES)}. Received {name!r}.")
    if changes.get("minutes") is not None:
        changes = {"epochs": None} | changes
    return dataclasses.replace(RECIPES[name], **changes)
