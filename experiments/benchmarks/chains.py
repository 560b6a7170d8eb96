"""Links that chain amplifiers, filters, radios, fading and bursts: the flow beside a memory polynomial."""

from collections.abc import Callable

import click

from experiments.benchmarks.measuring import print_row, timed
from experiments.running.command import Command


@click.command(cls=Command, help=__doc__)
@click.option("--pairs", type=click.IntRange(min=2000), default=100_000, show_default=True, help="To fit, and to test.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
def main(pairs: int, seed: int) -> None:
    import warnings

    import numpy as np

    import channel_gan
    from channel_gan import channels
    from channel_gan.dataset.capture import Capture

    multipath, ripple = (0.8, 0, 0.4j, *[0] * 20, -0.3), (0.2j, 0.9, -0.3, 0.1 + 0.2j, 0.1)
    looped = "The same, fitted on a loop of 500 rows"
    links: dict[str, Callable[..., np.ndarray]] = {
        "Amplifier, then multipath": channels.FilteredAmplifier(after=multipath),
        "Filter, amplifier, multipath": channels.FilteredAmplifier(ripple, multipath),
        looped: channels.FilteredAmplifier(ripple, multipath),
        "Pulse shaping, amplifier, receive filter": channels.FilteredAmplifier(oversampling=4),
        "Amplifier, then Doppler fading": channels.FadingAmplifier(),
        "Gilbert-Elliott bursts": channels.GilbertElliott(),
        "Two software radios": channels.SoftwareRadios(),
        "Capture fading in time": channels.QuasiStaticFading(),
        "Log-normal fading": channels.LogNormalFading(),
    }
    # A few Gaussian test inputs are sure to pass the extremes of the training set.
    warnings.filterwarnings("ignore", "x leaves the range")
    print_row("", "NMSE, dB", "polynomial", "noise", "judge", "polynomial", "verdict", "fit, s")
    for title, link in links.items():
        rng = np.random.default_rng(seed)
        x, test_x = rng.normal(size=(2, pairs, 2)) @ [1, 1j] / np.sqrt(2)
        x = np.resize(x[:500], pairs) if title == looped else x
        y, test_y = link(x, rng), link(test_x, rng)
        model, seconds = timed(channel_gan.fit, x, y, seed=seed)
        result = channel_gan.evaluate(model, test_x, test_y, train=Capture(x, y))
        # Two draws differ by twice what no model can predict.
        floor = 10 * np.log10(np.var(test_y - link(test_x, rng)) / (2 * np.var(test_y)))
        scores = result.test, result.baseline
        print_row(
            title,
            *(score.nmse_db for score in scores),
            floor,
            *(score.discriminator.value for score in scores),
            result.status,
            seconds,
        )


if __name__ == "__main__":
    main()
