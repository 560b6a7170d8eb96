"""What every command shares: bad input ends in one message, and a warning is one line."""

import re
import warnings
from typing import Any

import click

from experiments.running.devices import start_tensorflow

# The libraries' messages name their Python arguments, in backticks. These are the options that stand for them.
FLAGS = {
    "correct=False": "--no-align",
    "match_link=True": "--match-link",
    "sample_rate": "--sample-rate",
    "dtype": "--dtype (or --tx-dtype, --rx-dtype)",
    "columns": "--tx-columns or --rx-columns",
    "key": "--tx-key or --rx-key",
}


def with_flags(message: str) -> str:
    return re.sub(r"`([\w=]+)`", lambda found: FLAGS.get(found[1], found[0]), message)


class Command(click.Command):
    """Use as `@click.command(cls=Command)`. The libraries raise ValueError for bad input."""

    def invoke(self, ctx: click.Context) -> Any:
        start_tensorflow()
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(
                f"Warning: {with_flags(str(message))}", err=True
            )
            try:
                return super().invoke(ctx)
            except (ValueError, OSError) as error:
                raise click.ClickException(with_flags(str(error))) from error


class Group(click.Group):
    """Use as `@click.group(cls=Group)`."""

    command_class = Command
