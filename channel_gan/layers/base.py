"""What every layer of the package shares."""

from typing import Any

import keras

type Tensor = Any
register = keras.saving.register_keras_serializable("channel_gan")
