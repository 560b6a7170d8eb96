"""One message for a file that its format's library cannot read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def reading_as(path: Path, format_name: str) -> Iterator[None]:
    """Wrap a library's call. On damaged files they raise almost anything, from IndexError to zlib.error."""
    try:
        yield
    except PermissionError, MemoryError:
        raise
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        raise ValueError(
            f"{path} cannot be read as {format_name}: {cause}. It may be truncated or of another type: "
            "copy or export it again."
        ) from error
