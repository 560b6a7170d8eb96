"""How often the verdict fails a true link, and how often it catches and names a planted fault.

The models are NumPy stand-ins whose faults are known exactly, so nothing is fitted.
"""

import re
from collections import Counter

import click

from experiments.benchmarks.measuring import print_row
from experiments.running.command import Command


@click.command(cls=Command, help=__doc__)
@click.option("--seeds", type=click.IntRange(min=1), default=5, show_default=True, help="For each link and fault.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="The first of them.")
@click.option("--rows", type=click.IntRange(min=5000), default=30_000, show_default=True, help="A fifth are test rows.")
@click.option("--only", default="", metavar="PATTERN", help='Run the cases whose "link: fault" matches.')
def main(seeds: int, seed: int, rows: int, only: str) -> None:
    import numpy as np

    import channel_gan
    from experiments.studies.planted_faults import FAULTS, LINKS, stand_in

    totals: dict[str, Counter[str]] = {fault: Counter() for fault in ["none", *FAULTS]}
    columns = "pass", "inconclusive", "fail", "named"
    print_row("", *columns)
    for name, link in LINKS.items():
        for fault, total in totals.items():
            if not re.search(only, f"{name}: {fault}") or (fault == "Doppler off by two" and not link.time_varying):
                continue
            counts: Counter[str] = Counter()
            for index in range(seed, seed + seeds):
                rng = np.random.default_rng([index, *f"{name}{fault}".encode()])
                truth, words = FAULTS[fault](link, rng) if fault in FAULTS else (link, None)
                x = link.waveform(rows, rng)
                train, test = channel_gan.hold_out(x, truth(x, rng))
                model = stand_in(link, link.mean, x, time_varying=link.time_varying, memory=8, at_rest=link.at_rest)
                # A static link's training rows serve only the baseline, which takes longer to fit on them.
                result = channel_gan.evaluate(model, test, train=train if link.time_varying else None, seed=index)
                is_named = bool(words and result.status == "fail" and re.search(words, result.findings[0]))
                counts.update([result.status, *["named"] * is_named])
                if not (is_named if words else result.passed):
                    click.echo(f"  seed {index}: {result.headline} {' '.join(result.findings)}", err=True)
            print_row(f"{name}: {fault}", *(counts[column] for column in columns))
            total.update(counts)
    for fault, total in totals.items():
        print_row(f"All links: {fault}", *(total[column] for column in columns))


if __name__ == "__main__":
    main()
