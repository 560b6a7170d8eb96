"""One message for a file that its format's library cannot read."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# These say where a library stumbled, and nothing about the file.
_STUMBLES = (ArithmeticError, AssertionError, AttributeError, LookupError, NameError, TypeError, struct.error)


@contextmanager
def reading_as(path: str | Path, format_name: str) -> Iterator[None]:
    """Wrap a library's call. On damaged files they raise almost anything, from IndexError to zlib.error."""
    try:
        yield
    except PermissionError, MemoryError:
        raise
    except Exception as error:
        told = "" if isinstance(error, _STUMBLES) else str(error).strip()
        cause = told.splitlines()[0].rstrip(".:") if told else "its structure is not as that format requires"
        raise ValueError(
            f"{path} cannot be read as {format_name}: {cause}. It may be truncated or of another type: "
            "copy or export it again."
        ) from error
