"""The post's first channel: BPSK with y = x + N(0, 1)."""

import click

from experiments.running.command import Command
from experiments.studies.bpsk_study import run_bpsk_study
from experiments.studies.study import Options, study_options


@click.command(cls=Command, help=__doc__)
@study_options("awgn")
def main(options: Options) -> None:
    from channel_gan.channels import Awgn

    run_bpsk_study(Awgn(), "AWGN: y = x + N(0, 1)", options, post_epochs=1000, post_snapshot=300)


if __name__ == "__main__":
    main()
