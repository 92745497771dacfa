"""The routes under /v1/, from a path and a body to JSON text."""

import re
import urllib.parse
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict
from tensorflow_serving.apis.input_pb2 import Input
from tensorflow_serving.apis.model_pb2 import ModelSpec

from widedeep.serving.runtime import Code, Signature, StatusError
from widedeep.serving.server import inference, ranking, recommending
from widedeep.serving.server.pieces import Part, Piece, count_rows
from widedeep.serving.server.reasons import RequestError, reason_of
from widedeep.serving.server.request_record import RequestRecord
from widedeep.serving.server.rest import json_values
from widedeep.serving.server.rest.json_values import Text, dump, extend_list, join_members
from widedeep.serving.server.service import Service
from widedeep.serving.server.versions.registry import ServedModels
from widedeep.serving.server.versions.servable import DEFAULT_SIGNATURE, Servable

Json = dict[str, Any]
_MODEL = r"/v1/models/([^/:]+)(?:/versions/([0-9]{1,30})|/labels/([^/:]+))?"
_ROUTES = {
    "GET": re.compile(_MODEL + r"(?:/(metadata))?"),
    "POST": re.compile(_MODEL + r":(predict|classify|regress)"),
}
_TASKS = {"classify": ("Classify", inference.CLASSIFY), "regress": ("Regress", inference.REGRESS)}
_EXAMPLES_HINT = "This signature takes serialized tf.Examples, each as {'b64': ...}."
_FEATURES_HINT = "For plain values, set signature_name to 'features'."
_LISTS_HINT = "This signature takes serialized ExampleListWithContext, each as {'b64': ...}."
_NUMBER_BYTES = 14  # about what a score takes, with its share of commas and brackets


@dataclass(slots=True)
class Route:
    """A request's verb and path. `record.spec` is None if they are malformed."""

    verb: str
    path: str
    model_name: str
    record: RequestRecord


def read_route(verb: str, path: str) -> Route:
    match = _ROUTES[verb].fullmatch(path) if verb in _ROUTES else None
    if not match or int(match[2] or 0) >= 2**63:
        return Route(verb, path, _unquote(match[1]) if match else "", unrouted(verb, path))
    name, version, label, method = match.groups()
    spec = ModelSpec(name=_unquote(name))
    if version:
        spec.version.value = int(version)
    elif label:
        spec.version_label = _unquote(label)
    record = RequestRecord("REST", method or "status", verb == "POST", spec)
    return Route(verb, path, spec.name, record)


def unrouted(verb: str, path: str) -> RequestRecord:
    """The log leaves out the query, which may hold a row's values or a token."""
    start, mark, _ = path.partition("?")
    return RequestRecord("REST", f"{verb} {start}{mark}")


def answer(service: Service, route: Route, body: bytes, timeout: float) -> Text:
    record, registry = route.record, service.registry
    if (spec := record.spec) is None:
        rule = (
            "GET /v1/models/NAME or its /metadata, or POST to /v1/models/NAME:predict, :classify "
            "or :regress."
        )
        message = f"Malformed request: {route.verb} {route.path}. {rule}"
        raise RequestError(message, reason=f"Malformed request. {rule}")
    # TensorFlow Serving times status and metadata too, under an empty name.
    with service.timed(spec.name, record.call if record.is_prediction else "", "REST"):
        if record.call == "status":
            return [dump(_to_json(registry.status(spec)))]
        if record.call == "metadata":
            return [dump(_metadata(registry, spec))]
        if record.call == "predict":
            request = json_values.parse(body, json_values.decode_base64)
            return _predict(registry, spec, record, request, timeout)
        return _run_task(registry, spec, record, _read_examples(body), timeout)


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


def _predict(
    registry: ServedModels, spec: ModelSpec, record: RequestRecord, request: Json, timeout: float
) -> Text:
    name = _signature_name(request) or DEFAULT_SIGNATURE
    if ("instances" in request) == ("inputs" in request):
        raise StatusError("The body needs either 'instances' or 'inputs'.")
    by_row = "instances" in request
    with registry.lease(spec) as servable:
        record.version = servable.version
        signature = servable.signature(name)
        aliases = list(signature.outputs)

        def write(arrays: inference.Outputs, piece: Piece) -> list[bytes]:
            if by_row:
                return [dump(_rows(arrays))]
            return [dump(json_values.from_tensor(array, alias)) for alias, array in arrays.items()]

        try:
            rows, inputs = _read_inputs(request, servable, signature)
            if ranking.is_rank(servable, name):
                parts = _rank(servable, signature, inputs, by_row, timeout)
            else:
                parts = inference.run_signature(
                    servable, name, inputs, rows, aliases, timeout, write, extend_list
                )
        except StatusError as error:
            takes_examples = servable.is_widedeep and "examples" in signature.inputs
            if takes_examples and error.code is Code.INVALID_ARGUMENT:
                message = f"{_input_hint(servable, name)} {error}"
                raise RequestError(message, reason=reason_of(error)) from None
            raise
    texts = [[part] for part in parts]
    text = texts[0] if len(texts) == 1 else join_members(dict(zip(aliases, texts, strict=True)))
    return join_members({"predictions" if by_row else "outputs": text})


