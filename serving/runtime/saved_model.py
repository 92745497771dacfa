"""A SavedModel in a TensorFlow session, and what its signatures take and give."""

import ctypes
import functools
import math
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from widedeep.core import StrPath, suggest
from widedeep.serving.runtime.library import Buffer, Code, Output, StatusError, call, library
from widedeep.serving.runtime.messages import ConfigProto, MetaGraphDef, RunOptions
from widedeep.serving.runtime.tensors import DTYPES, Feed, new_tensor, to_array

METADATA_FILE = "assets.extra/widedeep.json"
_VARIABLE_OPS = {"Variable", "VariableV2", "VarHandleOp"}
# Below this much input, handing ops to the thread pool costs more than it gains.
_INLINE_BYTES = 256 * 1024
_INLINE = Buffer.holding(RunOptions(inter_op_thread_pool=-1).SerializeToString())


@dataclass(frozen=True)
class TensorInfo:
    name: str  # in the graph; empty for a sparse or ragged tensor
    dtype: np.dtype | None  # `object` for strings; None where numpy has no such type
    shape: tuple[int, ...] | None  # -1 for any size; None for any rank


@dataclass(frozen=True)
class Signature:
    inputs: dict[str, TensorInfo]
    outputs: dict[str, TensorInfo]
    serialized: bytes = field(repr=False)  # the whole SignatureDef


def read_signatures(meta_graph: Any) -> dict[str, Signature]:
    signatures = {}
    for entry in sorted(meta_graph.signature_def, key=lambda entry: entry.key):
        inputs, outputs = _read_tensors(entry.value.inputs), _read_tensors(entry.value.outputs)
        signatures[entry.key] = Signature(inputs, outputs, entry.value.SerializeToString())
    return signatures


def shared_outputs(signatures: Mapping[str, Signature]) -> list[str]:
    """Each group of one signature's outputs that name one tensor, as "a and b of predict"."""
    groups: dict[tuple[str, str], list[str]] = {}
    for key, signature in signatures.items():
        for alias, tensor in signature.outputs.items():
            if tensor.name:
                groups.setdefault((key, tensor.name), []).append(alias)
    return [f"{' and '.join(names)} of {key}" for (key, _), names in groups.items() if names[1:]]


def _read_tensors(entries: Any) -> dict[str, TensorInfo]:
    tensors = {}
    for entry in sorted(entries, key=lambda entry: entry.key):
        shape = entry.value.tensor_shape
        sizes = None if shape.unknown_rank else tuple(dim.size for dim in shape.dim)
        tensors[entry.key] = TensorInfo(entry.value.name, DTYPES.get(entry.value.dtype), sizes)
    return tensors


