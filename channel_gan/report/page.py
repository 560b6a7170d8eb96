"""Fill the page's template."""

import base64
import io
import math
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from channel_gan.evaluation import Evaluation
from channel_gan.evaluation.units import Units
from channel_gan.report.plots import draw_plots

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("channel_gan.report", "."),
    autoescape=True,  # File names and notes are the user's text, and must never become markup.
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_report(
    evaluation: Evaluation,
    path: str | PathLike[str],
    *,
    capture: Mapping[str, object] | None = None,
    alignment_notes: list[str] | None = None,
    sample_rate: float | None = None,
) -> None:
    """Write `evaluation` to `path` as a page that needs no other file, script or network.

    `capture` is shown as a table of labels and text, such as file names. `sample_rate` in Hz labels the plots and
    tables of a capture that stated none.
    """
    sample_rate = sample_rate or evaluation.sample_rate
    page = _TEMPLATES.get_template("report.html").render(
        evaluation=evaluation,
        plots=draw_plots(evaluation, sample_rate),
        capture=capture or {},
        alignment_notes=alignment_notes or [],
        units=Units(sample_rate),
        number=_number,
        data_uri=_data_uri,
    )
    Path(path).write_text(page, encoding="utf-8", errors="replace")  # A file name need not be valid Unicode.


def _number(value: float | None, style: str = ".2f") -> str:
    if value is None or math.isnan(value):
        return "n/a"
    return format(value, style).replace("-", "−").replace("inf", "∞")


def _data_uri(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
