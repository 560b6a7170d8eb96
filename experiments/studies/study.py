"""What the channel experiments share: their options, the fits, and the run folder."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from experiments.running.channel_fit import METHOD, fit_with_progress
from experiments.running.runs import prepare_folder, staged, write_json

if TYPE_CHECKING:
    from channel_gan import ChannelModel
    from channel_gan.training.loop import Progress


@dataclass(frozen=True)
class Options:
    methods: tuple[str, ...]
    epochs: int | None
    early_stop: bool
    batch_size: int | None
    pairs: int
    seed: int
    out: Path


def study_options(name: str, pairs: int = 100_000) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the shared options, gathered in its first argument."""
    count = click.IntRange(min=1)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.option("--method", "methods", type=METHOD, multiple=True, default=["gan", "flow"], show_default=True)
        @click.option("--epochs", type=count, help="The most update rounds that a method may take.")
        @click.option(
            "--early-stop/--no-early-stop", default=True, help="Stop on a held-out distance, or run to the end."
        )
        @click.option("--batch-size", type=count, help="The default is 256, or up to 1,024 for the flow.")
        @click.option("--pairs", type=count, default=pairs, show_default=True, help="Pairs to learn from.")
        @click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
        @click.option("--out", type=click.Path(path_type=Path), default=f"runs/{name}", show_default=True)
        @functools.wraps(command)
        def with_options(**given: Any) -> None:
            given["methods"] = tuple(dict.fromkeys(given["methods"]))
            options = Options(**{field.name: given.pop(field.name) for field in fields(Options)})
            prepare_folder(options.out)
            command(options, **given)

        return with_options

    return decorate


def fit_methods(
    x: Any,
    y: Any,
    options: Options,
    default_epochs: int | None = None,
    watchers: Mapping[str, Callable[[Progress], None]] | None = None,
) -> dict[str, ChannelModel]:
    """One model for each method. Ctrl-C keeps the best weights so far, and skips the methods that are left."""
    models = {}
    for method in options.methods:
        model = models[method] = fit_with_progress(
            x,
            y,
            method=method,
            seed=options.seed,
            epochs=options.epochs or default_epochs,
            early_stop=options.early_stop,
            batch_size=options.batch_size,
            callbacks=[watchers[method]] if watchers else [],
        )
        record = model.record
        stopped = max(record.epochs, default=0)
        click.echo(f"{method}: stopped at epoch {stopped:,} ({record.stop_reason}); kept epoch {record.best_epoch:,}")
        if record.interrupted:
            break
    return models


def save_results(
    options: Options, models: Mapping[str, ChannelModel], scores: Mapping[str, dict], draw: Callable[[Path], None]
) -> None:
    """Write the models, metrics.json, the training curves and whatever `draw` puts in the folder that it is given."""
    from experiments.studies.training_figure import training_curves

    methods = {
        method: {**scores[method], "best_epoch": model.record.best_epoch, "stop_reason": model.record.stop_reason}
        for method, model in models.items()
    }
    with staged_models(options.out, models) as folder:
        settings = {name: value for name, value in asdict(options).items() if name != "out"}
        write_json(folder / "metrics.json", {"settings": settings, **methods})
        training_curves({method: model.record for method, model in models.items()}).savefig(folder / "training.png")
        draw(folder)


@contextmanager
def staged_models(out: Path, models: Mapping[str, ChannelModel]) -> Iterator[Path]:
    """Save the models together with whatever the block writes. An interrupted run never replaces a finished one."""
    interrupted = any(model.record.interrupted for model in models.values())
    if interrupted and (out / "metrics.json").exists():
        out = prepare_folder(out / "interrupted")
    with staged(out) as folder:
        for name, model in models.items():
            model.save(folder / f"{name}.keras")
        yield folder
    click.echo(f"Wrote {out}")
    if interrupted:
        raise SystemExit(130)