class SavedModel(AbstractContextManager["SavedModel"]):
    """A loaded version folder. Any number of threads may run it at once."""

    def __init__(
        self,
        version_dir: StrPath,
        *,
        tags: Sequence[str] = ("serve",),
        intra_op_threads: int = 0,
        inter_op_threads: int = 0,
        always_optimize: bool = False,
    ) -> None:
        """TensorFlow Serving optimizes every graph, as `always_optimize` does.

        That takes most of a second for each signature, and gains a widedeep export next to nothing.
        """
        self.path = Path(version_dir)
        is_widedeep = (self.path / METADATA_FILE).exists()
        as_written = is_widedeep and not always_optimize
        config = ConfigProto(
            # A session that has a GPU reserves nearly all of its memory.
            device_count=[{"key": "GPU", "value": 0}] if is_widedeep else [],
            intra_op_parallelism_threads=intra_op_threads,
            inter_op_parallelism_threads=inter_op_threads,
            graph_options={"rewrite_options": {"disable_meta_optimizer": as_written}},
        )
        try:
            self._session, graph, meta_graph = _load(self.path, tags, config.SerializeToString())
        except StatusError as error:
            raise StatusError(f"Cannot load {self.path}: {error}", error.code) from None
        self._unload = weakref.finalize(self, _unload, self._session, graph)
        self._unload.atexit = False  # a daemon thread may still be in a run
        self._endpoints = functools.lru_cache(256)(functools.partial(_find_endpoints, graph))
        self._idle = threading.Condition()
        self._runs = 0
        self._closed = False
        self.signatures = read_signatures(meta_graph)
        # The loader takes a missing checkpoint for a model without variables.
        index = self.path / "variables" / "variables.index"
        if not index.exists() and any(n.op in _VARIABLE_OPS for n in meta_graph.graph_def.node):
            self.close()
            raise StatusError(f"Cannot load {self.path}: {index} is missing.", Code.NOT_FOUND)

    def run(
        self, signature: str, inputs: Mapping[str, Feed], outputs: Sequence[str] | None = None
    ) -> dict[str, np.ndarray]:
        """Runs a signature, and computes only `outputs`, if given. Nothing is cast."""
        if (found := self.signatures.get(signature)) is None:
            hint = suggest(signature, self.signatures)
            raise StatusError(f"{self.path} has no signature {signature!r}. {hint}")
        if inputs.keys() != found.inputs.keys():
            raise StatusError(f"{signature!r} takes {list(found.inputs)}, not {list(inputs)}.")
        aliases = list(found.outputs if outputs is None else outputs)
        if unknown := [alias for alias in aliases if alias not in found.outputs]:
            hint = suggest(unknown[0], found.outputs)
            raise StatusError(f"{signature!r} has no output {unknown[0]!r}. {hint}")
        feeds = {found.inputs[alias].name: value for alias, value in inputs.items()}
        arrays = self.run_tensors(feeds, [found.outputs[alias].name for alias in aliases])
        return dict(zip(aliases, arrays, strict=True))

    def run_tensors(
        self, feeds: Mapping[str, Feed], fetches: Sequence[str], timeout: float | None = None
    ) -> list[np.ndarray]:
        """Feeds and fetches tensors by their names in the graph.

        The first run of each set of names prepares the graph for it, and is slow. `timeout`, in
        seconds, stops runs on large inputs; small ones run on the calling thread, to their end.
        """
        with self._idle:
            if self._closed:
                raise StatusError(f"{self.path} has been unloaded.", Code.FAILED_PRECONDITION)
            self._runs += 1
        try:
            return self._run(feeds, fetches, timeout)
        finally:
            with self._idle:
                self._runs -= 1
                if self._closed:
                    self._idle.notify_all()

    def close(self) -> None:
        """Waits for the runs under way, then frees the model."""
        with self._idle:
            self._closed = True
            self._idle.wait_for(lambda: self._runs == 0)
        self._unload()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(
        self, feeds: Mapping[str, Feed], fetches: Sequence[str], timeout: float | None
    ) -> list[np.ndarray]:
        c = library()
        sources, sinks = self._endpoints(tuple(feeds)), self._endpoints(tuple(fetches))
        fed: Any = (ctypes.c_void_p * len(feeds))()
        fetched: Any = (ctypes.c_void_p * len(fetches))()
        try:
            total_size = 0
            for position, value in enumerate(feeds.values()):
                fed[position], size = new_tensor(value)
                total_size += size
            options = _INLINE if total_size < _INLINE_BYTES else _pooled(timeout)
            tensors = sources, fed, len(feeds), sinks, fetched, len(fetches)
            # No target operations, and no run metadata.
            call(c.TF_SessionRun, self._session, ctypes.byref(options), *tensors, None, 0, None)
            return [to_array(tensor) for tensor in fetched]
        finally:
            for tensor in (*fed, *fetched):
                c.TF_DeleteTensor(tensor)


def _pooled(timeout: float | None) -> Buffer:
    milliseconds = 0 if timeout is None else max(1, math.ceil(timeout * 1000))
    return Buffer.holding(RunOptions(timeout_in_ms=milliseconds).SerializeToString())


def _load(path: Path, tags: Sequence[str], config: bytes) -> tuple[int, int, Any]:
    c = library()
    options, graph, buffer = c.TF_NewSessionOptions(), c.TF_NewGraph(), c.TF_NewBuffer()
    try:
        call(c.TF_SetConfig, options, config, len(config))
        tag_array = (ctypes.c_char_p * len(tags))(*(tag.encode() for tag in tags))
        folder = os.fsencode(path.absolute())
        load = c.TF_LoadSessionFromSavedModel
        session = call(load, options, None, folder, tag_array, len(tags), graph, buffer)
        serialized = ctypes.string_at(buffer.contents.data, buffer.contents.length)
        return session, graph, MetaGraphDef.FromString(serialized)
    except StatusError:
        c.TF_DeleteGraph(graph)
        raise
    finally:
        c.TF_DeleteBuffer(buffer)
        c.TF_DeleteSessionOptions(options)


def _unload(session: int, graph: int) -> None:
    c = library()
    call(c.TF_CloseSession, session)
    call(c.TF_DeleteSession, session)
    c.TF_DeleteGraph(graph)


def _find_endpoints(graph: int, names: tuple[str, ...]) -> ctypes.Array:
    c = library()
    endpoints = (Output * len(names))()
    for position, name in enumerate(names):
        operation_name, _, suffix = name.partition(":")
        operation = c.TF_GraphOperationByName(graph, operation_name.encode())
        index = int(suffix or 0)
        if not operation or not 0 <= index < c.TF_OperationNumOutputs(operation):
            raise StatusError(f"The graph has no dense tensor named {name!r}.")
        endpoints[position] = Output(operation, index)
    return endpoints
