"""The post's second channel: BPSK with y = x + the sum of k squared standard normals."""

import click

from experiments.running.command import Command
from experiments.studies.bpsk_study import run_bpsk_study
from experiments.studies.study import Options, study_options


@click.command(cls=Command, help=__doc__)
@study_options("chi_squared")
@click.option("--k", type=click.IntRange(min=1), default=2, show_default=True, help="Degrees of freedom.")
def main(options: Options, k: int) -> None:
    from channel_gan.channels import ChiSquared

    run_bpsk_study(ChiSquared(k), f"Chi-squared: y = x + χ²({k})", options, post_epochs=3000, post_snapshot=2450)


if __name__ == "__main__":
    main()
