"""What every layer of the package shares."""

from typing import Any

import keras

type Tensor = Any
register = keras.saving.register_keras_serializable("channel_gan")


class Configured(keras.layers.Layer):
    """A layer that makes its weights at once, and saves the `settings` that it was given."""

    def __init__(self, settings: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # Held in a closure, since Keras would wrap and track every list in an attribute.
        self._settings = lambda: settings
        self.built = True

    def zeros(self, name: str, *shape: int, trainable: bool = True) -> keras.Variable:
        return self.add_weight(shape=shape, initializer="zeros", name=name, trainable=trainable)

    def holding(self, **weights: Any) -> Any:
        """The layer, with these values in the weights of the same names."""
        for name, value in weights.items():
            getattr(self, name).assign(value)
        return self

    def get_config(self) -> dict[str, Any]:
        settings = keras.saving.serialize_keras_object(self._settings())
        return {"name": self.name, "trainable": self.trainable, **settings}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**{key: keras.saving.deserialize_keras_object(value) for key, value in config.items()})
