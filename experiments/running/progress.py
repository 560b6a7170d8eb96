"""Progress bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from experiments.running.devices import is_chief


@contextmanager
def progress_bar(title: str, unit: str) -> Iterator[Callable[[int, int | None, str], None]]:
    """Yield `show(done, total, note)`. The bar is drawn on a terminal only, and only by the chief."""
    with tqdm(desc=title, unit=unit, disable=None if is_chief() else True, leave=False) as bar:

        def show(done: int, total: int | None, note: str) -> None:
            bar.total = total
            bar.set_postfix_str(note, refresh=False)
            bar.update(done - bar.n)

        yield show
