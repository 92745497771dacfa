"""Turns a version folder, local or remote, into a servable that is warm."""

from contextlib import ExitStack

from google.protobuf.message import DecodeError
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from widedeep.core import WideDeepError, logger
from widedeep.core.machine import release_freed_memory
from widedeep.data.storage import locate
from widedeep.serving.runtime import Code, StatusError
from widedeep.serving.runtime.saved_model import METADATA_FILE
from widedeep.serving.server import inference
from widedeep.serving.server.batching import Batcher
from widedeep.serving.server.metrics import Metrics
from widedeep.serving.server.options import ServerOptions
from widedeep.serving.server.traffic.monitor import TrafficMonitor
from widedeep.serving.server.versions.live import WARMUP_FILE, load_version
from widedeep.serving.server.versions.servable import Servable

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
            loading = load_version(
                locate(path),
                options.enable_model_warmup,
                tags=options.saved_model_tags.split(","),
                intra_op_threads=options.tensorflow_intra_op_parallelism,
                inter_op_threads=options.tensorflow_inter_op_parallelism,
            )
            model, warmup_records = resources.enter_context(loading)
            servable = Servable(name, version, model, options.max_request_bytes)
            _warm_up(servable, warmup_records, f"{path}/{WARMUP_FILE}")
            servable.batcher, servable.metrics = self._batcher, self._metrics
            if self._metrics and (monitor := _monitor(servable)):
                resources.enter_context(self._metrics.traffic.showing(monitor))
                servable.traffic = monitor
            self._resources[servable] = resources.pop_all()
        return servable

    def unload(self, servable: Servable) -> None:
        self._resources.pop(servable).close()
        release_freed_memory()  # or memory would climb with each version


def _monitor(servable: Servable) -> TrafficMonitor | None:
    name, version, model = servable.name, servable.version, servable.model
    if not (servable.is_widedeep and (model.path / METADATA_FILE).is_file()):
        return None
    try:
        return TrafficMonitor(name, version, model)
    except Exception as error:  # the graph answers without that file, whatever is in it
        message = (
            "Version %d of %r gets no scores or missing rates on the metrics page. See its %s: %r"
        )
        logger.warning(message, version, name, METADATA_FILE, error)
        return None


def _warm_up(servable: Servable, records: list[bytes], path: str) -> None:
    try:
        for log in map(PredictionLog.FromString, records):
            if (kind := log.WhichOneof("log_type")) not in _REPLAYS:
                message = f"A record of type {kind} cannot be replayed."
                raise StatusError(message, Code.UNIMPLEMENTED)
            _REPLAYS[kind](servable, getattr(log, kind).request, None)
    except (WideDeepError, DecodeError) as error:
        code = error.code if isinstance(error, StatusError) else Code.DATA_LOSS
        raise StatusError(f"The warm-up from {path} failed: {error}", code) from None