def _input_hint(servable: Servable, signature_name: str) -> str:
    if ranking.is_rank(servable, signature_name):
        return _LISTS_HINT
    if recommending.is_recommend(servable, signature_name):
        return _EXAMPLES_HINT
    return f"{_EXAMPLES_HINT} {_FEATURES_HINT}"


def _rank(
    servable: Servable,
    signature: Signature,
    inputs: dict[str, np.ndarray],
    by_row: bool,
    timeout: float,
) -> Sequence[Part]:
    """One JSON list of objects, or else a list for each output."""
    aliases = list(signature.outputs)
    request = ranking.RankRequest(servable, signature, inputs, aliases, _NUMBER_BYTES)
    texts = [bytearray(b"[") for _ in range(1 if by_row else len(aliases))]
    lists = request.answer(timeout, lambda array: dump(json_values.from_tensor(array)), extend_list)
    for index, of_list in enumerate(lists):
        members: dict[str, Text] = {alias: [part] for alias, part in of_list.items()}
        items = [join_members(members)] if by_row else list(members.values())
        for text, item in zip(texts, items, strict=True):
            for part in (b"," if index else b"", *item):
                text.extend(part)
    for text in texts:
        text.extend(b"]")
    return texts


def _rows(arrays: inference.Outputs) -> list[Any]:
    lengths = {array.shape[:1] for array in arrays.values()}
    if len(lengths) != 1 or lengths == {()}:
        raise StatusError("The outputs do not split into rows. Send 'inputs', not 'instances'.")
    columns = [json_values.from_tensor(array, alias) for alias, array in arrays.items()]
    if len(columns) == 1:
        return columns[0]
    return [dict(zip(arrays, row, strict=True)) for row in zip(*columns, strict=True)]


def _read_inputs(
    request: Json, servable: Servable, signature: Signature
) -> tuple[int | None, dict[str, np.ndarray]]:
    """The rows, as `count_rows` has them, and the tensors."""
    if "instances" in request:
        values = _transpose(request["instances"], signature)
    else:
        values = _name_inputs(request["inputs"], signature)
    columns = [values[alias] for alias in signature.inputs]
    rows = count_rows(servable, ([len(each)] if isinstance(each, list) else [] for each in columns))
    return rows, {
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


def _read_examples(body: bytes) -> tuple[str, Input]:
    """The signature's name, and the Examples."""
    blank: Json = {}  # shared, as each would take twenty times its text
    request, source = json_values.parse(body, lambda value: value or blank), Input()
    name, examples = _signature_name(request), request.get("examples")
    if not isinstance(examples, list) or not examples:
        raise StatusError("'examples' must be a list of objects that is not empty.")
    target = source.example_list_with_context
    json_values.fill_example(request.get("context", {}), target.context)
    for features in examples:
        json_values.fill_example(features, target.examples.add())
    return name, source


def _run_task(
    registry: ServedModels,
    spec: ModelSpec,
    record: RequestRecord,
    request: tuple[str, Input],
    timeout: float,
) -> Text:
    (name, source), (api, method) = request, _TASKS[record.call]
    with registry.lease(spec) as servable:
        record.version = servable.version
        tasks = [(name, method)]
        results = inference.run_tasks(servable, api, tasks, source, timeout, _results, extend_list)
    return join_members({"results": [*results]})


def _results(outputs: inference.Outputs) -> bytes:
    if "outputs" in outputs:
        return dump(json_values.from_tensor(outputs["outputs"]))
    rows = zip(outputs["classes"].tolist(), json_values.from_tensor(outputs["scores"]), strict=True)
    return dump(
        [
            [(label.decode(errors="replace"), score) for label, score in zip(*row, strict=True)]
            for row in rows
        ]
    )
