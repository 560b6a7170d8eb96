"""The report's plots. They use no pyplot, so they leave the caller's figures and backend alone."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from channel_gan.dsp.correlation import autocorrelation
from channel_gan.dsp.signals import TINY, decibels, power, real_columns
from channel_gan.dsp.spectra import spectrum
from channel_gan.evaluation import Evaluation
from channel_gan.evaluation.comparison import PREDICTABLE_DB
from channel_gan.evaluation.fading import FadingComparison
from channel_gan.evaluation.outcome import Outcome
from channel_gan.evaluation.paths import find_paths
from channel_gan.evaluation.results import Training

COLOURS = {"Capture": "#222222", "Model": "#0072b2", "Baseline": "#e69f00"}
LINE_STYLES = {"Capture": "-", "Model": "--", "Baseline": ":"}
SCATTER_ROWS = 6_000
MAX_PLOTTED_LAG = 30

type Sides = dict[str, Outcome]


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    figure: Figure


def draw_plots(evaluation: Evaluation, sample_rate: float | None) -> list[Plot]:
    outcomes = evaluation.outcomes
    sides = {"Capture": outcomes.measured, "Model": outcomes.model, "Baseline": outcomes.baseline}
    plots = [_fading(evaluation.fading, sample_rate)] if evaluation.fading else []
    if not np.iscomplexobj(outcomes.measured.y):
        plots.append(_output_against_input(sides))
    elif evaluation.band and (not evaluation.time_varying or evaluation.test.nmse_db < PREDICTABLE_DB):
        plots.append(_amplifier_curves(sides))
    else:
        plots.append(_constellations(sides))
    plots += [_spectra(sides, sample_rate), _residuals(sides, sample_rate)]
    return [*plots, _training_curve(evaluation.training)] if evaluation.training.epochs else plots


def _constellations(sides: Sides) -> Plot:
    figure, panels = _panels(3, height=3.5, share=True)
    for axes, (name, outcome) in zip(panels, sides.items(), strict=True):
        points = _thinned(outcome.y[:, 0])
        _scatter(axes, name, points.real, points.imag)
        axes.set(title=name, xlabel="I", aspect="equal")
    panels[0].set_ylabel("Q")
    return Plot("Constellation", f"Received samples for the same inputs{_first_column(sides)}.", figure)


def _amplifier_curves(sides: Sides) -> Plot:
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    grid = figure.subplots(2, 3, sharex=True, sharey="row")
    sent = _thinned(_strongest_input(sides["Capture"]))
    turn = np.sign(np.vdot(sent, _thinned(sides["Capture"].y[:, 0])))
    for (upper, lower), (name, outcome) in zip(grid.T, sides.items(), strict=True):
        received = _thinned(outcome.y[:, 0])
        phase = np.angle(received * np.conj(sent * turn), deg=True)
        _scatter(upper, name, np.abs(sent), np.abs(received))
        _scatter(lower, name, np.abs(sent), phase)
        upper.set_title(name)
        lower.set_xlabel("Input amplitude")
        if name == "Capture":
            reach = max(1.5 * np.quantile(np.abs(phase), 0.98), 1)
            upper.set_ylabel("Output amplitude")
            lower.set(ylabel="Phase shift (degrees)", ylim=(-reach, reach))
    caption = f"Phase is relative to its average{_first_column(sides)}. Memory and noise both widen the curves."
    return Plot("AM/AM and AM/PM", caption, figure)


def _output_against_input(sides: Sides) -> Plot:
    figure, panels = _panels(3, height=3.3, share=True)
    sent = _thinned(_strongest_input(sides["Capture"]))
    complex_input = np.iscomplexobj(sent)
    for axes, (name, outcome) in zip(panels, sides.items(), strict=True):
        _scatter(axes, name, np.abs(sent) if complex_input else sent, _thinned(outcome.y[:, 0]))
        axes.set(title=name, xlabel="Input amplitude" if complex_input else "Input")
    panels[0].set_ylabel("Output")
    return Plot("Output against input", f"Received values for the same inputs{_first_column(sides)}.", figure)


def _spectra(sides: Sides, sample_rate: float | None) -> Plot:
    figure, panels = _panels(2)
    reference = spectrum(sides["Capture"].y)[1].max() + TINY
    for axes, title, part in zip(panels, ("Received signal", "Residual"), ("y", "residual"), strict=True):
        for name, outcome in sides.items():
            frequencies, density = spectrum(getattr(outcome, part))
            shown = (frequencies >= 0) | np.iscomplexobj(outcome.y)
            levels = decibels(density[shown] / reference)
            _line(axes, name, frequencies[shown] * (sample_rate or 1), levels)
            if name == "Capture":
                limits = (levels.min() - 8, levels.max() + 8)
        axes.set(title=title, ylim=limits, ylabel="Power density (dB)")
        axes.set_xlabel("Frequency (Hz)" if sample_rate else "Frequency (cycles a sample)")
        if sample_rate:
            axes.xaxis.set_major_formatter(EngFormatter())
    panels[0].legend()
    caption = "Relative to the peak of the captured spectrum. The residual is the received signal less the mean."
    return Plot("Spectra", caption, figure)


def _residuals(sides: Sides, sample_rate: float | None) -> Plot:
    figure, (histogram, correlation) = _panels(2)
    scale = np.sqrt(power(real_columns(sides["Capture"].residual)) + TINY)
    values = {name: (real_columns(outcome.residual) / scale).ravel() for name, outcome in sides.items()}
    reach = np.clip(np.abs(values["Capture"]).max(), 4, 15)
    edges = np.linspace(-reach, reach, 82)
    lags = np.arange(1, min(MAX_PLOTTED_LAG, len(sides["Capture"].x) // 2) + 1)
    for name, outcome in sides.items():
        density = np.histogram(values[name], edges)[0] / (values[name].size * (edges[1] - edges[0]))
        _line(histogram, name, (edges[1:] + edges[:-1]) / 2, np.where(density > 0, density, np.nan), marker=".")
        _line(
            correlation,
            name,
            lags / (sample_rate or 1),
            np.abs(autocorrelation(outcome.residual, lags)).mean(axis=1),
            marker=".",
        )
    histogram.set(title="Histogram", xlabel="Residual (the capture's RMS is 1)", ylabel="Density", yscale="log")
    correlation.set(title="Autocorrelation", ylabel="Magnitude")
    _label_lags(correlation, sample_rate)
    correlation.set_ylim(0, max(correlation.get_ylim()[1], 0.1))
    correlation.legend()
    caption = "All columns together. The logarithmic axis shows the tails, which decide low error rates."
    return Plot("Residuals", caption, figure)


def _fading(fading: FadingComparison, sample_rate: float | None) -> Plot:
    figure, (along, envelope) = _panels(2)
    lags = np.array(fading.phase_lags or fading.lags) / (sample_rate or 1)
    for name, statistics in (("Capture", fading.measured), ("Model", fading.model)):
        _line(along, name, lags, statistics.phase_variances if fading.phase_lags else statistics.autocorrelation[:, 0])
        _line(envelope, name, decibels(np.square(statistics.envelope)), fading.envelope_shares)
    if fading.phase_lags:
        along.set(title="Change of phase", ylabel="Mean square (rad²)", xscale="log", yscale="log")
    else:
        along.set(title="Gain autocorrelation", ylabel="Real part")
    _label_lags(along, sample_rate)
    envelope.set(title="Envelope", xlabel="Level (dB from the RMS)", ylabel="Share below", yscale="log")
    along.legend()
    caption = "The gain of the strongest path, or of all if they move together. The model's curves average its draws."
    return Plot(fading.kind.capitalize(), caption, figure)


def _training_curve(training: Training) -> Plot:
    figure, (axes,) = _panels(1, height=2.6)
    for stage in dict.fromkeys(training.stages):
        shown = np.array(training.stages) == stage
        axes.plot(np.array(training.epochs)[shown], np.array(training.distances)[shown], marker=".", label=stage)
    axes.axvline(training.best_epoch, color=COLOURS["Capture"], linestyle=":", label="Weights kept")
    axes.set(xlabel="Epoch", ylabel="Held-out distance")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return Plot("Training", "Measured on validation samples, which are not the test samples. Lower is better.", figure)


def _panels(count: int, height: float = 3.4, share: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(10, height), layout="constrained")
    panels = list(figure.subplots(1, count, sharex=share, sharey=share, squeeze=False)[0])
    for axes in panels:
        axes.grid(alpha=0.25)
    return figure, panels


def _line(axes: Axes, name: str, across: np.typing.ArrayLike, up: np.typing.ArrayLike, marker: str = "") -> None:
    style = LINE_STYLES[name]
    axes.plot(across, up, color=COLOURS[name], linestyle=style, linewidth=1.3, marker=marker, markersize=3, label=name)


def _scatter(axes: Axes, name: str, across: np.ndarray, up: np.ndarray) -> None:
    axes.plot(across, up, ".", color=COLOURS[name], markersize=2.5, markeredgewidth=0, alpha=0.45)


def _thinned(values: np.ndarray) -> np.ndarray:
    """The same random rows every time; a fixed stride could lock onto a periodic signal."""
    return values[np.random.default_rng(0).permutation(len(values))[:SCATTER_ROWS]]


def _strongest_input(outcome: Outcome) -> np.ndarray:
    """The input, at the delay and in the column, that the first output follows most closely."""
    return find_paths(outcome.x, outcome.y[:, :1])[0].sent(outcome.x)


def _label_lags(axes: Axes, sample_rate: float | None) -> None:
    axes.set_xlabel("Lag (s)" if sample_rate else "Lag (samples)")
    if sample_rate:
        axes.xaxis.set_major_formatter(EngFormatter())


def _first_column(sides: Sides) -> str:
    return ", in output column 0" if sides["Capture"].y.shape[1] > 1 else ""
