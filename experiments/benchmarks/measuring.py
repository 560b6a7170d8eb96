"""Timing, and tables that print as they fill."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

shared_option = click.option(
    "--shared",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="CHANNEL_GAN_SHARED",
    show_envvar=True,
    help="The folder that holds captures/opendpd and captures/mmwave.",
)


def timed[Result](work: Callable[..., Result], *args: Any, **kwargs: Any) -> tuple[Result, float]:
    start = time.perf_counter()
    result = work(*args, **kwargs)
    return result, time.perf_counter() - start


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The quickest of several calls, after one that warms up."""
    work()
    return min(timed(work)[1] for _ in range(repeats))


def print_row(title: str, *cells: object) -> None:
    """Floats get three significant digits."""
    click.echo(
        f"{title:<44}" + "".join(f"{cell:>13.3g}" if isinstance(cell, float) else f"{cell!s:>13}" for cell in cells)
    )
