"""What a predistorter should achieve, according to its model and to a second one."""

import warnings
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from channel_gan.dataset.capture import Capture
from channel_gan.dsp.signals import decibels, delayed, power
from channel_gan.dsp.spectra import occupied_band
from channel_gan.evaluation.signal_quality import ChannelPlan, aclr_db, error_percent, nmse_db
from channel_gan.model.channel_model import ChannelModel
from channel_gan.predistortion.designing import describe_shortfall, extrapolating
from channel_gan.predistortion.main_path import main_path
from channel_gan.predistortion.predistorter import Predistorter, complex_signal
from channel_gan.predistortion.second_opinion import fit_polynomial

MAX_ROWS = 200_000
# At each end, where x starts and stops abruptly.
EDGE_ROWS = 64
# The models disagree if one expects four times the error that the other does.
MOST_DISAGREEMENT_DB = 6.0


@dataclass(frozen=True)
class Scores:
    """Against x, once one delay and one complex gain are removed. `aclr_db` is the worse side's, or NaN."""

    aclr_db: float
    evm_db: float
    nmse_db: float
    gain_db: float
    sent_papr_db: float


@dataclass(frozen=True, eq=False)
class Prediction:
    """`outputs` and `scores` are keyed by "before", "after" and "second_model". Outputs have a gain of one on `x`."""

    predistorter: Predistorter
    x: np.ndarray
    sent: np.ndarray
    outputs: dict[str, np.ndarray]
    scores: dict[str, Scores]
    has_capture: bool
    warnings: list[str]

    def metrics(self) -> dict[str, Any]:
        facts = "kind", "parameters", "gain", "peak", "limit", "lead", "back_off_db"
        return {
            **{name: getattr(self.predistorter, name) for name in facts},
            "predicted": {name: asdict(scores) for name, scores in self.scores.items()},
            "second_model_fitted_on": "capture" if self.has_capture else "model",
            "warnings": self.warnings,
        }


def predict(
    predistorter: Predistorter,
    model: ChannelModel,
    x: Any,
    capture: Capture | None = None,
    channel_plan: ChannelPlan | None = None,
) -> Prediction:
    """Score x through the mean of `model`, and through a polynomial that is fitted to `capture`.

    With no capture, the polynomial is fitted to a draw of the model. That shows whether the result rests on anything
    that a capture of x could not reveal, but not whether the model matches the amplifier.
    """
    x, model = complex_signal(x)[:MAX_ROWS].astype(complex), model.at_rest()
    if capture is not None and any(
        not np.iscomplexobj(each) or each.size != len(each) for each in (capture.x, capture.y)
    ):
        raise ValueError("The second model needs a capture with one complex column on each side.")
    band, sent = occupied_band(x[:, None]), predistorter.apply(x)
    plan = channel_plan or (ChannelPlan.around(band) if band else None)
    with extrapolating():
        second = fit_polynomial(capture or Capture(x, model.sample(x, seed=0)))
        cases = {"before": (x, model.mean(x)), "after": (sent, model.mean(sent)), "second_model": (sent, second(sent))}
    edge = min(EDGE_ROWS + abs(predistorter.lead), len(x) // 4)
    inner, outputs, scores = slice(edge, len(x) - edge), {}, {}
    for name, (driven, received) in cases.items():
        y = delayed(received.ravel(), -main_path(x, received.ravel())[0])[inner]
        gain = np.vdot(x[inner], y) / np.vdot(x[inner], x[inner])
        outputs[name] = y = y / gain
        scores[name] = Scores(
            float(np.fmin.reduce(aclr_db(y, plan))) if plan else np.nan,
            float(decibels((error_percent(y - x[inner], x[inner], plan) / 100) ** 2)),
            nmse_db(x[inner], y),
            float(decibels(abs(gain) ** 2)),
            float(decibels(np.abs(driven).max() ** 2 / power(driven))),
        )
    for doubt in (doubts := _doubts(scores)):
        warnings.warn(doubt, stacklevel=2)
    notes = [describe_shortfall(predistorter)] if predistorter.back_off_db else []
    return Prediction(predistorter, x[inner], sent[inner], outputs, scores, capture is not None, notes + doubts)


def _doubts(scores: dict[str, Scores]) -> list[str]:
    own, second = scores["after"], scores["second_model"]
    gaps = {"ACLR": own.aclr_db - second.aclr_db, "EVM": second.evm_db - own.evm_db}
    large = [f"{gap:.1f} dB worse in {name}" for name, gap in gaps.items() if gap > MOST_DISAGREEMENT_DB]
    if not large:
        return []
    return [
        f"The two models disagree: the second is {' and '.join(large)}. Count on no more than its figures until you "
        "have sent the predistorted waveform and captured the result."
    ]
