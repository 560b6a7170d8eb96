"""What an evaluation found, as figures and as a verdict in plain words."""

from dataclasses import asdict, dataclass
from typing import Any

from channel_gan.dsp.spectra import Band
from channel_gan.evaluation.checks import Check, Status, Topic
from channel_gan.evaluation.discriminator import Accuracy
from channel_gan.evaluation.fading import FadingComparison
from channel_gan.evaluation.outcome import Outcome
from channel_gan.evaluation.signal_quality import ChannelPlan
from channel_gan.evaluation.validity import ValidRange
from channel_gan.evaluation.verdict import Finding


@dataclass(frozen=True)
class Quality:
    """What an instrument would show for a received signal. ACLR is None without a channel plan.

    `aclr_db` is the worse of `aclr_sides_db`, which are the lower and the upper.
    """

    evm_percent: float
    aclr_db: float | None
    aclr_sides_db: list[float] | None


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
    """The held-out distance at each epoch where training measured it, and the parts that were proposed."""

    epochs: list[int]
    stages: list[str]
    distances: list[float]
    best_epoch: int
    stop_reason: str
    proposals: list[dict[str, Any]]


@dataclass(frozen=True)
class Outcomes:
    """The test rows as measured, and as drawn by the model and by the baseline."""

    measured: Outcome
    model: Outcome
    baseline: Outcome


@dataclass(frozen=True)
class Evaluation:
    """A model against a capture. Read `status`, `headline` and `findings`, or pass it to `write_report`."""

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
    topics: dict[Topic, Finding]
    valid_range: ValidRange
    sample_rate: float | None
    band: Band | None
    channel_plan: ChannelPlan | None
    fading: FadingComparison | None
    notes: list[str]
    outcomes: Outcomes

    @property
    def status(self) -> Status:
        """The worst of the three topics: "pass", "inconclusive" or "fail"."""
        return max((finding.status for finding in self.topics.values()), key=lambda status: status.severity)

    @property
    def passed(self) -> bool:
        return self.status == Status.PASS

    @property
    def findings(self) -> list[str]:
        """Why the verdict is not a pass, the failures first."""
        worst_first = sorted(self.topics.values(), key=lambda finding: -finding.status.severity)
        return [reason for finding in worst_first for reason in finding.reasons]

    @property
    def headline(self) -> str:
        response, noise, variation = self.topics.values()
        use = f", {response.use}" if response.status == Status.PASS else ""
        return f"{self.status.capitalize()}: {response.summary}{use}; {noise.summary}; {variation.summary}."

    def metrics(self) -> dict[str, Any]:
        """Every figure of the report, as nested dictionaries."""
        return {
            "verdict": {
                "status": self.status,
                "passed": self.passed,
                "headline": self.headline,
                "findings": self.findings,
                "notes": self.notes,
                **{topic.value: asdict(finding) for topic, finding in self.topics.items()},
            },
            "model": {"method": self.method, "memory": self.memory, "time_varying": self.time_varying},
            "test": {"rows": self.rows, **asdict(self.test)},
            "baseline": {"memory": self.baseline_memory, **asdict(self.baseline)},
            "measured": asdict(self.measured),
            "checks": [{**asdict(check), "passed": check.passed} for check in self.checks],
            "valid_range": asdict(self.valid_range),
            "occupied_band": self.band and asdict(self.band),
            "channel_plan": self.channel_plan and asdict(self.channel_plan),
            "fading": self.fading and asdict(self.fading),
            "training": asdict(self.training),
        }
