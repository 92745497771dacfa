"""How an import goes: read the graph, ask the Estimator, move its weights, prove, store."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from widedeep.config import Config, NumericConfig, Overrides, override, schema_of, validate
from widedeep.core import StrPath, WideDeepError, listed, logger
from widedeep.core.sampling import Reservoir, row_keys
from widedeep.data.decoding import Examples
from widedeep.data.inference.config_text import is_replaceable
from widedeep.data.inference.partial_config import PartialConfig
from widedeep.data.sources import ExampleSource, open_source
from widedeep.data.storage import scratch_beside, staged
from widedeep.export.metadata import read_metadata
from widedeep.export.variables import MappedTable
from widedeep.export.versions import open_version
from widedeep.importer.config_text import config_text
from widedeep.importer.examples import generate_examples
from widedeep.importer.graph.estimator import Estimator, read_estimator
from widedeep.importer.graph.tensors import Graph, Unreadable
from widedeep.importer.plan import imported_plan
from widedeep.importer.proof import ask_estimator, largest_difference
from widedeep.importer.weights import WeightMover
from widedeep.model.network import WideDeep
from widedeep.model.spec import NetworkSpec
from widedeep.serving.runtime import SavedModel
from widedeep.trainer.stored.inventory import spare_names
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.plan import Plan
from widedeep.trainer.stored.run import Imported, Progress, Run, Summary
from widedeep.trainer.stored.weights import ArrayRows

GENERATED_ROWS, OWN_ROWS = 2048, 50_000
_KEYS_FROM = 2048  # rows


@dataclass(frozen=True)
class ImportRequest:
    estimator: StrPath
    label: str
    data: Any = None
    overrides: Overrides = ()


def import_estimator(request: ImportRequest, folder: ModelDir) -> Path:
    """Replaces what `folder` holds, once the proof has passed. Returns the config's file."""
    with open_version(request.estimator) as (name, runtime), tf.device("CPU"):
        if read_metadata(runtime.path):
            raise WideDeepError(f"{name} is an export of widedeep. Give it as --warm_start.")
        with _refusing(name, folder, None):
            estimator = read_estimator(graph := Graph(runtime), request.label)
        with _refusing(name, folder, estimator), folder.locked():
            if estimator.faults:
                raise Unreadable(estimator.faults[0])
            partial = override(PartialConfig.model_validate(estimator.config), request.overrides)
            keys = partial.model_dump(mode="json", exclude_unset=True, exclude_none=True)
            _import(request.data, validate(Config, keys, "The import"), estimator, graph, folder)
            return _write_config(folder, "config", config_text(keys, ()))


def _import(
    data: Any, config: Config, estimator: Estimator, graph: Graph, folder: ModelDir
) -> None:
    runtime, keys = graph.runtime, estimator.keys
    generated = (generate_examples(config, keys, GENERATED_ROWS, odd) for odd in (False, True))
    usual, odd = (ask_estimator(runtime, config, e, "the generated Examples") for e in generated)
    own = None if data is None else ask_estimator(runtime, config, *_own_examples(data, config))
    runtime.close()  # so that the weights are never held twice

    plan = imported_plan(config, usual, own)
    network = WideDeep(NetworkSpec(plan.config, plan.statistics), holds_tables=False)
    with scratch_beside(folder.path / "weights") as scratch:
        weights = WeightMover(estimator.network, graph.checkpoint, network).move(scratch)
        tables = {f"{t.name}/values": MappedTable(weights[t.name]) for t in network.tables}
        with network.using(tables):
            differences = [largest_difference(network, each, True) for each in (usual, odd)]
            proof = Imported(
                tensorflow=graph.meta.meta_info_def.tensorflow_version,
                generated_rows=len(usual.examples) + len(odd.examples),
                generated_difference=max(differences),
                rows=len(own.examples) if own else 0,
                failed_rows=own.failed if own else 0,
                difference=largest_difference(network, own, False) if own else None,
                required=_required(estimator, config),
            )
        run = Run(config=config, inputs={}, resolved=plan.config)
        run.default_signature = estimator.default_signature
        _store(folder, run, plan, weights, proof)
    _warn_of_changed_calls(runtime, network)


