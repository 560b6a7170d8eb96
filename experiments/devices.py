"""The choice of `tf.distribute` strategy."""

from __future__ import annotations

import functools
import json
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tensorflow as tf


@functools.cache
def choose_strategy() -> tf.distribute.Strategy:
    """The cluster in TF_CONFIG, else every GPU present, else the default device. Call it before any other op."""
    import tensorflow as tf

    if _cluster_config().get("cluster"):
        return tf.distribute.MultiWorkerMirroredStrategy()
    if len(tf.config.list_physical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy()
    return tf.distribute.get_strategy()


def is_chief() -> bool:
    """Whether this process is the one that writes files."""
    config = _cluster_config()
    if not config.get("cluster"):
        return True
    role = "chief" if "chief" in config["cluster"] else "worker"
    return (config["task"]["type"], config["task"]["index"]) == (role, 0)


def _cluster_config() -> dict:
    return json.loads(os.environ.get("TF_CONFIG") or "{}")
