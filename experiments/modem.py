"""Train a modem through a learned channel, and count its errors beside square QAM's."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from experiments.running.command import Command
from experiments.running.runs import prepare_folder, staged, write_json

if TYPE_CHECKING:
    import numpy as np

    from channel_gan.modem import ErrorRate, Modem
    from channel_gan.modem.training import Differentiable

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(1)
QAM = "Square QAM"


@click.command(cls=Command, help=__doc__)
@click.option("--channel", type=click.Choice(["qam16", "awgn", "rayleigh", "sspa"]), help="Built in.  [default: qam16]")
@click.option("--model", "model_path", type=PATH, help="Your own channel.keras, in place of a built-in channel.")
@click.option("--messages", type=COUNT, help="A power of two.  [default: 16, and 64 for sspa]")
@click.option("--uses", type=COUNT, default=1, show_default=True, help="Rows of x in a codeword.")
@click.option("--power", type=click.FloatRange(0, min_open=True), help="Mean |x|² of a row, over all its columns.")
@click.option("--hold", type=(int, float), multiple=True, metavar="COLUMN VALUE", help="Fix a column, such as SNR.")
@click.option("--pairs", type=click.IntRange(1000), default=300_000, show_default=True, help="To learn the channel.")
@click.option("--channel-epochs", type=COUNT, help="The most update rounds for each channel model.")
@click.option("--steps", type=COUNT, default=3000, show_default=True, help="Of training, for each modem.")
@click.option("--errors", type=COUNT, default=5000, show_default=True, help="To count for each modem.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--out", type=PATH, default="runs/modem", show_default=True)
def main(channel: str | None, model_path: Path | None, out: Path, **options: Any) -> None:
    if channel and model_path:
        raise click.UsageError("Give --channel or --model, not both.")
    if model_path and model_path.resolve() == (out / "modem.keras").resolve():
        raise ValueError(f"Writing {out / 'modem.keras'} would overwrite the model. Choose another --out.")
    prepare_folder(out)
    import channel_gan
    from channel_gan.modem import Code, ExactChannel, symbol_error_rate
    from experiments.studies.modem_links import LINKS, train_with_progress

    link, seed, hold = LINKS[channel or "qam16"], options["seed"], dict(options["hold"])
    learning = options["pairs"], seed, options["channel_epochs"]
    model = channel_gan.load(model_path) if model_path else link.learn("flow", *learning)
    power = options["power"] or (0 if model_path else link.power)
    code = Code(model.input_range, options["messages"] or link.messages, options["uses"], power, hold)
    qam = code.square_qam()

    def send(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return model.sample(x, seed=int(rng.integers(1 << 31))) if model_path else link.channel(x, rng)

    through: dict[str, Differentiable] = {"Through the model": model, QAM: model}
    where = "Predicted by the model, not measured"
    if not model_path:
        # Square QAM's detector is trained on the true channel, which is the most that it could have.
        truth, gan = ExactChannel(link.channel, link.width), link.learn("gan", *learning)
        through = {"Through the flow": model, "Through the true channel": truth, "Through the GAN": gan, QAM: truth}
        where = "Measured on the true channel"
    modems, rates = {}, {}
    for name, medium in through.items():
        codebook = qam if name == QAM else None
        modems[name] = train_with_progress(name, medium, code, options["steps"], codebook=codebook, seed=seed)
        rates[name] = symbol_error_rate(modems[name], send, seed=seed, min_errors=options["errors"])

    results = {
        name: {
            **asdict(rate),
            "power": float(code.mean_power(modems[name].codebook)),
            "codebook": modems[name].codebook,
        }
        for name, rate in rates.items()
    }
    with staged(out) as scratch:
        write_json(scratch / "metrics.json", {"predicted": bool(model_path), "code": asdict(code), "modems": results})
        draw(modems, rates, where, scratch / "modem.png")
        next(iter(modems.values())).save(scratch / "modem.keras")
    click.echo(f"{where}. Symbol error rate, with its 95% interval:")
    for name, rate in rates.items():
        click.echo(f"  {name:26}{rate.rate:.3e}  ({rate.low:.3e} to {rate.high:.3e}; {rate.errors:,} errors)")


def draw(modems: dict[str, Modem], rates: dict[str, ErrorRate], where: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 5), layout="constrained")
    upper, lower = figure.subfigures(2, 1, squeeze=False, height_ratios=(3, 2))[:, 0]
    bars = lower.subplots()
    panels = upper.subplots(1, len(modems), sharex=True, sharey=True)
    for index, (axes, (name, modem)) in enumerate(zip(panels, modems.items(), strict=True)):
        points = modem.codebook[..., modem.code.free == 1].reshape(modem.code.messages, -1)
        axes.scatter(points[:, 0], points[:, 1] if points.shape[1] > 1 else 0 * points[:, 0], s=18, color=f"C{index}")
        axes.set(title=name, aspect="equal")
        axes.grid(alpha=0.3)
        rate = rates[name]
        bars.errorbar(rate.rate, name, xerr=[[rate.rate - rate.low], [rate.high - rate.rate]], fmt="o", ms=4, capsize=6)
        bars.annotate(
            f"{rate.rate:.2e}", (rate.rate or rate.high, index), (0, 8), textcoords="offset points", ha="center"
        )
    if points.shape[1] > 2:
        upper.supxlabel(f"The first two of {points.shape[1]} real dimensions", fontsize="medium")
    bars.set(xscale="log", ylim=(len(rates) - 0.5, -0.9), xlabel=f"Symbol error rate and its 95% interval. {where}.")
    bars.grid(alpha=0.3, which="both", axis="x")
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    main()
