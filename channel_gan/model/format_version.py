"""The version of the saved files, which channel models and modems share."""

from typing import Any

FORMAT_VERSION = 3


def without_version(config: dict[str, Any]) -> dict[str, Any]:
    """A saved config as constructor arguments, if this release can read it. One that names no version is at 1."""
    config = dict(config)
    if (version := config.pop("format_version", 1)) > FORMAT_VERSION:
        raise ValueError(
            f"The model has format version {version}, which is newer than this release's {FORMAT_VERSION}. "
            "Upgrade channel-gan."
        )
    return config
