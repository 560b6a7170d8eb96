"""Where x is a loop, the test rows hold inputs that the model has seen. Only those that `fit` held out are new."""

from typing import TYPE_CHECKING

from channel_gan.dataset.capture import Capture
from channel_gan.dataset.pairs import MIN_ROWS, Pairs
from channel_gan.dsp.signals import as_columns
from channel_gan.evaluation.merit import nmse_db

if TYPE_CHECKING:
    from channel_gan.model.channel_model import ChannelModel


def loop_notes(model: ChannelModel, train: Capture) -> list[str]:
    pairs = Pairs.prepare(train.x, train.y, train.breaks) if len(train) >= MIN_ROWS else None
    if not (pairs and pairs.loop):
        return []
    note = f"x repeats every {pairs.loop.period:,} rows, so the test rows hold inputs that the model was fitted on."
    rows = pairs.rows(model.memory)[1]
    if model.time_varying or not pairs.loop.can_spare_rows or not len(rows):
        return [f"{note} They cannot show how it treats another waveform."]
    error = nmse_db(as_columns(train.y[rows]), as_columns(model.mean(train.x)[rows]))
    return [f"{note} On the tenth of the waveform that was held out, its NMSE is {error:.1f} dB."]
