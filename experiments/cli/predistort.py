"""`channel-gan predistort`."""

import math
from pathlib import Path
from typing import Any

import click

from experiments.cli.channel_inputs import Source, read_pair, refuse_overwriting, source_options
from experiments.cli.channel_results import METRICS, MODEL, REPORT, explaining_failure_to_write
from experiments.running.command import Command, naming_flags
from experiments.running.runs import prepare_folder, staged, write_json

PATH = click.Path(path_type=Path)
POSITIVE = click.FloatRange(0, min_open=True)
KERAS, ONNX, COEFFICIENTS = "predistorter.keras", "predistorter.onnx", ("coefficients.csv", "coefficients.mat")


@click.command(cls=Command)
@click.argument("model_path", metavar="MODEL", type=PATH)
@source_options("tx")
@click.option("--out", type=PATH, required=True, metavar="DIR", help="Folder for the results.")
@click.option("--gain", type=POSITIVE, help="Wanted ratio of output to TX amplitude. The default is the peak gain.")
@click.option("--parameters", type=click.IntRange(2), default=1000, show_default=True, help="Real values, at most.")
@click.option("--kind", type=click.Choice(["polynomial", "network"]), default="polynomial", show_default=True)
@click.option("--format", "suffix", default="npy", metavar="EXT", help="The waveform's: npy, cf32, sigmf, mat, csv...")
@click.option("--onnx", is_flag=True, help="Also write predistorter.onnx.")
@click.option("--rx", type=PATH, metavar="FILE", help="What TX gave with no predistorter, for the second model.")
@click.option("--rx-key", metavar="NAME", help="RX's variable, or its SigMF recording.")
@click.option("--rx-columns", metavar="LIST", help="RX's columns, by name or from 0.")
@click.option("--rx-dtype", metavar="TYPE", help="RX's samples, where they differ from TX's.")
@click.option("--bandwidth", type=POSITIVE, metavar="HZ", help="For EVM and ACLR. The default is what TX occupies.")
@click.option("--carriers", type=click.IntRange(1), default=1, help="Carriers that share the bandwidth.")
@click.option("--channel-spacing", "spacing", type=POSITIVE, metavar="HZ", help="From a carrier to the next channel.")
@click.option("--force", is_flag=True, help="Replace a finished run in DIR.")
def predistort(model_path: Path, tx: Source, out: Path, suffix: str, onnx: bool, force: bool, **options: Any) -> None:
    """Design a predistorter for signals like TX.

    Writes predistorter.keras, its coefficients, TX predistorted, metrics.json and report.html to DIR.
    """
    from channel_gan.capture import check_writable_format, write_signal

    if options["bandwidth"] is None and (options["carriers"] > 1 or options["spacing"]):
        raise click.UsageError("--carriers and --channel-spacing need --bandwidth.")
    if not suffix.lstrip(".").replace("-", "").isalnum():
        raise click.UsageError(f"--format takes an extension, such as cf32, but received {suffix!r}.")
    waveform, rx_path = f"predistorted.{suffix.lstrip('.')}", options["rx"]
    check_writable_format(waveform)
    results = [KERAS, ONNX, *COEFFICIENTS, waveform, METRICS, REPORT]
    refuse_overwriting([out / name for name in results], [model_path, tx.path, *filter(None, [rx_path])])
    if (out / MODEL).exists():
        raise ValueError(f"{out} holds a channel model, whose report this would replace. Choose another --out.")
    prepare_folder(out, results, force)
    signal = tx.read()
    rx = rx_path and Source(
        "rx", rx_path, options["rx_dtype"] or tx.dtype, options["rx_key"], options["rx_columns"], tx.sample_rate
    )
    capture = read_pair(tx, rx, correct=True).capture if rx else None

    import channel_gan
    from channel_gan.evaluation import ChannelPlan
    from channel_gan.predistortion import files, prediction, report, suitability

    model = channel_gan.load(model_path)
    suitability.check_layout(model)
    x, rate, plan = tx.in_layout(signal[:], model.x_layout), signal.sample_rate or model.sample_rate, None
    if options["bandwidth"]:
        plan = ChannelPlan(options["bandwidth"], options["carriers"], options["spacing"], sample_rate=rate or 1)
    with naming_flags({name: f"--{name}" for name in ("gain", "parameters", "kind")}):
        predistorter = channel_gan.predistort(model, x, options["gain"], options["parameters"], options["kind"])
        predicted = prediction.predict(predistorter, model, x, capture, plan)
        sources = {"Model": model_path, "Wanted (TX)": tx, **({"Received (RX)": rx} if rx else {})}
        with explaining_failure_to_write(out), staged(out) as scratch:
            predistorter.save(scratch / KERAS)
            for name in COEFFICIENTS:
                files.write_coefficients(predistorter, scratch / name)
            if onnx:
                files.export_onnx(predistorter, scratch / ONNX)
            write_signal(scratch / waveform, [predistorter.apply(x)], len(x), rate)
            write_json(scratch / METRICS, predicted.metrics())
            report.write_report(predicted, scratch / REPORT, sources=sources, sample_rate=rate)
        if not onnx:  # An earlier run's would pass for this one's.
            (out / ONNX).unlink(missing_ok=True)
        for name, (title, _) in report.CASES.items():
            each = predicted.scores[name]
            aclr = "" if math.isnan(each.aclr_db) else f"ACLR {each.aclr_db:.1f} dB, "
            click.echo(f"{title} (predicted): {aclr}EVM {each.evm_db:.1f} dB, NMSE {each.nmse_db:.1f} dB.")
    click.echo(f"Wrote {out / KERAS}, {out / waveform} and {out / REPORT}.")
