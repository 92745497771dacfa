"""The routes under /v1/, from a path and a body to a JSON value."""

import re
import urllib.parse
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.regression_pb2 import RegressionRequest

from widedeep.serving.runtime import Code, Signature, StatusError
from widedeep.serving.server import inference
from widedeep.serving.server.rest import json_values
from widedeep.serving.server.service import Service
from widedeep.serving.server.versions.registry import ServedModels

Json = dict[str, Any]
_MODEL = r"/v1/models/([^/:]+)(?:/versions/([0-9]{1,30})|/labels/([^/:]+))?"
_ROUTES = {
    "GET": re.compile(_MODEL + r"(?:/(metadata))?"),
    "POST": re.compile(_MODEL + r":(predict|classify|regress)"),
}
_EXAMPLES_HINT = (
    "This signature takes serialized tf.Examples, each as {'b64': ...}. For plain values, "
    "set signature_name to 'features'."
)


def answer(service: Service, verb: str, path: str, body: bytes, timeout: float) -> Any:
    match = _ROUTES[verb].fullmatch(path) if verb in _ROUTES else None
    if not match or int(match[2] or 0) >= 2**63:
        raise StatusError(
            f"Malformed request: {verb} {path}. GET /v1/models/NAME or its /metadata, or POST to "
            "/v1/models/NAME:predict, :classify or :regress."
        )
    name, version, label, method = match.groups()
    spec, registry = ModelSpec(name=_unquote(name)), service.registry
    if version:
        spec.version.value = int(version)
    elif label:
        spec.version_label = _unquote(label)
    if verb == "GET":
        return _metadata(registry, spec) if method else _to_json(registry.status(spec))
    with service.measure(spec, method, "REST"):
        request = json_values.parse(body)
        function = {"predict": _predict, "classify": _classify, "regress": _regress}[method]
        return function(registry, spec, request, timeout)


def _unquote(text: str) -> str:
    return urllib.parse.unquote_to_bytes(text.encode(errors="replace")).decode(errors="replace")


def _to_json(message: Any) -> dict[str, Any]:
    return MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def _metadata(registry: ServedModels, spec: ModelSpec) -> dict[str, Any]:
    resolved = ModelSpec()
    with registry.lease(spec) as servable:
        servable.describe(resolved)
    signatures = _to_json(servable.signature_defs)
    return {"model_spec": _to_json(resolved), "metadata": {"signature_def": signatures}}


def _signature_name(request: Json) -> str:
    if not isinstance(name := request.get("signature_name", ""), str):
        raise StatusError("signature_name must be a string.")
    return name.encode(errors="replace").decode()


def _predict(registry: ServedModels, spec: ModelSpec, request: Json, timeout: float) -> Any:
    name = _signature_name(request)
    if ("instances" in request) == ("inputs" in request):
        raise StatusError("The body needs either 'instances' or 'inputs'.")
    by_row = "instances" in request
    with registry.lease(spec) as servable:
        signature = servable.signature(name)
        aliases = list(signature.outputs)
        try:
            inputs = _read_inputs(request, signature)
            arrays = inference.run_signature(servable, signature, inputs, aliases, timeout)
        except StatusError as error:
            is_ours = "features" in servable.model.signatures and "examples" in signature.inputs
            if is_ours and error.code is Code.INVALID_ARGUMENT:
                raise StatusError(f"{_EXAMPLES_HINT} {error}") from None
            raise
    lengths = {array.shape[:1] for array in arrays.values()}
    if by_row and (len(lengths) != 1 or lengths == {()}):
        raise StatusError("The outputs do not split into rows. Send 'inputs', not 'instances'.")
    columns = {alias: json_values.from_tensor(array, alias) for alias, array in arrays.items()}
    if len(columns) == 1:
        return {"predictions" if by_row else "outputs": columns[aliases[0]]}
    if not by_row:
        return {"outputs": columns}
    rows = zip(*columns.values(), strict=True)
    return {"predictions": [dict(zip(aliases, row, strict=True)) for row in rows]}


def _read_inputs(request: Json, signature: Signature) -> dict[str, np.ndarray]:
    if "instances" in request:
        values = _transpose(request["instances"], signature)
    else:
        values = _name_inputs(request["inputs"], signature)
    return {
        alias: json_values.to_tensor(values[alias], tensor.dtype, alias)
        for alias, tensor in signature.inputs.items()
    }


def _transpose(instances: Any, signature: Signature) -> dict[str, Any]:
    if not isinstance(instances, list) or not instances:
        raise StatusError("'instances' must be a list that is not empty.")
    if not json_values.is_named(instances[0]):
        return _name_inputs(instances, signature)
    expected = signature.inputs.keys()
    for position, instance in enumerate(instances):
        given = instance.keys() if isinstance(instance, dict) else set()
        if given != expected:
            raise StatusError(
                f"Instance {position} does not fit the signature. It lacks "
                f"{sorted(expected - given)}, and has the unknown {sorted(given - expected)}."
            )
    return {alias: [instance[alias] for instance in instances] for alias in expected}


def _name_inputs(value: Any, signature: Signature) -> dict[str, Any]:
    if not json_values.is_named(value):
        if len(signature.inputs) != 1:
            raise StatusError(f"Name the inputs in a JSON object: {list(signature.inputs)}.")
        return dict.fromkeys(signature.inputs, value)
    if missing := [alias for alias in signature.inputs if alias not in value]:
        raise StatusError(f"'inputs' lacks {missing}.")
    return value


def _fill_request(message: Any, request: Json) -> Any:
    message.model_spec.signature_name = _signature_name(request)
    examples = request.get("examples")
    if not isinstance(examples, list) or not examples:
        raise StatusError("'examples' must be a list of objects that is not empty.")
    target = message.input.example_list_with_context
    json_values.fill_example(request.get("context", {}), target.context)
    for features in examples:
        json_values.fill_example(features, target.examples.add())
    return message


def _classify(registry: ServedModels, spec: ModelSpec, request: Json, timeout: float) -> Any:
    message = _fill_request(ClassificationRequest(), request)
    with registry.lease(spec) as servable:
        rows = inference.classify(servable, message, timeout).result.classifications
    scores = iter(_floats([item.score for row in rows for item in row.classes]))
    return {"results": [[[item.label, next(scores)] for item in row.classes] for row in rows]}


def _regress(registry: ServedModels, spec: ModelSpec, request: Json, timeout: float) -> Any:
    message = _fill_request(RegressionRequest(), request)
    with registry.lease(spec) as servable:
        rows = inference.regress(servable, message, timeout).result.regressions
    return {"results": _floats([row.value for row in rows])}


def _floats(values: list[float]) -> list[float]:
    return json_values.from_tensor(np.array(values, np.float32))
