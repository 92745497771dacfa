"""Checks before training that a block can be exported, and that TensorFlow Serving can run it."""

import tempfile
from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from widedeep.core import WideDeepError
from widedeep.model.blocks.dense import DenseStack
from widedeep.model.blocks.user_layer import reason
from widedeep.model.network import WideDeep
from widedeep.serving.runtime.checker import ops_that_serving_lacks


def refuse_unservable(network: WideDeep) -> None:
    if network.block is None or isinstance(network.block, DenseStack):
        return
    layer = network.user_layer
    name = f"The block {network.spec.config.model.block!r}"
    name = name if layer is None else f"network={type(layer).__name__}"
    try:
        graph = _traced_block(network)
    except Exception as error:
        raise WideDeepError(
            f"{name} cannot be exported. Its `call` must work on symbolic tensors with any number "
            "of rows, so no `.numpy()` and no `if` on a tensor; and it must keep its state in "
            "Keras weights or NumPy arrays, not in tensors, tf.Variables or lookup tables. "
            f"Tracing it raised: {reason(error)}"
        ) from error
    saved = saved_model_pb2.SavedModel(meta_graphs=[{"graph_def": graph.as_graph_def()}])
    with tempfile.TemporaryDirectory(prefix="widedeep-") as folder:
        Path(folder, "saved_model.pb").write_bytes(saved.SerializeToString())
        ops = ops_that_serving_lacks(Path(folder))
    if ops:
        raise WideDeepError(f"{name} uses {ops}, which TensorFlow Serving cannot run.")


def _traced_block(network: WideDeep) -> tf.Graph:
    """The block alone, traced as an export traces it."""
    assert network.block is not None
    inputs, own = network.sample_block_inputs(), {id(weight) for weight in network.block.weights}
    lists = {id(tensor) for tensor in tf.nest.flatten(inputs.get("sequences"))}

    def placeholder(like: tf.Tensor) -> tf.Tensor:
        unknown = 2 if id(like) in lists else 1
        return tf.compat.v1.placeholder(like.dtype, [None] * unknown + list(like.shape[unknown:]))

    with tf.Graph().as_default() as graph:
        variables = {
            name: tf.Variable(tf.zeros(weight.shape, weight.dtype), trainable=False)
            for name, weight in network.named_weights().items()
            if id(weight) in own
        }
        with network.using(variables):
            network.block(tf.nest.map_structure(placeholder, inputs), training=False)
    return graph
