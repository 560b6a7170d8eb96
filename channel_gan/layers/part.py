"""The base of the layers whose whole shape is known from their constructor's arguments."""

from typing import Any

import keras


class Part(keras.layers.Layer):
    """A layer that makes its weights at once, and saves the `settings` that it was given."""

    def __init__(self, settings: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # Held in a closure, since Keras would wrap and track every list in an attribute.
        self._settings = lambda: settings
        self.built = True

    def get_config(self) -> dict[str, Any]:
        settings = keras.saving.serialize_keras_object(self._settings())
        return {"name": self.name, "trainable": self.trainable, **settings}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**{key: keras.saving.deserialize_keras_object(value) for key, value in config.items()})
