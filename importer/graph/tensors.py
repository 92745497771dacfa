"""A SavedModel's graph as tensors that know their inputs."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2

from widedeep.core import WideDeepError
from widedeep.serving.runtime import SavedModel
from widedeep.serving.server.versions.live import GRAPH_FILE

ADDITIONS = ("Add", "AddV2")
SELECTIONS = ("Select", "SelectV2")
_COPIES = ("Identity", "ReadVariableOp", "Snapshot", "StopGradient")
_VARIABLES = ("VarHandleOp", "VariableV2", "Variable")
_TRANSFORM = re.compile(r"(^|/)transform(_raw_features|_features_layer)?(_\d+)?/|transform_fn")


class Unreadable(WideDeepError):
    """A part of the graph that cannot be carried over. The message names it."""


@dataclass(frozen=True)
class Variable:
    """All the partitions of one."""

    name: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Tensor:
    node_name: str
    index: int
    graph: "Graph" = field(compare=False, repr=False)

    @property
    def name(self) -> str:
        return f"{self.node_name}:{self.index}"

    @property
    def op(self) -> str:
        return self.graph.nodes[self.node_name].op

    @property
    def inputs(self) -> list["Tensor"]:
        names = self.graph.nodes[self.node_name].input
        return [self.graph.tensor(name) for name in names if not name.startswith("^")]

    def attr(self, name: str) -> Any:
        """One that was stripped for being at its default reads as 0 or as empty."""
        return self.graph.nodes[self.node_name].attr[name]

    def past(self, ops: Mapping[str, int]) -> "Tensor":
        """The first tensor before some ops. `ops` gives the input to follow through each."""
        tensor = self
        while tensor.op in ops:
            tensor = tensor.inputs[ops[tensor.op]]
        return tensor

    def ancestors(self, stop: Callable[["Tensor"], bool] = lambda _: False) -> Iterator["Tensor"]:
        """This tensor and those before it, nearest first. It does not look past any `stop`."""
        queue, seen = deque([self]), {self}
        while queue:
            yield (tensor := queue.popleft())
            fresh = [] if stop(tensor) else [each for each in tensor.inputs if each not in seen]
            seen.update(fresh)
            queue.extend(fresh)

    def nearest(self, ops: Collection[str]) -> "Tensor":
        for tensor in self.ancestors():
            if tensor.op in ops:
                return tensor
        raise self.unknown()

    def constant(self) -> np.ndarray:
        """Its values, though perhaps not in its shape."""
        if self.op == "Const":
            return np.asarray(tf.make_ndarray(self.attr("value").tensor))
        if self.op == "Cast":
            return self.inputs[0].constant().astype(self.cast_dtype.as_numpy_dtype)
        if self.op in ("Reshape", "Fill"):
            return self.inputs[self.op == "Fill"].constant()
        raise self.unknown()

    @property
    def cast_dtype(self) -> tf.DType:
        return tf.as_dtype(self.attr("DstT").type)

    def variable(self) -> Variable:
        first = self.inputs[0] if self.op == "ConcatV2" else self  # which joins the partitions
        if first.op not in _VARIABLES:
            raise first.unknown()
        return self.graph.variable(re.sub(r"/part_\d+$", "", first.node_name))

    def unknown(self, where: str = "") -> Unreadable:
        names = (f"{each.node_name} {each.attr('f').func.name}" for each in self.ancestors())
        if any(map(_TRANSFORM.search, names)):
            return Unreadable("a tf.Transform graph prepares its features")
        where = where or "a custom model_fn, feature column or serving input receiver"
        return Unreadable(f"{where} uses the op {self.op} ({self.node_name})")


class Graph:
    """The graph that `runtime` has loaded, with its assets and its variables' shapes."""

    def __init__(self, runtime: SavedModel) -> None:
        self.runtime, file = runtime, runtime.path / GRAPH_FILE
        if not file.is_file():
            raise WideDeepError("The Estimator was exported as text. Export it with as_text=False.")
        graphs = saved_model_pb2.SavedModel.FromString(file.read_bytes()).meta_graphs
        self.meta = next(each for each in graphs if {*each.meta_info_def.tags} == {"serve"})
        self.nodes = {node.name: node for node in self.meta.graph_def.node}
        self.checkpoint = str(runtime.path / "variables" / "variables")
        self._shapes: dict[str, list[int]] = {}
        assets = self.meta.collection_def["saved_model_assets"].any_list.value
        assets = [meta_graph_pb2.AssetFileDef.FromString(each.value) for each in assets]
        self._assets = {
            a.tensor_info.name: a.filename for a in (*assets, *self.meta.asset_file_def)
        }

    def tensor(self, name: str) -> Tensor:
        """By its name, or else the tensor of which that is a copy."""
        node, _, index = name.partition(":")
        while self.nodes[node].op in _COPIES:
            node, _, index = self.nodes[node].input[0].partition(":")
        return Tensor(node, int(index or 0), self)

    def with_ops(self, *ops: str) -> list[Tensor]:
        return [Tensor(name, 0, self) for name, node in self.nodes.items() if node.op in ops]

    def variable(self, name: str) -> Variable:
        self._shapes = self._shapes or dict(tf.train.list_variables(self.checkpoint))
        if name not in self._shapes:
            raise Unreadable(f"its variable {name} is not saved as an Estimator saves one")
        return Variable(name, tuple(self._shapes[name]))

    def asset(self, path: Tensor) -> bytes:
        if path.name not in self._assets:
            raise Unreadable(f"the file of {path.node_name} is not among its assets")
        return (self.runtime.path / "assets" / Path(self._assets[path.name]).name).read_bytes()

    def run(self, fed: Tensor, values: np.ndarray, fetched: str) -> np.ndarray:
        return self.runtime.run_tensors({fed.name: values}, [fetched])[0]
