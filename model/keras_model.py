"""The network as a Keras model of named tensors, for use outside of widedeep."""

import warnings
from typing import Any, Self

import keras
import tensorflow as tf

from widedeep.model.network import WideDeep


@keras.saving.register_keras_serializable("widedeep")
class FeaturesToLogits(keras.layers.Layer):
    """Reads and encodes the tensors of the `features` signature, and calls the network."""

    def __init__(self, network: WideDeep, name: str = "logits", **kwargs: Any) -> None:
        super().__init__(name=name, autocast=False, **kwargs)
        self.network, self.built = network, True
        self.supports_jit = False  # XLA has no strings
        self._transform = network.spec.transform  # its table must be made outside of any graph

    def call(self, tensors: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        spec = self.network.spec
        batch = self._transform(spec.reader.from_tensors(tensors))
        return spec.head.in_units(self.network(batch, training=training))

    def compute_output_spec(self, tensors: Any, training: bool = False) -> keras.KerasTensor:
        head = self.network.spec.head
        return keras.KerasTensor((None, head.width), head.in_units(tf.zeros(head.width)).dtype.name)

    def get_config(self) -> dict[str, Any]:
        network = keras.saving.serialize_keras_object(self.network)
        return {"name": self.name, "trainable": self.trainable, "network": network}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        network = keras.saving.deserialize_keras_object(config["network"])
        return cls(network, config["name"], trainable=config["trainable"])


def keras_model(network: WideDeep) -> keras.Model:
    """A functional model from a dict of the `features` tensors to logits, [N, width]."""
    inputs = {}
    for number, (name, tensor) in enumerate(network.spec.reader.tensor_specs().items()):
        allowed = f"{name.replace('/', '_')}_{number}" if "/" in name else name
        inputs[name] = keras.Input(tensor.shape[1:], dtype=tensor.dtype.name, name=allowed)
    logits = FeaturesToLogits(network, name="widedeep_logits")(inputs)
    with warnings.catch_warnings():
        # Keras wants an input named as its key, but allows no slash in a name.
        warnings.filterwarnings("ignore", "When providing `inputs` as a dict")
        return keras.Model(inputs, logits)
