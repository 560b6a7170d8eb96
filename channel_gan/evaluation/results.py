"""What an evaluation found, as figures and as a verdict in plain words."""

from dataclasses import asdict, dataclass
from typing import Any

from channel_gan.dsp.spectra import Band
from channel_gan.evaluation.fading import FadingComparison
from channel_gan.evaluation.gaps import Check
from channel_gan.evaluation.judge import Accuracy
from channel_gan.evaluation.outcome import Outcome
from channel_gan.evaluation.validity import ValidRange


@dataclass(frozen=True)
class Quality:
    """What an instrument would show for a received signal. `aclr_db` is None unless x is complex and oversampled."""

    evm_percent: float
    aclr_db: float | None


@dataclass(frozen=True)
class Scores(Quality):
    """A model on the test rows. NMSE is of its mean; EVM and ACLR are of a draw.

    `log_likelihood` is in nats a row, in the units of y, and None for a model with no density.
    `autocorrelation_gap` is the largest difference between measured and drawn residuals at lags 1 to 20.
    """

    nmse_db: float
    log_likelihood: float | None
    autocorrelation_gap: float
    discriminator: Accuracy


@dataclass(frozen=True)
class Training:
    """The held-out distance at each epoch where training measured it."""

    epochs: list[int]
    stages: list[str]
    distances: list[float]
    best_epoch: int
    stop_reason: str


@dataclass(frozen=True)
class Outcomes:
    """The test rows as measured, and as drawn by the model and by the baseline."""

    measured: Outcome
    model: Outcome
    baseline: Outcome


@dataclass(frozen=True)
class Evaluation:
    """A model against a capture. Read `passed`, `headline` and `findings`, or pass it to `write_report`."""

    method: str
    memory: int
    time_varying: bool
    training: Training
    rows: int
    measured: Quality
    test: Scores
    baseline: Scores
    baseline_memory: int
    checks: list[Check]
    valid_range: ValidRange
    band: Band | None
    fading: FadingComparison | None
    notes: list[str]
    outcomes: Outcomes

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def findings(self) -> list[str]:
        """What the model failed to capture, one sentence or two for each failed check."""
        return [check.finding for check in self.checks if check.finding]

    @property
    def headline(self) -> str:
        if self.passed:
            return f"Pass: the model matches the capture on {self.rows:,} held-out rows."
        missed = ", ".join(check.name.lower() for check in self.checks if not check.passed)
        return f"Fail: the model differs from the capture on {self.rows:,} held-out rows ({missed})."

    def metrics(self) -> dict[str, Any]:
        """Every figure of the report, as nested dictionaries."""
        return {
            "verdict": {
                "passed": self.passed,
                "headline": self.headline,
                "findings": self.findings,
                "notes": self.notes,
            },
            "model": {"method": self.method, "memory": self.memory, "time_varying": self.time_varying},
            "test": {"rows": self.rows, **asdict(self.test)},
            "baseline": {"memory": self.baseline_memory, **asdict(self.baseline)},
            "measured": asdict(self.measured),
            "checks": [{**asdict(check), "passed": check.passed} for check in self.checks],
            "valid_range": asdict(self.valid_range),
            "occupied_band": self.band and asdict(self.band),
            "fading": self.fading and asdict(self.fading),
            "training": asdict(self.training),
        }
