"""16-QAM through an amplifier, with a phase offset, phase noise and AWGN, from the paper that the post reviews."""

import click

from experiments.running.command import Command
from experiments.studies.constellation_study import run_constellation_study
from experiments.studies.study import Options, study_options


@click.command(cls=Command, help=__doc__)
@study_options("qam16", pairs=1_000_000)
def main(options: Options) -> None:
    from channel_gan.channels import NonlinearLink, square_qam

    run_constellation_study(NonlinearLink(), square_qam(16), "16-QAM with AM/AM, AM/PM and phase noise", options)


if __name__ == "__main__":
    main()
