"""The post's figures: the black box against its approximation, for each BPSK symbol. Draws are (symbols, n)."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.animation import FuncAnimation, PillowWriter
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch

from channel_gan.channels import bpsk
from channel_gan.training.loop import Progress

FILM_DRAWS = 5000
FRAMES = 30


class Film:
    """A training callback that keeps the generator's draws, ever more sparsely, and those of one chosen epoch."""

    def __init__(self, snapshot_epoch: int, seed: int) -> None:
        self.snapshot_epoch, self.seed = snapshot_epoch, seed
        self.frames: list[tuple[int, np.ndarray]] = []
        self.snapshot: np.ndarray | None = None

    def __call__(self, progress: Progress) -> None:
        due = not self.frames or progress.epoch >= min(1.12 * self.frames[-1][0], progress.epochs)
        if progress.model and (due or progress.epoch == self.snapshot_epoch):
            draws = np.array(progress.model(np.repeat(bpsk(), FILM_DRAWS)[:, None], seed=self.seed)).reshape(2, -1)
            self.frames.append((progress.epoch, draws))
            if progress.epoch == self.snapshot_epoch:
                self.snapshot = draws


def compare(measured: np.ndarray, learned: Mapping[str, np.ndarray], title: str) -> Figure:
    figure, panels = _panels(measured, len(learned), title, 130)
    for (axes, curves), (name, draws) in zip(panels, learned.items(), strict=True):
        _show(axes, curves, name, draws)
    return figure


def animate(measured: np.ndarray, films: Mapping[str, Film], title: str, path: Path) -> None:
    films = {method: film for method, film in films.items() if film.frames}
    if not films:
        return
    figure, panels = _panels(measured, len(films), title, 70)
    frames = min(FRAMES, max(len(film.frames) for film in films.values()))

    def show(frame: int) -> list:
        for (axes, curves), (method, film) in zip(panels, films.items(), strict=True):
            epoch, draws = film.frames[round(frame * (len(film.frames) - 1) / max(1, frames - 1))]
            _show(axes, curves, f"{method}, epoch {epoch:,}", draws)
        return []

    # Laid out once: it is most of the cost of a frame, and the axes would jump.
    show(0)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    FuncAnimation(figure, show, frames).save(path, PillowWriter(fps=4))


def _panels(
    measured: np.ndarray, count: int, title: str, dpi: int
) -> tuple[Figure, list[tuple[Axes, list[StepPatch]]]]:
    low, high = np.quantile(measured, [0.002, 0.998])
    edges = np.linspace(low - 0.2 * (high - low), high + 0.2 * (high - low), 113)
    densities = [_density(draws, edges) for draws in measured]
    figure = Figure(figsize=(5 * count + 1, 4), dpi=dpi, layout="constrained")
    figure.suptitle(title)
    panels = []
    for axes in figure.subplots(1, count, squeeze=False)[0]:
        curves = []
        for symbol, density, colour in zip(bpsk(), densities, ("C0", "C1"), strict=True):
            axes.stairs(density, edges, fill=True, alpha=0.3, color=colour, label=f"black box, x = {symbol:+.0f}")
            curves.append(axes.stairs(density, edges, color=colour, linewidth=1.6, label=f"learned, x = {symbol:+.0f}"))
        axes.set(xlabel="y", ylabel="density", ylim=(0, 1.6 * np.max(densities)))
        panels.append((axes, curves))
    figure.legend(*panels[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=4, fontsize="small")
    return figure, panels


def _show(axes: Axes, curves: list[StepPatch], title: str, draws: np.ndarray) -> None:
    axes.set_title(title)
    for curve, drawn in zip(curves, draws, strict=True):
        curve.set_data(_density(drawn, curve.get_data()[1]))


def _density(draws: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.histogram(draws, edges)[0] / (len(draws) * np.diff(edges))
