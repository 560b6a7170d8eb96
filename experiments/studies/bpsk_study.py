"""The post's experiment, for any scalar channel: BPSK in, each method fitted, measured and drawn."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from experiments.studies.study import Options, fit_methods, save_results

if TYPE_CHECKING:
    import numpy as np

    from channel_gan.channels import ScalarChannel

DRAWS = 1_000_000


def run_bpsk_study(channel: ScalarChannel, title: str, options: Options, post_epochs: int, post_snapshot: int) -> None:
    """The post ran `post_epochs` epochs on this channel, and showed the generator at `post_snapshot`."""
    import numpy as np

    from channel_gan.channels import bpsk, draw_symbols
    from experiments.studies import bpsk_figures

    rng = np.random.default_rng(options.seed)
    x = draw_symbols(bpsk(), options.pairs, rng)
    y = channel(x, rng)
    films = {method: bpsk_figures.Film(post_snapshot, options.seed) for method in options.methods}
    models = fit_methods(x, y, options, None if options.early_stop else post_epochs, films)

    measured = np.stack([channel(np.full(DRAWS, symbol), rng) for symbol in bpsk()])
    draws = {
        method: np.stack([model.sample(np.full(DRAWS, symbol), seed=int(rng.integers(1 << 30))) for symbol in bpsk()])
        for method, model in models.items()
    }
    scores = {method: score_draws(channel, drawn) for method, drawn in draws.items()}
    for method, score in scores.items():
        click.echo(f"{method}: KS distance to the true channel {score['ks']:.4f}")

    def draw(folder: Path) -> None:
        learned = {f"{method}, KS {scores[method]['ks']:.3f}": drawn for method, drawn in draws.items()}
        bpsk_figures.compare(measured, learned, title).savefig(folder / "distributions.png")
        bpsk_figures.animate(measured, films, title, folder / "evolution.gif")
        shown = {f"{method}, epoch {post_snapshot:,}": film.snapshot for method, film in films.items()}
        if not options.early_stop and (shown := {name: drawn for name, drawn in shown.items() if drawn is not None}):
            bpsk_figures.compare(measured, shown, title).savefig(folder / f"snapshot_{post_snapshot}.png")

    save_results(options, models, scores, draw)


def score_draws(channel: ScalarChannel, draws: np.ndarray) -> dict[str, float]:
    """For one row of draws a BPSK symbol: the worse KS distance, and the share of draws outside the true support."""
    from channel_gan.channels import bpsk
    from channel_gan.dsp.distances import ks_distance

    levels = [channel.cdf(drawn, symbol) for drawn, symbol in zip(draws, bpsk(), strict=True)]
    return {
        "ks": max(ks_distance(level, lambda uniform: uniform) for level in levels),
        "outside_support": sum(float(((level == 0) | (level == 1)).mean()) for level in levels) / len(levels),
    }
