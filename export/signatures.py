"""Writes the SavedModel: one graph in which all signatures share one set of variables.

It is a TensorFlow 1 graph, as the Estimator's was. That allows any feature name as an input key
and the Classify and Regress method names, which `tf.saved_model.save` does not.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import input_pb2, prediction_log_pb2

from widedeep.export.explanation import Baseline, add_explanation
from widedeep.export.metadata import ExplanationTensors
from widedeep.export.pieces import PiecewiseScorer
from widedeep.export.rank import rank_outputs
from widedeep.export.recommend import ExportedCatalogue, Recommending
from widedeep.export.variables import Weights, write_variables
from widedeep.model.feature_counts import FeatureProfile
from widedeep.model.features.profile import sketched_values
from widedeep.model.features.reader import FeatureReader
from widedeep.model.network import WideDeep
from widedeep.model.retrieval.items import Items

PROFILE_TENSOR, PROFILE_SWITCH = "profile_counts:0", "count_profile:0"
VALUES_TENSOR, IDS_TENSOR = "sketched_values:0", "catalogue_ids:0"
_METHODS = {
    "predict": tf.saved_model.PREDICT_METHOD_NAME,
    "classification": tf.saved_model.CLASSIFY_METHOD_NAME,
    "regression": tf.saved_model.REGRESS_METHOD_NAME,
}
_SCHEMA_ROWS, _SCHEMA_BYTES = 8192, 64 * 2**20
# With a device's number, the optimizer gives loop bodies oneDNN's fused ops, which they cannot run.
_ANY_CPU = "/device:CPU:*"
_v1 = tf.compat.v1
WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"


class _RestoringSaver(_v1.train.Saver):  # type: ignore[name-defined]
    """Adds the ops that load the variables. To save them, it would have to hold them."""

    def save(self, *arguments: object, **options: object) -> None: ...


def write_saved_model(
    folder: Path,
    network: WideDeep,
    weights: Weights,
    profile: list[FeatureProfile],
    baseline: Baseline,
    default: str,
    predict_only: bool = False,
    catalogue: ExportedCatalogue | None = None,
) -> ExplanationTensors:
    """`serving_default` is the signature `default`."""
    arrays = catalogue.arrays if catalogue else {}
    weights = {**weights, **{f"catalogue/{name}": values for name, values in arrays.items()}}
    # A GPU cannot parse Examples, and a loop's body runs wherever its op does. Unlike a device's
    # name, a function that gives it also pins the bodies of tf.functions.
    with tf.Graph().as_default() as graph, graph.device(lambda op: _ANY_CPU):
        variables = {
            name: tf.Variable(tf.zeros(values.shape, values.dtype), name=name, trainable=False)
            for name, values in weights.items()
        }
        # This keeps loops as single ops. Expanded into Switch and Merge, they slow every call.
        functional = tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR")
        with network.using(variables), functional:
            tensors = {name: variables[f"catalogue/{name}"] for name in arrays}
            items = catalogue and Items(network.spec.reader, arrays, tensors)
            scorer = PiecewiseScorer(network, items.fill if items else None)
            signatures = _signatures(network, scorer, profile, predict_only)
            if catalogue and items:
                own = Recommending(
                    network, scorer.transform, items, tensors, catalogue.ranker_weight
                )
                users = _v1.placeholder(tf.string, [None], "users")
                signatures["recommend"] = _signature(
                    {"examples": users}, own.outputs(users, scorer)
                )
                tf.identity(tensors["ids"], IDS_TENSOR.split(":")[0])
            explanation = add_explanation(network, scorer, baseline)
        signatures["serving_default"] = signatures[default]
        builder = _v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            None,
            [tf.saved_model.SERVING],
            signatures,
            main_op=_v1.tables_initializer(),
            strip_default_attrs=True,
            saver=_RestoringSaver(sharded=True),
        )
        builder.save()
    stored = {variables[name].op.name: values for name, values in weights.items()}
    write_variables(folder / "variables" / "variables", stored)
    return explanation


def _signatures(
    network: WideDeep, scorer: PiecewiseScorer, profile: list[FeatureProfile], predict_only: bool
) -> dict[str, object]:
    spec = network.spec
    reader, head = scorer.reader, spec.head

    examples = _v1.placeholder(tf.string, [None], "examples")
    counting = _v1.placeholder_with_default(False, [], PROFILE_SWITCH.split(":")[0])
    logits, counts = scorer.score_examples(examples, profile, counting, inline=not predict_only)
    tf.identity(counts, PROFILE_TENSOR.split(":")[0])
    values = sketched_values(spec, scorer.transform, reader.from_examples(examples))
    tf.identity(values, VALUES_TENSOR.split(":")[0])
    outputs = head.predict(logits)
    signatures = {"predict": _signature({"examples": examples}, outputs)}
    if predict_only:
        return signatures
    for name, picked in head.other_signatures(outputs).items():
        signatures[name] = _signature({"inputs": examples}, picked, name)

    tensors = {
        name: _v1.placeholder(tensor.dtype, tensor.shape, "feature")
        for name, tensor in reader.tensor_specs().items()
    }
    signatures["features"] = _signature(tensors, head.predict(scorer.score_tensors(tensors)))

    if spec.schema.context:
        lists = _v1.placeholder(tf.string, [None], "lists")
        ranked = rank_outputs(lists, scorer, head, spec.schema)
        signatures["rank"] = _signature({"examples": lists}, ranked)

    schema = _repeated(spec.schema.model_dump_json(), tf.size(examples))
    return signatures | {"schema": _signature({"examples": examples}, {"schema": schema})}


def _repeated(schema: str, rows: tf.Tensor) -> tf.Tensor:
    """One copy a row, for server-side batching. Far more rows than a batch has are refused."""
    most = max(_SCHEMA_ROWS, _SCHEMA_BYTES // len(schema))
    message = f"The signature schema takes at most {most:,} rows. One is enough."
    with tf.control_dependencies([tf.raw_ops.Assert(condition=rows <= most, data=[message])]):
        return tf.fill([rows], schema)


def _signature(
    inputs: Mapping[str, tf.Tensor], outputs: Mapping[str, tf.Tensor], name: str = "predict"
) -> object:
    # With batching, TensorFlow Serving gives a tensor's values to only one of its names. Its graph
    # optimizer keeps every op that is fetched, so these stay apart.
    own = {alias: tf.identity(tensor, "output") for alias, tensor in outputs.items()}
    described = tf.nest.map_structure(_tensor_info, (inputs, own))
    return _v1.saved_model.build_signature_def(*described, _METHODS[name])


def _tensor_info(tensor: tf.Tensor) -> object:
    return _v1.TensorInfo(
        name=tensor.name, dtype=tensor.dtype.as_datatype_enum, tensor_shape=tensor.shape.as_proto()
    )


def write_warmup(folder: Path, reader: FeatureReader, signatures: Mapping[str, str]) -> None:
    """One request for each signature, of a row in which every feature is missing.

    `signatures` maps each name to the signature that it stands for.
    """
    with tf.io.TFRecordWriter(str(folder / WARMUP_FILE)) as writer:
        for alias, signature in signatures.items():
            log = prediction_log_pb2.PredictionLog()
            if signature in ("classification", "regression"):
                call = log.classify_log if signature == "classification" else log.regress_log
                request = call.request
                request.input.example_list.examples.add()
            else:
                request = log.predict_log.request
                inputs = blank_tensors(reader) if signature == "features" else {"examples": [b""]}
                if signature == "rank":
                    one = input_pb2.ExampleListWithContext(examples=[{}])
                    inputs = {"examples": [one.SerializeToString()]}
                for name, values in inputs.items():
                    request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
            request.model_spec.signature_name = alias
            writer.write(log.SerializeToString(deterministic=True))


def blank_tensors(reader: FeatureReader) -> dict[str, np.ndarray]:
    tensors = {}
    for name, spec in reader.tensor_specs().items():
        blank = b"" if spec.dtype == tf.string else np.nan
        tensors[name] = np.full([n or 1 for n in spec.shape], blank, spec.dtype.as_numpy_dtype)
    return tensors
