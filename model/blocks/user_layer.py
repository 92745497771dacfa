"""The block that holds a layer which the user gave as `network=`."""

import inspect
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from widedeep.core import WideDeepError
from widedeep.model.blocks.base import MemberCopies
from widedeep.model.layer_description import LayerDescription

_DESCRIBED_OUTPUTS = 32
_ADDED_BY_KERAS = ("name", "trainable", "dtype")
_INPUTS = (
    "A layer of your own is given a dict: `flat`, [N, D]; `fields`, the same by feature name; and "
    "`sequences`. A stock layer, or a Sequential of them, is given `flat`."
)


class UserBlock(keras.layers.Layer):
    """The first member trains `layer` itself, and any others train copies."""

    def __init__(self, layer: keras.layers.Layer, members: int) -> None:
        super().__init__(name="user_block", autocast=False)
        if not isinstance(layer, keras.layers.Layer):
            hint = " Give an instance, not the class." if isinstance(layer, type) else ""
            raise WideDeepError(f"network= takes a Keras layer, got {layer!r}.{hint}")
        copies = [unbuilt_copy(layer) for _ in range(members - 1)]
        if any(copy is None for copy in copies):
            raise WideDeepError(
                f"model.members = {members} needs copies of {type(layer).__name__}, which "
                "from_config(get_config()) cannot make. Mend those, or train one member."
            )
        self.copies, self.built = MemberCopies([layer, *copies]), True

    @property
    def layer(self) -> keras.layers.Layer:
        return self.copies.copies[0]

    def call(self, inputs: dict[str, Any]) -> tf.Tensor:
        return tf.cast(self.copies(_taken_by(self.layer, inputs)), tf.float32)

    def build_for(self, inputs: dict[str, Any]) -> None:
        """Calls it once, and explains a failure."""
        name, was_built = type(self.layer).__name__, bool(self.layer.weights)
        try:
            shape = self(inputs).shape
        except Exception as error:
            again = " If it was built for other features, make a new one." if was_built else ""
            raise WideDeepError(
                f"network= failed on its inputs. {_INPUTS}{again} {name} raised: {reason(error)}"
            ) from error
        if len(shape) != 2 or shape[0] != inputs["flat"].shape[0]:
            raise WideDeepError(
                f"network= must return [N, units], but for {inputs['flat'].shape[0]} rows {name} "
                f"returned {list(shape)}."
            )

    def describe(self, inputs: dict[str, Any]) -> LayerDescription:
        draws, replaced = np.random.RandomState(0), []  # its numbers are the same in every NumPy
        for weight in self.weights:
            if keras.backend.is_float_dtype(weight.dtype):
                size = max(1.0, np.prod(weight.shape[:-1])) ** -0.5
                # A variance must be positive, and whether the layer is frozen must not matter.
                low = -size if len(weight.shape) > 1 else 0.1
                replaced.append((weight, draws.uniform(low, size, weight.shape)))
        with keras.StatelessScope(replaced), tf.device("CPU"):
            outputs = np.nan_to_num(self(inputs, training=False).numpy()).ravel()
        step = -(-len(outputs) // _DESCRIBED_OUTPUTS)
        return LayerDescription(
            name=type(self.layer).__name__,
            shapes=[list(weight.shape) for weight in self.weights],
            outputs=outputs[::step].tolist(),
        )


def unbuilt_copy(layer: keras.layers.Layer) -> keras.layers.Layer | None:
    """A layer like it with weights of its own, or None if its config cannot make one."""
    try:
        own_classes = {type(each).__name__: type(each) for each in layer._flatten_layers()}
        config, takes = layer.get_config(), inspect.signature(type(layer).__init__).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in takes.values()):
            config = {k: v for k, v in config.items() if k in takes or k not in _ADDED_BY_KERAS}
        with keras.saving.custom_object_scope(own_classes):
            copy = type(layer).from_config(config)
    except Exception:  # Keras and the user's code raise many kinds
        return None
    return None if any(weight is own for weight in copy.weights for own in layer.weights) else copy


def reason(error: Exception) -> str:
    """The first lines of an error, without the frame that Keras puts around it."""
    text = str(error).partition("Arguments received by")[0].rpartition("\x1b[1m")[2]
    return " ".join(text.replace("\x1b[0m", "").split())[:400] or type(error).__name__


def _taken_by(layer: keras.layers.Layer, inputs: dict[str, Any]) -> Any:
    if isinstance(layer, keras.Sequential) and layer.layers:
        return _taken_by(layer.layers[0], inputs)
    if isinstance(layer, keras.Function):  # a functional model names its inputs
        wanted = layer.input
        return {key: inputs[key] for key in wanted} if isinstance(wanted, dict) else inputs["flat"]
    is_stock = type(layer).__module__.startswith("keras.")
    return inputs["flat"] if is_stock and not isinstance(layer, keras.layers.Lambda) else inputs
