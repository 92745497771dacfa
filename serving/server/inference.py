"""Predict, Classify, Regress and MultiInference on one servable."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from tensorflow.core.example.example_pb2 import Example
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow_serving.apis.classification_pb2 import (
    ClassificationRequest,
    ClassificationResponse,
    ClassificationResult,
)
from tensorflow_serving.apis.inference_pb2 import (
    InferenceResult,
    MultiInferenceRequest,
    MultiInferenceResponse,
)
from tensorflow_serving.apis.input_pb2 import Input
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse
from tensorflow_serving.apis.regression_pb2 import (
    RegressionRequest,
    RegressionResponse,
    RegressionResult,
)

from widedeep.serving.runtime import Code, Signature, StatusError
from widedeep.serving.server import ranking, recommending, tensor_protos
from widedeep.serving.server.batching import Feeds
from widedeep.serving.server.pieces import Part, Piece, Timeout, count_rows, in_pieces, run_piece
from widedeep.serving.server.versions.servable import DEFAULT_SIGNATURE, Servable
from widedeep.serving.server.wire import MAP_KEY, MAP_VALUE, Serialized, as_field

CLASSIFY, REGRESS = "tensorflow/serving/classify", "tensorflow/serving/regress"
MAX_UNSENT_VALUES = 500_000  # that the tensors' shapes ask for and the request leaves out
_NUMBER_BYTES = 4  # what a score takes in a reply
Outputs = dict[str, np.ndarray]


def predict(servable: Servable, request: PredictRequest, timeout: Timeout) -> Serialized:
    name = request.model_spec.signature_name or DEFAULT_SIGNATURE
    signature = servable.signature(name, Code.FAILED_PRECONDITION)
    protos, defaults = dict(request.inputs), servable.defaults[name]
    if protos.keys() | defaults.keys() != signature.inputs.keys():
        raise StatusError(
            f"Signature {name!r} takes the inputs {list(signature.inputs)}, not {sorted(protos)}."
        )
    aliases = request.output_filter[:] or list(signature.outputs)
    if len(signature.outputs.keys() & aliases) != len(aliases):
        raise StatusError(
            f"output_filter may name each of {list(signature.outputs)} once, but is {aliases}."
        )
    rows = count_rows(servable, map(tensor_protos.shape_of, protos.values()))
    inputs = defaults | _decode(servable, protos)

    def write(outputs: Outputs, piece: Piece) -> list[bytes]:
        arrays = outputs.values()
        if piece is ...:
            return [tensor_protos.encode(array, array.shape) for array in arrays]
        return [
            tensor_protos.encode(array, None if piece.start else (rows or 0, *array.shape[1:]))
            for array in arrays
        ]

    if ranking.is_rank(servable, name):
        tensors = _rank(servable, signature, inputs, aliases, timeout)
    else:
        tensors = run_signature(servable, name, inputs, rows, aliases, timeout, write)
    response = PredictResponse()
    servable.describe(response.model_spec, name)
    parts: list[Part] = [response.SerializeToString()]
    for alias, tensor in zip(aliases, tensors, strict=True):
        entry = as_field(MAP_KEY, alias.encode()) + as_field(MAP_VALUE, tensor)
        parts += as_field(response.OUTPUTS_FIELD_NUMBER, *entry)
    return Serialized(parts)


def _rank(
    servable: Servable, signature: Signature, inputs: Feeds, aliases: list[str], timeout: Timeout
) -> Sequence[Part]:
    request, tensors = ranking.RankRequest(servable, signature, inputs, aliases, _NUMBER_BYTES), {}
    for alias in aliases:
        nothing = np.empty(0, signature.outputs[alias].dtype)
        tensors[alias] = bytearray(tensor_protos.encode(nothing, request.shape_of(alias)))
    write = functools.partial(tensor_protos.encode, shape=None)
    for of_list in request.answer(timeout, write, bytearray.extend):
        for alias, values in of_list.items():
            tensors[alias] += values
    return list(tensors.values())


def _decode(servable: Servable, protos: Mapping[str, TensorProto]) -> Feeds:
    servable.check_size(sum(map(tensor_protos.filled_size, protos.values())))
    if servable.is_widedeep:  # in whose graph a value takes far more than its own size
        unsent = {alias: tensor_protos.unsent_values(proto) for alias, proto in protos.items()}
        if sum(unsent.values()) > MAX_UNSENT_VALUES:
            raise StatusError(
                f"The shapes ask for over {MAX_UNSENT_VALUES:,} values that the request does not "
                f"hold, most of them in {max(unsent, key=unsent.__getitem__)!r}.",
                Code.RESOURCE_EXHAUSTED,
            )
    return {alias: tensor_protos.decode(proto) for alias, proto in protos.items()}


def run_signature(
    servable: Servable,
    name: str,
    inputs: Feeds,
    rows: int | None,
    aliases: list[str],
    timeout: Timeout,
    write: Callable[[Outputs, Piece], list[bytes]],
    append: Callable[[bytearray, bytes], None] = bytearray.extend,
) -> Sequence[Part]:
    """Runs any signature but `rank`. `write` serializes a piece, and `append` joins the pieces."""
    signature = servable.signature(name)
    servable.warn_if_unbatchable(signature, inputs)
    fetches = [signature.outputs[alias].name for alias in aliases]
    k = recommending.largest_k(inputs) if recommending.is_recommend(servable, name) else 0

    def answer(piece: Piece, left: Timeout) -> list[bytes]:
        feeds = {signature.inputs[alias].name: value[piece] for alias, value in inputs.items()}
        arrays = run_piece(servable, "Predict", feeds, fetches, left, k)
        if k:
            arrays = [recommending.fit_width(array, k) for array in arrays]
        return write(dict(zip(aliases, arrays, strict=True)), piece)

    if k:  # These Examples are users without an item, so they are no rows of the traffic.
        step = recommending.piece_users(servable)
        return in_pieces(servable, rows, timeout, answer, append, step, k)
    parts = in_pieces(servable, rows, timeout, answer, append)
    if servable.traffic:
        servable.traffic.add_inputs(name, inputs)
    return parts


def classify(servable: Servable, request: ClassificationRequest, timeout: Timeout) -> Serialized:
    name, response = request.model_spec.signature_name, ClassificationResponse()
    (result,) = run_tasks(servable, "Classify", [(name, CLASSIFY)], request.input, timeout, _result)
    servable.describe(response.model_spec, name)
    return Serialized(
        [response.SerializeToString(), *as_field(response.RESULT_FIELD_NUMBER, result)]
    )


def regress(servable: Servable, request: RegressionRequest, timeout: Timeout) -> Serialized:
    name, response = request.model_spec.signature_name, RegressionResponse()
    (result,) = run_tasks(servable, "Regress", [(name, REGRESS)], request.input, timeout, _result)
    servable.describe(response.model_spec, name)
    return Serialized(
        [response.SerializeToString(), *as_field(response.RESULT_FIELD_NUMBER, result)]
    )


def multi_inference(
    servable: Servable, request: MultiInferenceRequest, timeout: Timeout
) -> Serialized:
    names = {task.model_spec.name for task in request.tasks}
    if len(names) != 1 or "" in names:
        raise StatusError(f"All tasks must name one model, not {sorted(names)}.")
    signatures = [task.model_spec.signature_name or DEFAULT_SIGNATURE for task in request.tasks]
    tasks = list(zip(signatures, [task.method_name for task in request.tasks], strict=True))
    if len(dict(tasks)) != len(tasks):
        raise StatusError("Two tasks use the same signature.")
    results = run_tasks(servable, "MultiInference", tasks, request.input, timeout, _result)
    parts = []
    for (name, method), result in zip(tasks, results, strict=True):
        entry = InferenceResult()
        servable.describe(entry.model_spec, name)
        if method == CLASSIFY:
            field = as_field(entry.CLASSIFICATION_RESULT_FIELD_NUMBER, result)
        else:
            field = as_field(entry.REGRESSION_RESULT_FIELD_NUMBER, result)
        number = MultiInferenceResponse.RESULTS_FIELD_NUMBER
        parts += as_field(number, entry.SerializeToString(), *field)
    return Serialized(parts)


def run_tasks(
    servable: Servable,
    api: str,
    tasks: list[tuple[str, str]],
    source: Input,
    timeout: Timeout,
    write: Callable[[Outputs], bytes],
    append: Callable[[bytearray, bytes], None] = bytearray.extend,
) -> Sequence[Part]:
    """Runs all (signature, method) pairs together, and returns each one's serialized result.

    `write` is given a piece's `classes` and `scores`, both [rows, classes]; or `outputs`, [rows].
    """
    plans = [_plan(servable, name, method) for name, method in tasks]
    fetches = sorted({tensor for _, outputs in plans for tensor in outputs.values()})
    examples = source.example_list.examples or source.example_list_with_context.examples
    if not examples:
        raise StatusError("The input has no Examples.")
    rows = count_rows(servable, [[len(examples)]])
    context = source.example_list_with_context.context.SerializeToString()
    servable.check_size(len(context) * len(examples))

    strings = np.empty(0, object)  # of the latest piece

    def serialize(picked: Iterable[Example]) -> list[bytes]:
        # Joined messages merge, and for a key in both the later one wins.
        return [context + example.SerializeToString() for example in picked]

    def take(positions: Sequence[int]) -> list[bytes]:
        if len(strings) == len(examples):
            return [strings[at] for at in positions]
        return serialize(examples[at] for at in positions)

    def answer(piece: Piece, left: Timeout) -> list[bytes]:
        nonlocal strings
        strings = np.array(serialize(examples if piece is ... else examples[piece]), object)
        arrays = run_piece(servable, api, {feed: strings for feed, _ in plans}, fetches, left)
        by_tensor, parts = dict(zip(fetches, arrays, strict=True)), []
        for (_, method), (_, names) in zip(tasks, plans, strict=True):
            check = _classifications if method == CLASSIFY else _regressions
            outputs = {alias: by_tensor[name] for alias, name in names.items()}
            parts.append(write(check(outputs, len(strings))))
        return parts

    results = in_pieces(servable, rows, timeout, answer, append)
    if servable.traffic:
        servable.traffic.add("predict", len(examples), len(context) * len(examples), take)
    return results


def _plan(servable: Servable, name: str, method: str) -> tuple[str, dict[str, str]]:
    """The tensor that a task feeds, and those that it fetches, by alias."""
    signature = servable.signature(name)
    outputs = signature.outputs.keys()
    if method == CLASSIFY:
        aliases, rule = outputs & {"classes", "scores"}, "'classes' or 'scores'"
        fits = bool(aliases) and len(outputs) <= 2
    elif method == REGRESS:
        aliases, rule = {"outputs"}, "'outputs'"
        fits = outputs == aliases
    else:
        raise StatusError(f"The method_name {method!r} is not supported.", Code.UNIMPLEMENTED)
    if signature.inputs.keys() != {"inputs"} or not fits:
        raise StatusError(
            f"{method} needs a signature from 'inputs' to {rule}, but "
            f"{name or DEFAULT_SIGNATURE!r} goes from {list(signature.inputs)} to {list(outputs)}. "
            "Name another in signature_name."
        )
    return signature.inputs["inputs"].name, {key: signature.outputs[key].name for key in aliases}


def _classifications(outputs: Outputs, rows: int) -> Outputs:
    shape = next(iter(outputs.values())).shape
    classes = outputs.get("classes", np.full(shape, b"", object))
    scores = outputs.get("scores", np.zeros(shape, np.float32))
    if len(shape) != 2 or shape[0] != rows or classes.shape != scores.shape:
        shapes = {alias: list(array.shape) for alias, array in outputs.items()}
        raise StatusError(f"Classify needs outputs of one shape, [{rows}, classes], not {shapes}.")
    if classes.dtype != object or scores.dtype != np.float32:
        raise StatusError("Classify needs string classes and float32 scores.")
    return {"classes": classes, "scores": scores}


def _regressions(outputs: Outputs, rows: int) -> Outputs:
    values = outputs["outputs"]
    if values.dtype != np.float32 or values.shape not in {(rows,), (rows, 1)}:
        raise StatusError(
            f"Regress needs a float32 output of shape [{rows}] or [{rows}, 1], "
            f"not {values.dtype} {list(values.shape)}."
        )
    return {"outputs": values.ravel()}


def _result(outputs: Outputs) -> bytes:
    if "outputs" in outputs:
        regressions = RegressionResult()
        for value in outputs["outputs"].tolist():
            regressions.regressions.add(value=value)
        return regressions.SerializeToString()
    result = ClassificationResult()
    for labels, scores in zip(outputs["classes"].tolist(), outputs["scores"].tolist(), strict=True):
        row = result.classifications.add()
        for label, score in zip(labels, scores, strict=True):
            row.classes.add(label=label.decode(errors="replace"), score=score)
    return result.SerializeToString()
