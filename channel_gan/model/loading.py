"""Opening a saved model that may be damaged, or something else."""

import json
import zipfile
from pathlib import Path

import keras

from channel_gan.model.channel_model import ChannelModel


def load(path: str | Path) -> ChannelModel:
    """`keras.models.load_model` in safe mode, with one clear error for anything that is not a whole channel model.

    `path` is the model's file, or a folder that holds it as channel.keras.
    """
    path = Path(path, "channel.keras") if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise ValueError(f"{path} does not exist. Give the .keras file that fit wrote, or its folder.")
    try:
        with zipfile.ZipFile(path) as archive:
            kind = json.loads(archive.read("config.json")).get("registered_name")
        if kind != keras.saving.get_registered_name(ChannelModel):
            raise ValueError(f"it holds another kind of Keras model ({kind})")
        return keras.models.load_model(path, compile=False, safe_mode=True)
    except Exception as error:  # A damaged archive surfaces as almost any type, from zipfile, json, h5py or Keras.
        cause = str(error).strip().splitlines()[-1].rstrip(".")[:300] if str(error) else type(error).__name__
        raise ValueError(f"{path} cannot be opened as a channel model: {cause}. Give a file that fit wrote.") from error
