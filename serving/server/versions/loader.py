"""Turns a version folder, local or remote, into a servable that is warm."""

import ctypes
from contextlib import ExitStack
from pathlib import Path

from google.protobuf.message import DecodeError
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from widedeep.core import WideDeepError
from widedeep.data.shards.records import read_records
from widedeep.data.storage import locate
from widedeep.serving.runtime import Code, SavedModel, StatusError
from widedeep.serving.server import inference
from widedeep.serving.server.batching import Batcher
from widedeep.serving.server.metrics import Metrics
from widedeep.serving.server.options import ServerOptions
from widedeep.serving.server.versions.servable import Servable

MAX_WARMUP_RECORDS = 1000
_REPLAYS = {
    "predict_log": inference.predict,
    "classify_log": inference.classify,
    "regress_log": inference.regress,
    "multi_inference_log": inference.multi_inference,
}


class Loader:
    def __init__(
        self, options: ServerOptions, batcher: Batcher | None, metrics: Metrics | None
    ) -> None:
        self._options, self._batcher, self._metrics = options, batcher, metrics
        self._resources: dict[Servable, ExitStack] = {}

    def load(self, name: str, version: int, path: str) -> Servable:
        options = self._options
        with ExitStack() as resources:
            # A copy is kept while the version is loaded: a graph may read its assets at any time.
            model = SavedModel(
                resources.enter_context(locate(path).local_copy()),
                tags=options.saved_model_tags.split(","),
                intra_op_threads=options.tensorflow_intra_op_parallelism,
                inter_op_threads=options.tensorflow_inter_op_parallelism,
            )
            resources.enter_context(model)
            servable = Servable(name, version, model, options.max_request_bytes)
            warmup = model.path / "assets.extra" / "tf_serving_warmup_requests"
            if options.enable_model_warmup and warmup.exists():
                _warm_up(servable, warmup)
            servable.batcher, servable.metrics = self._batcher, self._metrics
            self._resources[servable] = resources.pop_all()
        return servable

    def unload(self, servable: Servable) -> None:
        self._resources.pop(servable).close()
        # glibc keeps freed pages unless it is asked, and memory would climb with each version.
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)


def _warm_up(servable: Servable, path: Path) -> None:
    records: list[bytes] = []
    try:
        with path.open("rb") as file:
            for chunk in read_records(file, path.name):
                records += chunk.to_pylist()
                if len(records) > MAX_WARMUP_RECORDS:
                    raise StatusError(f"It may hold {MAX_WARMUP_RECORDS} records at most.")
        for log in map(PredictionLog.FromString, records):
            if (kind := log.WhichOneof("log_type")) not in _REPLAYS:
                message = f"A record of type {kind} cannot be replayed."
                raise StatusError(message, Code.UNIMPLEMENTED)
            _REPLAYS[kind](servable, getattr(log, kind).request, None)
    except (WideDeepError, DecodeError) as error:
        code = error.code if isinstance(error, StatusError) else Code.DATA_LOSS
        raise StatusError(f"The warm-up from {path} failed: {error}", code) from None
