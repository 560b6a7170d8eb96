"""The reviewed paper's experiment, for any complex channel: a constellation in, each method fitted and drawn."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from experiments.studies.study import Options, fit_methods, save_results

if TYPE_CHECKING:
    import numpy as np

DRAWS_PER_POINT = 100_000


def run_constellation_study(channel: Callable[..., Any], points: np.ndarray, title: str, options: Options) -> None:
    import numpy as np

    from channel_gan.channels import draw_symbols

    rng = np.random.default_rng(options.seed)
    x = draw_symbols(points, options.pairs, rng)
    models = fit_methods(x, channel(x, rng), options)

    probe = np.repeat(points, DRAWS_PER_POINT)
    measured = channel(probe, rng).reshape(len(points), -1)
    draws = {
        method: model.sample(probe, seed=options.seed + 1).reshape(measured.shape) for method, model in models.items()
    }
    scores = {method: _spread_errors(measured, drawn) for method, drawn in draws.items()}
    for method, score in scores.items():
        click.echo(
            f"{method}: worst error in standard deviation over the points: "
            f"radial {score['radial_error']:.1%}, tangential {score['tangential_error']:.1%}"
        )
    save_results(
        options, models, scores, lambda folder: _draw_densities({"measured": measured, **draws}, title, folder)
    )


def _spread_errors(measured: np.ndarray, drawn: np.ndarray) -> dict[str, float]:
    """Both are (points, draws). Radial and tangential are taken at each point's true centre."""
    centre = measured.mean(axis=1, keepdims=True)
    truth, learned = (draws * centre.conj() / abs(centre) for draws in (measured, drawn))
    return {
        "radial_error": abs(learned.real.std(axis=1) / truth.real.std(axis=1) - 1).max(),
        "tangential_error": abs(learned.imag.std(axis=1) / truth.imag.std(axis=1) - 1).max(),
        "centre_error": abs(drawn.mean(axis=1) - centre[:, 0]).max(),
    }


def _draw_densities(panels: dict[str, np.ndarray], title: str, folder: Path) -> None:
    import numpy as np
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    edge = 1.1 * np.quantile(abs(panels["measured"].real), 0.9999)
    figure = Figure(figsize=(3.4 * len(panels) + 1, 3.9), dpi=110, layout="constrained")
    figure.suptitle(title)
    row, scale = figure.subplots(1, len(panels), sharey=True), None
    for axes, (name, draws) in zip(row, panels.items(), strict=True):
        counts, edges, _ = np.histogram2d(draws.imag.ravel(), draws.real.ravel(), 150, [(-edge, edge)] * 2)
        density = counts / (draws.size * (edges[1] - edges[0]) ** 2)
        scale = scale or LogNorm(density.max() / 1000, density.max())
        image = axes.imshow(density + 1e-12, origin="lower", extent=(-edge, edge, -edge, edge), norm=scale)
        axes.set(title=name, xlabel="I")
    row[0].set_ylabel("Q")
    figure.colorbar(image, ax=row, label="density", shrink=0.8)
    figure.savefig(folder / "densities.png")
