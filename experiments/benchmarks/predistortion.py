"""Predistortion through the model: beside OpenDPD on its captures, and beside indirect learning on true amplifiers."""

from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from experiments.benchmarks.hardware import amplifier_rows
from experiments.benchmarks.measuring import print_row, shared_option, timed
from experiments.running.command import Command

if TYPE_CHECKING:
    import numpy as np

    from channel_gan import ChannelModel, Predistorter
    from channel_gan.evaluation import ChannelPlan

type Amplifier = Callable[[np.ndarray], np.ndarray]

# OpenDPD's sample rate in MHz, carriers in 200 MHz, and rows in a segment.
MEASURED = {"APA_200MHz": (983.04, 5, 19_662), "DPA_200MHz": (800.0, 10, 2_560)}
SIMULATED = ["travelling_wave_tube", "sagging_supply", "doherty"]
BAND, SNR_DB, CAPTURED_ROWS, TESTED_ROWS, SEGMENT = 0.2, 50.0, 60_000, 40_000, 4_000
PARAMETERS = 1000
# Indirect learning gets the best of these memories and ridges, as judged on the true amplifier.
INDIRECT_LAGS, INDIRECT_RIDGES = (range(2), range(3), range(5), range(-1, 4), range(-4, 9)), (1e-9, 1e-7, 1e-5)
COLUMNS = "ACLR, dB", "EVM, dB", "NMSE, dB"


def scores(y: np.ndarray, target: np.ndarray, plan: ChannelPlan, segment: int) -> list[float]:
    """By OpenDPD's definitions."""
    from channel_gan.evaluation.signal_quality import aclr_db, nmse_db, unequalised_evm_db

    return [-aclr_db(y, plan, segment).mean(), unequalised_evm_db(y, target, plan, segment), nmse_db(target, y)]


def show(title: str, figures: list[float], *more: object) -> None:
    print_row(f"  {title}", *(f"{figure:.1f}" for figure in figures), *more)


