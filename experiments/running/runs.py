"""Run folders, and writing that never leaves half a file."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from experiments.running.devices import is_chief


def prepare_folder(folder: Path, results: Iterable[str] = (), force: bool = False) -> Path:
    """Make `folder`, and refuse it before any work if it is unwritable or, without `force`, holds one of `results`."""
    if not is_chief():
        return folder
    finished = [name for name in results if (folder / name).exists()]
    if finished and not force:
        raise ValueError(f"{folder} already holds {finished[0]}. Choose another --out, or pass --force to replace it.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ValueError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from error
    return folder


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` only once all of them are written whole.

    In a cluster every worker runs the block, because saving may need all of them, but only the chief's files stay.
    """
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder if is_chief() else None) as scratch:
        yield Path(scratch)
        if not is_chief():
            return
        written = sorted(Path(scratch).iterdir())
        for path in filter(Path.is_file, Path(scratch).rglob("*")):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        for path in written:
            target = folder / path.name
            if path.is_dir() and target.is_dir():
                shutil.move(target, Path(scratch) / f"replaced-{path.name}")
            path.replace(target)


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Call `write` on a scratch path with the same name, then move the result to `path`."""
    with staged(path.parent) as scratch:
        write(scratch / path.name)


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON. NumPy values become plain numbers and lists, and NaN or infinity becomes null."""
    plain = json.loads(json.dumps(content, default=lambda value: value.tolist()), parse_constant=lambda _: None)
    write_whole(path, lambda scratch: scratch.write_text(json.dumps(plain, indent=2) + "\n", encoding="utf-8"))
