"""Loading a saved model, with a plain error for a file that is not one."""

import json
import zipfile
import zlib
from pathlib import Path

import keras

from growth_ae.model import GrowthAutoencoder, check_format

DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError, TypeError, ValueError)


def load(path: str | Path) -> GrowthAutoencoder:
    """Loads in Keras's safe mode, so no code in the file runs."""
    path = Path(path)
    if not path.is_file():
        raise ValueError(f"{path} is not a file. Give the growth.keras that training wrote.")
    try:
        with zipfile.ZipFile(path) as archive:
            saved = json.loads(archive.read("config.json"))
            kind = saved["registered_name"]
    except DAMAGE as error:
        raise ValueError(
            f"{path} is damaged or not a Keras model. Give the growth.keras that training wrote."
        ) from error
    if kind != keras.saving.get_registered_name(GrowthAutoencoder):
        raise ValueError(f"{path} holds another kind of model ({kind}). Give the growth.keras that training wrote.")
    check_format(saved["config"], path)
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except DAMAGE as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise ValueError(f"{path} is damaged or was altered ({cause}). Restore it from a copy.") from error