def show_measured(shared: Path, name: str, kinds: tuple[str, ...], seed: int) -> None:
    import numpy as np

    import channel_gan
    from channel_gan.evaluation import ChannelPlan
    from channel_gan.evaluation.signal_quality import nmse_db
    from channel_gan.predistortion.second_opinion import fit_polynomial

    rate, carriers, segment = MEASURED[name]
    plan = ChannelPlan(200, carriers, sample_rate=rate)
    (x, y), (test_x, test_y) = (amplifier_rows(shared, name, split) for split in ("train", "test"))
    model, fitting = timed(channel_gan.fit, x, y, seed=seed)
    judges = {"its own model": model.at_rest().mean, "an independent GMP": fit_polynomial(channel_gan.Capture(x, y))}
    segments = test_x[: len(test_x) // segment * segment].reshape(-1, segment)
    # OpenDPD's target, from the capture. The default, from the model, is within 0.03 dB of it.
    gain = float(np.abs(y).max() / np.abs(x).max())
    print_row(name, *COLUMNS, "judge's NMSE", "seconds")
    show("none, measured", scores(test_y[: segments.size], gain * segments.ravel(), plan, segment))
    for kind in kinds:
        predistorter, designing = timed(channel_gan.predistort, model, x, gain, PARAMETERS, kind)
        for title, judge in judges.items():
            received = np.concatenate([judge(predistorter.apply(each)) for each in segments])
            figures = [*scores(received, gain * segments.ravel(), plan, segment), nmse_db(test_y, judge(test_x))]
            show(f"{kind}, through {title}", figures, round(fitting + designing))


def learn_indirectly(x: np.ndarray, y: np.ndarray, like: Predistorter) -> Iterator[Predistorter]:
    """The classical method: fit the inverse from y to x, and put it in front. It has the same terms to choose from.

    A long memory lets the inverse filter the distortion out of y instead of cancelling it, so each length is tried.
    """
    from channel_gan import Predistorter
    from channel_gan.predistortion.objective import Objective
    from channel_gan.predistortion.polynomial import CANDIDATES, design_polynomial

    objective = Objective(lambda sent: sent, y[None] / (like.gain * like.peak), like.limit / like.peak)
    for lags, ridge in product(INDIRECT_LAGS, INDIRECT_RIDGES):
        used = [(term, lag) for term, lag in CANDIDATES if lag in lags and lag + term.offset in lags]
        core = design_polynomial(objective, x / like.peak, PARAMETERS, used, ridge, steps=0)
        yield Predistorter(core, like.gain, like.peak, like.limit)


def learn_on_the_amplifier(
    amplifier: Amplifier, model: ChannelModel, x: np.ndarray, like: Predistorter
) -> Predistorter:
    """The limit: the same design, with every error measured on the noiseless amplifier. The model gives only slopes."""
    import numpy as np
    import tensorflow as tf

    from channel_gan import Predistorter
    from channel_gan.predistortion.designing import design_blocks, design_through
    from channel_gan.predistortion.layers import as_signal, as_tensor
    from channel_gan.predistortion.objective import mean_response

    def link(sent: Any) -> Any:
        modelled = mean_response(model, like.peak * sent)
        true = tf.numpy_function(
            lambda each: np.array(as_tensor(amplifier(like.peak * as_signal(each)))), [sent], "float32"
        )
        return (modelled + tf.stop_gradient(tf.reshape(true, sent.shape) - modelled)) / (like.gain * like.peak)

    core, _ = design_through(
        link, design_blocks(x / like.peak), like.limit / like.peak, 1, PARAMETERS, like.kind, model
    )
    return Predistorter(core, like.gain, like.peak, like.limit)


def show_simulated(name: str, kinds: tuple[str, ...], seed: int) -> None:
    import numpy as np

    import channel_gan
    from channel_gan.channels import ComplexAwgn
    from channel_gan.channels.amplifiers import AMPLIFIERS, crest_reduced
    from channel_gan.evaluation import ChannelPlan
    from channel_gan.evaluation.signal_quality import nmse_db

    amplifier, rng, plan = AMPLIFIERS[name], np.random.default_rng(seed), ChannelPlan(BAND, spacing=1.1 * BAND)
    x, tuning, test = (crest_reduced(rows, BAND, rng) for rows in (CAPTURED_ROWS, TESTED_ROWS, TESTED_ROWS))
    # Indirect learning's fit wraps round, so the capture starts and ends in silence.
    x *= np.interp(np.arange(len(x)), [0, 200, len(x) - 500, len(x) - 300], [0, 1, 1, 0])

    def capture(sent: np.ndarray) -> np.ndarray:
        y = amplifier(sent)
        return y.std() * ComplexAwgn(SNR_DB)(y / y.std(), rng)

    def on_the_amplifier(each: Predistorter, signal: np.ndarray = test) -> list[float]:
        return scores(amplifier(each.apply(signal)), each.gain * signal, plan, SEGMENT)

    def show_design(title: str, model: ChannelModel, each: Predistorter) -> None:
        sent = each.apply(test)
        show(title, [*on_the_amplifier(each), nmse_db(amplifier(sent), model.mean(sent))])

    y = capture(x)
    model = channel_gan.fit(x, y, seed=seed)
    first = channel_gan.predistort(model, x)
    print_row(name, *COLUMNS, "model's NMSE")
    show("none", scores(amplifier(test), first.gain * test, plan, SEGMENT))
    indirect = learn_indirectly(x, y, first)
    show("indirect learning", on_the_amplifier(min(indirect, key=lambda each: sum(on_the_amplifier(each, tuning)[:2]))))
    for kind in kinds:
        show_design(
            f"{kind}, one capture", model, first if kind == first.kind else channel_gan.predistort(model, x, kind=kind)
        )
    sent = first.apply(x)
    both = channel_gan.Capture(np.append(x, sent), np.append(y, capture(sent)), breaks=[len(x)])
    model = channel_gan.fit(both, seed=seed)
    second = channel_gan.predistort(model, x, first.gain)
    show_design("polynomial, two captures", model, second)
    show("polynomial, learned on the amplifier", on_the_amplifier(learn_on_the_amplifier(amplifier, model, x, second)))


@click.command(cls=Command, help=__doc__)
@shared_option
@click.option(
    "--amplifier", "names", type=click.Choice([*MEASURED, *SIMULATED]), multiple=True, help="The default is all."
)
@click.option(
    "--kind", "kinds", type=click.Choice(["polynomial", "network"]), multiple=True, help="The default is both."
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
def main(shared: Path | None, names: tuple[str, ...], kinds: tuple[str, ...], seed: int) -> None:
    from channel_gan.predistortion.designing import KINDS, extrapolating

    names, kinds = names or (*MEASURED, *SIMULATED), kinds or tuple(KINDS)
    if shared is None and MEASURED.keys() & names:
        raise ValueError("The captures are not part of the project. Name their folder with --shared.")
    with extrapolating():
        for name in names:
            if shared and name in MEASURED:
                show_measured(shared, name, kinds, seed)
            else:
                show_simulated(name, kinds, seed)


if __name__ == "__main__":
    main()
