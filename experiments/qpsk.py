"""QPSK with AWGN, from the paper that the post reviews."""

import click

from experiments.running.command import Command
from experiments.studies.constellation_study import run_constellation_study
from experiments.studies.study import Options, study_options


@click.command(cls=Command, help=__doc__)
@study_options("qpsk")
def main(options: Options) -> None:
    from channel_gan.channels import ComplexAwgn, square_qam

    run_constellation_study(ComplexAwgn(), square_qam(4), "QPSK with AWGN", options)


if __name__ == "__main__":
    main()
