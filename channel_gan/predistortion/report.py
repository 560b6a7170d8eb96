"""The page that shows a prediction."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from channel_gan.dsp.signals import decibels
from channel_gan.dsp.spectra import spectrum
from channel_gan.predistortion.prediction import Prediction
from channel_gan.report.page import _TEMPLATES, _data_uri, _number
from channel_gan.report.plots import SCATTER_ROWS

CASES = {
    "before": ("Before", "#222222"),
    "after": ("After, through the model", "#0072b2"),
    "second_model": ("After, through the second model", "#e69f00"),
}
LOWEST_DB = -100


def write_report(
    prediction: Prediction,
    path: str | PathLike[str],
    *,
    sources: Mapping[str, object] | None = None,
    sample_rate: float | None = None,
) -> None:
    """A page that needs no other file, script or network. `sources` is shown as a table, such as of file names."""
    templates = _TEMPLATES.overlay(loader=jinja2.PackageLoader("channel_gan.predistortion", "."))
    page = templates.get_template("predistortion.html").render(
        prediction=prediction,
        titles=[title for title, _ in CASES.values()],
        scores=[prediction.scores[name] for name in CASES],
        figure=_data_uri(draw(prediction, sample_rate)),
        sources=sources or {},
        number=_number,
    )
    Path(path).write_text(page, encoding="utf-8", errors="replace")  # A file name need not be valid Unicode.


def draw(prediction: Prediction, sample_rate: float | None = None) -> Figure:
    """Spectra, AM/AM and AM/PM."""
    figure = Figure(figsize=(10, 7), layout="constrained")
    panels = figure.subplot_mosaic([["spectra", "spectra"], ["amplitude", "phase"]])
    x, spectra = prediction.x, panels["spectra"]
    frequencies, wanted = spectrum(x[:, None])
    rows = np.random.default_rng(0).permutation(len(x))[:SCATTER_ROWS]
    for (name, (title, colour)), layer in zip(CASES.items(), (2, 4, 3), strict=True):
        y, gain = prediction.outputs[name], 10 ** (prediction.scores[name].gain_db / 20)
        levels = decibels(spectrum(y[:, None])[1] / wanted.max())
        spectra.plot(frequencies * (sample_rate or 1), levels, color=colour, linewidth=1.2, label=title, zorder=layer)
        dots: dict[str, Any] = {"color": colour, "markersize": 2.5, "markeredgewidth": 0, "alpha": 0.5, "zorder": layer}
        panels["amplitude"].plot(np.abs(x[rows]), gain * np.abs(y[rows]), ".", **dots)
        panels["phase"].plot(np.abs(x[rows]), np.angle(y[rows] * x[rows].conj(), deg=True), ".", **dots)
    spectra.fill_between(
        frequencies * (sample_rate or 1), decibels(wanted / wanted.max()), LOWEST_DB, color="#e4e4e4", label="Wanted"
    )
    spectra.set(title="Predicted spectra", ylabel="Power density (dB)", ylim=(LOWEST_DB, 5))
    spectra.set_xlabel("Frequency (Hz)" if sample_rate else "Frequency (cycles a sample)")
    if sample_rate:
        spectra.xaxis.set_major_formatter(EngFormatter())
    spectra.legend(loc="upper left", fontsize="small")
    reach = max(1.5 * np.quantile(np.abs(np.angle(prediction.outputs["before"] * x.conj(), deg=True)), 0.98), 1)
    panels["amplitude"].set(title="Predicted AM/AM", xlabel="Amplitude of x", ylabel="Output amplitude")
    panels["phase"].set(
        title="Predicted AM/PM", xlabel="Amplitude of x", ylabel="Phase shift (degrees)", ylim=(-reach, reach)
    )
    for axes in panels.values():
        axes.grid(alpha=0.25)
    return figure
