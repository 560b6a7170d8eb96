"""Loss, discriminator accuracy and held-out distance along training."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from channel_gan.training.record import Record


def training_curves(records: Mapping[str, Record]) -> Figure:
    """One row for each method."""
    figure = Figure(figsize=(12, 2.9 * len(records)), layout="constrained")
    for row, (method, record) in zip(
        figure.subfigures(len(records), squeeze=False)[:, 0], records.items(), strict=True
    ):
        names = list(record.statistics[0]) if record.statistics else []
        losses, *accuracy, distance = row.subplots(1, 2 + ("discriminator_accuracy" in names))
        row.suptitle(f"{method}: {record.stop_reason}")
        for stage in dict.fromkeys(record.stages):
            checks = [index for index, name in enumerate(record.stages) if name == stage]
            epochs = [record.epochs[index] for index in checks]
            distance.plot(epochs, [record.distances[index] for index in checks], label=stage)
            for name in names:
                axes = accuracy[0] if name == "discriminator_accuracy" else losses
                label = stage if method == "flow" else name.split("_")[0]
                axes.plot(epochs, [record.statistics[index][name] for index in checks], label=label)
        distance.axvline(record.best_epoch, color="black", linestyle=":", label="kept")
        distance.set(xlabel="epoch", ylabel="held-out loss (nats)" if method == "flow" else "held-out distance")
        losses.set(xlabel="epoch", ylabel="training loss")
        for axes in accuracy:
            axes.axhline(0.5, color="grey", linewidth=0.8)
            axes.set(xlabel="epoch", ylabel="discriminator accuracy")
        distance.legend()
        if names:
            losses.legend()
    return figure
