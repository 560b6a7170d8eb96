"""What the reader must know to interpret a verdict."""

from typing import TYPE_CHECKING

import numpy as np

from channel_gan.dataset.capture import Capture
from channel_gan.dataset.pairs import MIN_ROWS, Pairs
from channel_gan.dsp.signals import as_columns, real_columns, standardised
from channel_gan.dsp.spectra import Band
from channel_gan.evaluation.outcome import Outcome
from channel_gan.evaluation.signal_quality import nmse_db
from channel_gan.evaluation.validity import ValidRange
from channel_gan.evaluation.verdict import SILENT_SHARE

if TYPE_CHECKING:
    from channel_gan.model.channel_model import ChannelModel

REPEATED_SHARE, REPEATED_ROWS = 0.03, 50_000
LOW_LEVELS = 0.5  # Of the model's range. A fresh signal of the same kind spans more.


def write_notes(measured: Outcome, band: Band | None, valid_range: ValidRange, has_noise: bool) -> list[str]:
    notes = []
    if measured.tracked:
        notes.append(
            "The link has a hidden state that changes over time. The model's mean averages over it, so NMSE counts "
            "that change as error. Residuals and EVM are taken after tracking the gain."
        )
    if has_noise and (share := _repeated_share(measured.y)) > REPEATED_SHARE:
        notes.append(
            f"{share:.0%} of an output's values are one and the same number, as with clipping, counts or a coarse "
            "converter. The model's draws are continuous and only come near it, so the log-likelihood means little."
        )
    if SILENT_SHARE <= valid_range.share_covered < LOW_LEVELS:
        notes.append(
            f"The test samples span only {valid_range.share_covered:.0%} of the model's range of inputs. "
            "The verdict says nothing about the rest."
        )
    if band:
        notes.append(
            f"The input occupied {measured.units.frequency(band.low)} to {measured.units.frequency(band.high)}. "
            "The capture says little about how the link treats an input outside that band."
        )
    return notes


def _repeated_share(y: np.ndarray) -> float:
    # Rounded, since y was split into a signal and a residual and added up again.
    columns = np.round(standardised(real_columns(y[:REPEATED_ROWS])), 4).T
    return max(np.unique(column, return_counts=True)[1].max() - 1 for column in columns) / columns.shape[1]


def loop_notes(model: ChannelModel, train: Capture) -> list[str]:
    """Where x is a loop, the test rows hold inputs that the model has seen. Only those that `fit` held out are new."""
    pairs = Pairs.prepare(train) if len(train) >= MIN_ROWS else None
    if not (pairs and pairs.loop):
        return []
    note = f"x repeats every {pairs.loop.period:,} rows, so the test rows hold inputs that the model was fitted on."
    rows = pairs.rows(model.memory)[1]
    if model.time_varying or not pairs.loop.can_spare_rows or not len(rows):
        return [f"{note} They cannot show how it treats another waveform."]
    error = nmse_db(as_columns(train.y[rows]), as_columns(model.mean(train.x)[rows]))
    return [f"{note} On the tenth of the waveform that was held out, its NMSE is {error:.1f} dB."]
