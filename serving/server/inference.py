"""Predict, Classify, Regress and MultiInference on one servable."""

import numpy as np
from tensorflow_serving.apis import classification_pb2, inference_pb2, predict_pb2, regression_pb2
from tensorflow_serving.apis.input_pb2 import Input

from widedeep.serving.runtime import Code, Signature, StatusError
from widedeep.serving.server import tensor_protos
from widedeep.serving.server.batching import Feeds
from widedeep.serving.server.versions.servable import DEFAULT_SIGNATURE, Servable

CLASSIFY, REGRESS = "tensorflow/serving/classify", "tensorflow/serving/regress"
Outputs = dict[str, np.ndarray]
Timeout = float | None  # in seconds


def predict(
    servable: Servable, request: predict_pb2.PredictRequest, timeout: Timeout
) -> predict_pb2.PredictResponse:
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
    servable.check_size(sum(map(tensor_protos.filled_size, protos.values())))
    inputs = defaults | {alias: tensor_protos.decode(proto) for alias, proto in protos.items()}
    response = predict_pb2.PredictResponse()
    servable.describe(response.model_spec, name)
    for alias, array in run_signature(servable, signature, inputs, aliases, timeout).items():
        tensor_protos.encode(array, response.outputs[alias])
    return response


def run_signature(
    servable: Servable, signature: Signature, inputs: Feeds, aliases: list[str], timeout: Timeout
) -> Outputs:
    feeds = {signature.inputs[alias].name: value for alias, value in inputs.items()}
    fetches = [signature.outputs[alias].name for alias in aliases]
    return dict(zip(aliases, servable.run("Predict", feeds, fetches, timeout), strict=True))


def classify(
    servable: Servable, request: classification_pb2.ClassificationRequest, timeout: Timeout
) -> classification_pb2.ClassificationResponse:
    name = request.model_spec.signature_name
    rows, (outputs,) = _run_tasks(servable, "Classify", [(name, CLASSIFY)], request.input, timeout)
    response = classification_pb2.ClassificationResponse()
    servable.describe(response.model_spec, name)
    _write_classifications(outputs, rows, response.result)
    return response


def regress(
    servable: Servable, request: regression_pb2.RegressionRequest, timeout: Timeout
) -> regression_pb2.RegressionResponse:
    name = request.model_spec.signature_name
    rows, (outputs,) = _run_tasks(servable, "Regress", [(name, REGRESS)], request.input, timeout)
    response = regression_pb2.RegressionResponse()
    servable.describe(response.model_spec, name)
    _write_regressions(outputs, rows, response.result)
    return response


def multi_inference(
    servable: Servable, request: inference_pb2.MultiInferenceRequest, timeout: Timeout
) -> inference_pb2.MultiInferenceResponse:
    names = {task.model_spec.name for task in request.tasks}
    if len(names) != 1 or "" in names:
        raise StatusError(f"All tasks must name one model, not {sorted(names)}.")
    signatures = [task.model_spec.signature_name or DEFAULT_SIGNATURE for task in request.tasks]
    tasks = list(zip(signatures, [task.method_name for task in request.tasks], strict=True))
    if len(dict(tasks)) != len(tasks):
        raise StatusError("Two tasks use the same signature.")
    rows, outputs = _run_tasks(servable, "MultiInference", tasks, request.input, timeout)
    response = inference_pb2.MultiInferenceResponse()
    for (name, method), task_outputs in zip(tasks, outputs, strict=True):
        result = response.results.add()
        servable.describe(result.model_spec, name)
        if method == CLASSIFY:
            _write_classifications(task_outputs, rows, result.classification_result)
        else:
            _write_regressions(task_outputs, rows, result.regression_result)
    return response


def _run_tasks(
    servable: Servable, api: str, tasks: list[tuple[str, str]], source: Input, timeout: Timeout
) -> tuple[int, list[Outputs]]:
    """Runs the graph once for all (signature, method) pairs. Returns the row count too."""
    plans = [_plan(servable, name, method) for name, method in tasks]
    examples = _serialize_examples(servable, source)
    fetches = sorted({tensor for _, outputs in plans for tensor in outputs.values()})
    arrays = servable.run(api, {feed: examples for feed, _ in plans}, fetches, timeout)
    by_tensor = dict(zip(fetches, arrays, strict=True))
    results = [{alias: by_tensor[name] for alias, name in names.items()} for _, names in plans]
    return len(examples), results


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


def _serialize_examples(servable: Servable, source: Input) -> np.ndarray:
    examples = source.example_list.examples or source.example_list_with_context.examples
    if not examples:
        raise StatusError("The input has no Examples.")
    context = source.example_list_with_context.context.SerializeToString()
    servable.check_size(len(context) * len(examples))
    # Joined messages merge, and for a key in both the later one wins.
    return np.array([context + example.SerializeToString() for example in examples], object)


def _write_classifications(
    outputs: Outputs, rows: int, result: classification_pb2.ClassificationResult
) -> None:
    shape = next(iter(outputs.values())).shape
    classes = outputs.get("classes", np.full(shape, b"", object))
    scores = outputs.get("scores", np.zeros(shape, np.float32))
    if len(shape) != 2 or shape[0] != rows or classes.shape != scores.shape:
        shapes = {alias: list(array.shape) for alias, array in outputs.items()}
        raise StatusError(f"Classify needs outputs of one shape, [{rows}, classes], not {shapes}.")
    if classes.dtype != object or scores.dtype != np.float32:
        raise StatusError("Classify needs string classes and float32 scores.")
    for labels, values in zip(classes.tolist(), scores.tolist(), strict=True):
        row = result.classifications.add()
        for label, score in zip(labels, values, strict=True):
            row.classes.add(label=label.decode(errors="replace"), score=score)


def _write_regressions(
    outputs: Outputs, rows: int, result: regression_pb2.RegressionResult
) -> None:
    values = outputs["outputs"]
    if values.dtype != np.float32 or values.shape not in {(rows,), (rows, 1)}:
        raise StatusError(
            f"Regress needs a float32 output of shape [{rows}] or [{rows}, 1], "
            f"not {values.dtype} {list(values.shape)}."
        )
    for value in values.ravel().tolist():
        result.regressions.add(value=value)
