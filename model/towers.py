"""The layers that one of several labels has to itself."""

import keras
import tensorflow as tf

from widedeep.model.blocks.dense import ACTIVATIONS
from widedeep.model.layers import Dense, stable_name
from widedeep.model.spec import NetworkSpec


def tower_name(label: str) -> str:
    return stable_name("tower", label)


class Tower(keras.layers.Layer):
    """Dense layers from the block's output to a term of one head's logits.

    The term is added to the linear one that every model has. So a model with one label can warm
    start one with several.
    """

    def __init__(self, spec: NetworkSpec, label: str, inputs: int) -> None:
        super().__init__(name=tower_name(label), autocast=False)
        model, seed = spec.config.model, spec.config.train.seed
        self._activation = ACTIVATIONS[model.activation]
        self.layers, self.built = [], True
        sizes = [*(model.tower_units or ()), spec.head.heads[label].width]
        for index, units in enumerate(sizes):
            name, gain = f"{self.name}_{index}", 1.0 if index + 1 < len(sizes) else 0.0
            self.layers.append(
                Dense(name, spec.members, {"kernel": inputs}, units, seed, gain=gain)
            )
            inputs = units

    def call(self, hidden: tf.Tensor) -> tf.Tensor:
        for layer in self.layers[:-1]:
            hidden = self._activation(layer([hidden]))
        return self.layers[-1]([hidden])
