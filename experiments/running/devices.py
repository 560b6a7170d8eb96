"""Starting TensorFlow, and the choice of `tf.distribute` strategy."""

import functools
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tensorflow as tf


@functools.cache
def start_tensorflow() -> None:
    """Import it without its notices. Call it before anything else imports TensorFlow."""
    with _stderr_only_on_failure():
        import tensorflow as tf

        tf.config.list_physical_devices()  # The search for GPUs has notices of its own.
    # TensorFloat-32 keeps 10 bits, too few for an amplifier's error or an export's check.
    tf.config.experimental.enable_tensor_float_32_execution(False)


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


@contextmanager
def _stderr_only_on_failure() -> Iterator[None]:
    """TensorFlow's C++ code writes its notices to the descriptor itself, whatever the log level."""
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as terminal:
        sys.stderr.flush()
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception:
            held.seek(0)
            terminal.write(held.read())
            raise
        finally:
            os.dup2(terminal.fileno(), 2)
