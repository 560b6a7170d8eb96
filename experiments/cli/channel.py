"""The `channel-gan` command."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from experiments.cli.channel_inputs import Source, read_pair, refuse_overwriting, source_options
from experiments.cli.channel_results import MODEL, REPORT, RESULTS, Run, explaining_failure_to_write
from experiments.cli.predistort import predistort
from experiments.running import channel_fit
from experiments.running.command import Group
from experiments.running.progress import progress_bar
from experiments.running.runs import prepare_folder, write_whole

if TYPE_CHECKING:
    from collections.abc import Iterator

    import numpy as np

    from channel_gan import Capture
    from channel_gan.evaluation import ChannelPlan

PATH = click.Path(path_type=Path)
INTERRUPTED_STATUS = 130

model_argument = click.argument("model_path", metavar="MODEL", type=PATH)
folder_option = click.option("--out", type=PATH, required=True, metavar="DIR", help="Folder for the results.")
force_option = click.option("--force", is_flag=True, help="Replace a finished run in DIR.")
align_option = click.option("--no-align", is_flag=True, help="Take the pair as it is, row for row.")
seed_option = click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True)


def plan_options(command: Callable[..., None]) -> Callable[..., None]:
    """The channel plan for EVM and ACLR: `bandwidth`, `carriers` and `spacing`."""
    hertz = click.FloatRange(0, min_open=True)
    for option in (
        click.option(
            "--channel-spacing", "spacing", type=hertz, metavar="HZ", help="From a carrier to the next channel."
        ),
        click.option("--carriers", type=click.IntRange(1), default=1, help="Carriers that share the bandwidth."),
        click.option(
            "--bandwidth", type=hertz, metavar="HZ", help="For EVM and ACLR. The default is what TX occupies."
        ),
    ):
        command = option(command)
    return command


def _take_plan(options: dict[str, Any], capture: Capture) -> ChannelPlan | None:
    import numpy as np

    from channel_gan.evaluation import ChannelPlan

    bandwidth, carriers, spacing = (options.pop(name) for name in ("bandwidth", "carriers", "spacing"))
    if bandwidth is None and (carriers > 1 or spacing):
        raise click.UsageError("--carriers and --channel-spacing need --bandwidth.")
    if bandwidth and not (np.iscomplexobj(capture.x) and np.iscomplexobj(capture.y)):
        raise ValueError("--bandwidth needs complex TX and RX, but one of them is real.")
    return ChannelPlan(bandwidth, carriers, spacing, sample_rate=capture.sample_rate or 1) if bandwidth else None


def _parse_memory(_context: click.Context, _parameter: click.Parameter, text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise click.BadParameter(f"{text!r} is neither auto nor a number of rows, such as 8.")
    return text if text == "auto" else int(text)


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
def main() -> None:
    """Learn a stochastic model of a radio channel from what was sent (TX) and what was received (RX)."""


@main.command()
@source_options("tx", "rx")
@folder_option
@click.option("--method", type=channel_fit.METHOD, default="flow", show_default=True)
@click.option("--memory", default="auto", callback=_parse_memory, metavar="auto|N", help="Rows seen on each side.")
@click.option("--epochs", type=click.IntRange(1), help="The most update rounds to take.")
@click.option("--early-stop/--no-early-stop", default=True, help="Stop when held-out rows no longer improve.")
@click.option("--batch-size", type=click.IntRange(1), help="Rows in each update.")
@click.option("--forbid", multiple=True, metavar="PART", help="A part that the model must not have, such as spurs.")
@click.option("--force-part", "forced", multiple=True, metavar="PART", help="A part that it must have.")
@click.option(
    "--test-fraction",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.2,
    show_default=True,
    help="Share of the rows kept for the report.",
)
@plan_options
@seed_option
@align_option
@force_option
def fit(tx: Source, rx: Source, out: Path, test_fraction: float, no_align: bool, force: bool, **options: Any) -> None:
    """Learn the channel from TX to RX.

    Writes channel.keras, metrics.json and report.html to DIR. Ctrl-C saves the best model so far.
    """
    refuse_overwriting([out / name for name in RESULTS], [tx.path, rx.path])
    prepare_folder(out, RESULTS, force)
    recording = read_pair(tx, rx, correct=not no_align)

    from channel_gan.evaluation import evaluate, hold_out

    plan = _take_plan(options, recording.capture)
    with recording.named_in_errors():
        train, test = hold_out(recording.capture, fraction=test_fraction)
        model = channel_fit.fit_with_progress(train, force=options.pop("forced"), **options)
    run = Run(out, recording, {"training_rows": len(train), "seed": options["seed"]})
    try:
        if model.record.interrupted:
            raise KeyboardInterrupt
        run.write(evaluate(model, test, train=train, channel_plan=plan, seed=options["seed"]), model)
    except KeyboardInterrupt:
        click.echo(f"Interrupted. The best model so far is in {run.rescue(model)}.", err=True)
        raise SystemExit(INTERRUPTED_STATUS) from None
    except Exception as error:  # Whatever went wrong, the training must not be lost.
        cause = str(error).rstrip(".")
        raise ValueError(f"The report failed: {cause}. The model is in {run.rescue(model)}.") from error
    run.echo(f"Wrote {out / MODEL} and {out / REPORT}.")


@main.command()
@model_argument
@source_options("tx", "rx")
@folder_option
@click.option("--match-link", is_flag=True, help="First bring RX to the model's gain, carrier phase and timing.")
@plan_options
@seed_option
@align_option
@force_option
def evaluate(
    model_path: Path,
    tx: Source,
    rx: Source,
    out: Path,
    match_link: bool,
    seed: int,
    no_align: bool,
    force: bool,
    **options: Any,
) -> None:
    """Test a saved model on a new capture.

    Writes metrics.json and report.html to DIR.
    """
    refuse_overwriting([out / name for name in RESULTS if name != MODEL], [model_path, tx.path, rx.path])
    prepare_folder(out, [name for name in RESULTS if name != MODEL], force)
    recording = read_pair(tx, rx, correct=not no_align)

    import channel_gan
    from channel_gan import evaluation

    model, capture = channel_gan.load(model_path), recording.capture
    x, y = tx.in_layout(capture.x, model.x_layout), rx.in_layout(capture.y, model.y_layout)
    capture = replace(capture, x=x, y=y)
    plan = _take_plan(options, capture)
    with recording.named_in_errors():
        result = evaluation.evaluate(model, capture, match_link=match_link, channel_plan=plan, seed=seed)
    run = Run(out, recording, {"model": str(model_path), "seed": seed})
    run.write(result)
    run.echo(f"Wrote {out / REPORT}.")


@main.command()
@model_argument
@source_options("tx")
@click.option("--out", type=PATH, required=True, metavar="FILE", help=".npy, .cf32, .sigmf-meta, .sigmf, .mat or .csv.")
@click.option("--mean", is_flag=True, help="Write the expected output, with no noise.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), help="Repeat a draw. Without it, each run differs.")
def sample(model_path: Path, tx: Source, out: Path, mean: bool, seed: int | None) -> None:
    """Send TX, of any length, through a saved model."""
    from channel_gan.capture import check_writable_format, write_signal

    check_writable_format(out)
    _prepare_output(out, [model_path, tx.path])
    signal = tx.read()

    import channel_gan

    model = channel_gan.load(model_path)
    check_writable_format(out, columns=model.y_layout.width // (2 if model.y_layout.is_complex else 1))
    signal = tx.signal_in_layout(signal, model.x_layout)
    with progress_bar("Sampling", "row") as show, explaining_failure_to_write(out):

        def chunks() -> Iterator[np.ndarray]:
            done = 0
            for chunk in model.sample_chunks(signal, seed=seed, mean=mean):
                show(done := done + len(chunk), len(signal), "")
                yield chunk

        write_whole(out, lambda path: write_signal(path, chunks(), len(signal), signal.sample_rate))
    click.echo(f"Wrote {len(signal):,} rows to {out}.")


@main.command()
@model_argument
@click.option("--format", "file_format", type=click.Choice(["onnx", "savedmodel"]), required=True)
@click.option("--out", type=PATH, required=True, metavar="PATH", help="The ONNX file, or the SavedModel folder.")
def export(model_path: Path, file_format: str, out: Path) -> None:
    """Write a saved model as ONNX or a SavedModel.

    The export is run and compared with the Keras model before it is kept.
    """
    _prepare_output(out, [model_path], marker="saved_model.pb" if file_format == "savedmodel" else None)

    import channel_gan
    from channel_gan.export import export_onnx, export_saved_model

    model, errors = channel_gan.load(model_path), []
    write = export_onnx if file_format == "onnx" else export_saved_model
    with explaining_failure_to_write(out):
        write_whole(out, lambda path: errors.append(write(model, path)))
    click.echo(f"Wrote {out}. It matches the Keras model to {errors[0]:.1e} of the output's scale.")


def _prepare_output(out: Path, inputs: list[Path], marker: str | None = None) -> None:
    """Refuse an output that would destroy something else. `marker` is the file that shows a folder is an old output."""
    refuse_overwriting([out], inputs)
    if out.is_dir() and (marker is None or (any(out.iterdir()) and not (out / marker).is_file())):
        raise ValueError(f"{out} is a folder that this command did not write. Give --out a new name.")
    if marker and out.is_file():
        raise ValueError(f"{out} is a file, and a SavedModel is a folder. Give --out a new name.")
    prepare_folder(out.parent)


main.add_command(predistort)
