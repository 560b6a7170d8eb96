"""What every command shares: bad input ends in one message, and a warning is one line."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def naming_flags(flags: dict[str, str]) -> Iterator[None]:
    """Within this, errors and warnings name these flags in place of the arguments. The innermost use comes first."""

    def with_flags(message: object) -> str:
        return re.sub(r"`([\w=]+)`", lambda found: flags.get(found[1], found[0]), str(message))

    show = warnings.showwarning
    warnings.showwarning = lambda message, *place, **options: show(with_flags(message), *place, **options)
    try:
        yield
    except ValueError as error:
        raise ValueError(with_flags(error)) from error
    finally:
        warnings.showwarning = show


class Command(click.Command):
    """Use as `@click.command(cls=Command)`. The libraries raise ValueError for bad input."""

    def invoke(self, ctx: click.Context) -> Any:
        start_tensorflow()
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
            try:
                with naming_flags(FLAGS):
                    return super().invoke(ctx)
            except (ValueError, OSError) as error:
                raise click.ClickException(str(error)) from error


class Group(click.Group):
    """Use as `@click.group(cls=Group)`."""

    command_class = Command
