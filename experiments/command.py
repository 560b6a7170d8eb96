"""What every command shares: bad input ends in one message, and a warning is one line."""

import warnings
from typing import Any

import click

from experiments.devices import start_tensorflow


class Command(click.Command):
    """Use as `@click.command(cls=Command)`. The libraries raise ValueError for bad input."""

    def invoke(self, ctx: click.Context) -> Any:
        start_tensorflow()
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
            try:
                return super().invoke(ctx)
            except (ValueError, OSError) as error:
                raise click.ClickException(str(error)) from error


class Group(click.Group):
    """Use as `@click.group(cls=Group)`."""

    command_class = Command
