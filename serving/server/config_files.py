"""Reads and checks TensorFlow Serving's config files, which are protobuf text."""

import os
import re
from typing import Any

from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import (
    TENSORFLOW,
    ModelConfig,
    ModelServerConfig,
)

from widedeep.core import StrPath, WideDeepError, cpu_count, logger
from widedeep.core.messages import build_classes
from widedeep.data.storage import locate
from widedeep.serving.runtime import StatusError
from widedeep.serving.server import tls
from widedeep.serving.server.batching import BatchingParameters
from widedeep.serving.server.options import ServerOptions

# tensorflow-serving-api leaves these messages out. Only their text form is ever read.
_CLASSES = build_classes(
    Int64Value={"value": (1, "int64")},
    BoolValue={"value": (1, "bool")},
    StringValue={"value": (1, "string")},
    BatchingParameters={
        "max_batch_size": (1, "Int64Value"),
        "batch_timeout_micros": (2, "Int64Value"),
        "max_enqueued_batches": (3, "Int64Value"),
        "num_batch_threads": (4, "Int64Value"),
        "thread_pool_name": (5, "StringValue"),
        "allowed_batch_sizes": (6, ["int64"]),
        "pad_variable_length_inputs": (7, "bool"),
        "enable_large_batch_splitting": (8, "BoolValue"),
        "max_execution_batch_size": (9, "Int64Value"),
    },
    PrometheusConfig={"enable": (1, "bool"), "path": (2, "string")},
    MonitoringConfig={"prometheus_config": (1, "PrometheusConfig")},
    SSLConfig={
        "server_key": (1, "bytes"),
        "server_cert": (2, "bytes"),
        "custom_ca": (3, "bytes"),
        "client_verify": (4, "bool"),
    },
)


def read_models(options: ServerOptions) -> dict[str, ModelConfig]:
    """The models of the config file, or else the one that the flags name."""
    if not options.model_config_file:
        base_path = locate(options.model_base_path or "").absolute
        config = ModelServerConfig()
        models = config.model_config_list.config
        models.add(name=options.model_name, base_path=base_path, model_platform="tensorflow")
        return check_models(config)
    try:
        return check_models(_parse(options.model_config_file, ModelServerConfig()))
    except StatusError as error:
        raise WideDeepError(f"{options.model_config_file}: {error}") from None


def check_models(config: ModelServerConfig) -> dict[str, ModelConfig]:
    if not config.HasField("model_config_list"):
        raise StatusError("The config has no model_config_list.")
    models: dict[str, ModelConfig] = {}
    for model in config.model_config_list.config:
        if not model.name:
            raise StatusError("A model has no name.")
        if model.name in models:
            raise StatusError(f"Model {model.name!r} is listed twice.")
        if not os.path.isabs(model.base_path) and "://" not in model.base_path:
            rule = f"The base_path of {model.name!r} must be absolute or a URI"
            raise StatusError(f"{rule}, not {model.base_path!r}.")
        if (model.model_platform, model.model_type) not in {("tensorflow", 0), ("", TENSORFLOW)}:
            raise StatusError(f'Model {model.name!r} needs model_platform: "tensorflow".')
        if model.HasField("logging_config"):
            raise StatusError(f"Model {model.name!r}: logging_config is not supported.")
        try:
            locate(model.base_path)
        except WideDeepError as error:
            raise StatusError(str(error)) from None
        models[model.name] = model
    return models


def read_batching(path: StrPath | None) -> BatchingParameters:
    message = _CLASSES["BatchingParameters"]()
    if path:
        _parse(path, message)

    def number(name: str, default: int, lowest: int = 1) -> int:
        value = getattr(message, name).value if message.HasField(name) else default
        if value < lowest:
            raise WideDeepError(f"{path}: {name} must be at least {lowest}, not {value}.")
        return value

    request_rows = batch_rows = number("max_batch_size", 1000)
    if message.enable_large_batch_splitting.value:
        batch_rows = number("max_execution_batch_size", request_rows)
    sizes = list(message.allowed_batch_sizes)
    # TensorFlow Serving asks only that they end at max_batch_size, whether or not it splits.
    if sizes and sizes[-1] != request_rows:
        rule = f"allowed_batch_sizes must end at max_batch_size, {request_rows}"
        if sizes[-1] != batch_rows or sizes != sorted(set(sizes)):
            raise WideDeepError(f"{path}: {rule}, but are {sizes}.")
        logger.warning("%s: TensorFlow Serving would not load a model, as its %s.", path, rule)
    return BatchingParameters(
        request_rows=request_rows,
        batch_rows=batch_rows,
        queued_rows=batch_rows * number("max_enqueued_batches", 10),
        wait_seconds=number("batch_timeout_micros", 0, lowest=0) / 1e6,
        threads=number("num_batch_threads", cpu_count()),
        allowed_sizes=sizes,
    )


def read_metrics_path(path: StrPath) -> str | None:
    """The URL path of the Prometheus metrics, or None if they are off."""
    config = _parse(path, _CLASSES["MonitoringConfig"]()).prometheus_config
    return (config.path or "/monitoring/prometheus/metrics") if config.enable else None


def read_tls(path: StrPath) -> tls.Tls:
    if tls.PEM_START in os.fsencode(path):
        raise WideDeepError("--ssl_config_file takes the path of the config, not its text.")
    config = _parse(path, _CLASSES["SSLConfig"]())
    try:
        credentials = tls.from_config(config)
    except WideDeepError as error:
        raise WideDeepError(f"{path}: {error}") from None
    if config.custom_ca and not config.client_verify:
        logger.warning("%s: anybody can call, as custom_ca needs client_verify: true.", path)
    return credentials


def _parse(path: StrPath, message: Any) -> Any:
    text, kind = b"", message.DESCRIPTOR.name
    try:
        text = locate(path).read()
        return text_format.Parse(text.decode("utf-8-sig"), message)
    except OSError as error:
        cause = str(error)
    except (text_format.ParseError, UnicodeDecodeError) as error:
        # The parser's message quotes the line, and so it could quote a private key.
        may_hold_key = kind == "SSLConfig" or tls.PEM_START in text
        cause = _cause_without_quoting(text, error) if may_hold_key else str(error)
    raise WideDeepError(f"Cannot read {path} as protobuf text of the type {kind}: {cause}")


def _cause_without_quoting(text: bytes, error: Exception) -> str:
    fields = "An SSLConfig has the fields server_key, server_cert, custom_ca and client_verify."
    if text.lstrip().startswith(tls.PEM_START):
        return f"it is a PEM file. {fields} {tls.ONE_LINE}"
    if re.search(rb"-----BEGIN [A-Z ]+-----\r?\n", text):
        return f"a PEM text runs over several lines. {tls.ONE_LINE}"
    line = error.GetLine() if isinstance(error, text_format.ParseError) else None
    place = f"line {line}" if line else "it"
    return f"{place} is not valid, and is not shown as it may hold a key. {fields} {tls.ONE_LINE}"
