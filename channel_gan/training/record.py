"""What happened in training. It is saved with the model."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Record:
    """One entry a check in each list. An epoch is one update round, counted through all stages.

    `distances` are on held-out pairs. For the flow they are negative log-likelihoods, in nats a row of standardised
    y; for the other methods, a conditional Wasserstein distance in standard deviations of y.

    `proposals` has an entry for each time that the flow considered a part: its `name`, its held-out `gain` in nats a
    row (None if nothing was proposed), whether it was `accepted`, and the `reason`.
    """

    epochs: list[int] = field(default_factory=list)
    stages: list[str] = field(default_factory=list)
    distances: list[float] = field(default_factory=list)
    statistics: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    stop_reason: str = ""
    interrupted: bool = False
    proposals: list[dict[str, Any]] = field(default_factory=list)
