"""The channel on which the post's GAN fails: BPSK with y = a x, where a is uniform on (0, 1)."""

import click

from experiments.running.command import Command
from experiments.studies.bpsk_study import run_bpsk_study
from experiments.studies.study import Options, study_options


@click.command(cls=Command, help=__doc__)
@study_options("fading")
def main(options: Options) -> None:
    from channel_gan.channels import UniformFading

    run_bpsk_study(UniformFading(), "Fading: y = αx, α ~ Uniform(0, 1)", options, post_epochs=3000, post_snapshot=950)


if __name__ == "__main__":
    main()
