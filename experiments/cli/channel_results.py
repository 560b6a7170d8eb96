"""What `channel-gan fit` and `evaluate` leave in their folder, and say on the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from experiments.running.command import FLAGS
from experiments.running.devices import is_chief
from experiments.running.runs import staged, write_json, write_whole

if TYPE_CHECKING:
    from channel_gan.evaluation import Evaluation
    from channel_gan.model.channel_model import ChannelModel
    from experiments.cli.channel_inputs import Recording

MODEL, METRICS, REPORT = RESULTS = ("channel.keras", "metrics.json", "report.html")


@contextmanager
def explaining_failure_to_write(path: Path) -> Iterator[None]:
    """The system's own message would name a scratch file, or none."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise ValueError(f"Cannot write {path}: {cause}. Free some space, or choose another --out.") from error


@dataclass(frozen=True)
class Run:
    """One command's results. `settings` are recorded beside the file names."""

    folder: Path
    recording: Recording
    settings: dict[str, Any]

    def write(self, evaluation: Evaluation, model: ChannelModel | None = None) -> None:
        """Write every file or none, so that a report never stands beside a model that it does not describe."""
        from channel_gan.report import write_report

        evaluation, recording, alignment = _naming_flags(evaluation), self.recording, self.recording.alignment
        rate = recording.capture.sample_rate
        source = {"tx": str(recording.tx), "rx": str(recording.rx), "sample_rate": rate, **self.settings}
        with explaining_failure_to_write(self.folder), staged(self.folder) as scratch:
            if model is not None:
                model.save(scratch / MODEL)
            write_json(scratch / METRICS, {**evaluation.metrics(), "alignment": asdict(alignment), "run": source})
            write_report(
                evaluation,
                scratch / REPORT,
                capture=self._facts(),
                alignment_notes=list(alignment.notes) or ["No correction was made."],
            )
        self.echo(*alignment.notes, self._rows_used(), *_summary(evaluation))

    def rescue(self, model: ChannelModel) -> Path:
        """Save a model that has no report, under a name that replaces no earlier result."""
        finished = any((self.folder / name).exists() for name in RESULTS)
        names = chain([] if finished else [MODEL], (f"unfinished-{number}.keras" for number in count(1)))
        path = next(self.folder / name for name in names if not (self.folder / name).exists())
        with explaining_failure_to_write(path):
            write_whole(path, model.save)
        return path

    @staticmethod
    def echo(*lines: str) -> None:
        if is_chief():
            click.echo("\n".join(lines))

    def _rows_used(self) -> str:
        alignment = self.recording.alignment
        return f"Used {alignment.rows_used:,} of the capture's {alignment.rows_available:,} rows."

    def _facts(self) -> dict[str, object]:
        facts = {"Sent (TX)": self.recording.tx, "Received (RX)": self.recording.rx, "Rows": self._rows_used()}
        if self.recording.capture.sample_rate:
            facts["Sample rate"] = f"{self.recording.capture.sample_rate:,.0f} Hz"
        for name, value in self.settings.items():
            facts[name.replace("_", " ").capitalize()] = f"{value:,}" if isinstance(value, int) else value
        return facts


def _naming_flags(evaluation: Evaluation) -> Evaluation:
    argument = "match_link=True"
    topics = {
        topic: replace(finding, reasons=[each.replace(f"`{argument}`", FLAGS[argument]) for each in finding.reasons])
        for topic, finding in evaluation.topics.items()
    }
    return replace(evaluation, topics=topics)


def _summary(evaluation: Evaluation) -> list[str]:
    test, baseline = evaluation.test, evaluation.baseline
    nmse = f"NMSE {test.nmse_db:.2f} dB (memory polynomial: {baseline.nmse_db:.2f} dB). "
    discriminator = f"Discriminator accuracy {test.discriminator.value:.3f} (0.5 is best)."
    return [
        evaluation.headline,
        *(f"  - {finding}" for finding in evaluation.findings),
        nmse + discriminator,
        str(evaluation.valid_range),
    ]