def _required(estimator: Estimator, config: Config) -> list[str]:
    numbers = config.features_of(NumericConfig).items()
    keys = (estimator.keys[name] for name, feature in numbers if feature.default is None)
    return [key.name for key in keys if key.length and not key.default]


def _own_examples(data: Any, config: Config) -> tuple[pa.Array, str]:
    """A uniform sample of the rows, and how messages call it."""
    source, reservoir = open_source(data, config.data), Reservoir(OWN_ROWS)
    sample, seen = pa.array([], pa.large_binary()), 0
    if isinstance(source, ExampleSource):  # as they are, for the Estimator to take or to fail on
        chunks = (records for records, _ in source.records())
    else:
        chunks = (b.examples for b in source.batches(schema_of(config).features, config.data))
    for examples in chunks:
        kept, seen = reservoir.add(row_keys(seen, len(examples), 0)), seen + len(examples)
        sample = pa.concat_arrays([sample, examples.cast(sample.type)]).take(kept)
    keys = Examples(sample[:_KEYS_FROM]).names
    absent = [name for name in config.features if name not in keys]
    if len(absent) == len(config.features):
        raise WideDeepError(f"{source.name} has none of the Estimator's keys: {listed(absent)}.")
    if absent:
        logger.warning("Hardly a row of %s has %s.", source.name, listed(absent))
    return sample, f"the rows of {source.name}"


def _store(
    folder: ModelDir, run: Run, plan: Plan, weights: dict[str, np.ndarray], proof: Imported
) -> None:
    folder.clear()
    name = next(each for each in spare_names("final-0") if not folder.has_weights(each))
    folder.write_plan(plan)
    folder.write_weights(name, {key: ArrayRows(values) for key, values in weights.items()})
    summary = Summary(rows=0, steps=0, finished=True, best_step=0, curve=[], imported=proof)
    folder.write_summary(summary)
    folder.write_run(run.model_copy(update={"progress": Progress(final=name)}))


def _warn_of_changed_calls(runtime: SavedModel, network: WideDeep) -> None:
    """A receiver or a model_fn of the user's own may have other names than the stock ones."""
    head = network.spec.head
    outputs = head.predict(tf.zeros([1, head.width]))
    ours = {"predict": outputs, **head.other_signatures(outputs)}
    for name, signature in runtime.signatures.items():
        if name == "serving_default" or name.startswith("__"):
            continue
        wanted = "examples" if name == "predict" else "inputs"
        if name not in ours:
            logger.warning("An export will not have the signature %r.", name)
        elif lost := sorted(signature.outputs.keys() - ours[name].keys()):
            logger.warning("An export's %s will not have the output %s.", name, ", ".join(lost))
        elif (key := next(iter(signature.inputs))) != wanted:
            logger.warning(
                "Callers of %s will have to name its input %r, not %r.", name, wanted, key
            )


@contextmanager
def _refusing(name: str, folder: ModelDir, estimator: Estimator | None) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        faults = (estimator and estimator.faults) or [str(error)]
        more = f" ({len(faults) - 1} more in the config)" if faults[1:] else ""
        message = f"{name} cannot be imported: {faults[0]}{more}."
        if estimator:
            file = _write_config(folder, "partial", config_text(estimator.config, faults))
            message += f" What could be read is in {file}. Train afresh with it as --config."
        raise WideDeepError(message) from None


def _write_config(folder: ModelDir, stem: str, text: str) -> Path:
    """A config that the user has edited stays."""
    files = (folder.path / name for name in spare_names(stem, ".toml"))
    with staged(file := next(f for f in files if is_replaceable(f, "import"))) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return file
