"""From a model directory to a published version."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import input_pb2

from widedeep.config.events import RANKER_WEIGHT
from widedeep.core import Schema, StrPath, WideDeepError, logger, task_of
from widedeep.core.schema import FRACTION_PREFIX
from widedeep.data.events.catalogue import Catalogue
from widedeep.data.learned_rows import samples_file
from widedeep.data.progress import stage
from widedeep.data.storage import Location, locate
from widedeep.export.explanation import baseline_of
from widedeep.export.lineage.listing import read_lineage
from widedeep.export.lineage.records import now, write_paths
from widedeep.export.metadata import (
    METADATA_FILE,
    ROWS_FILE,
    CatalogueInfo,
    ExportedConfig,
    ExportMetadata,
    ExportSource,
    Profile,
    check_default_signature,
    read_metadata,
)
from widedeep.export.recommend import ExportedCatalogue
from widedeep.export.signatures import (
    IDS_TENSOR,
    PROFILE_SWITCH,
    PROFILE_TENSOR,
    VALUES_TENSOR,
    blank_tensors,
    write_saved_model,
    write_warmup,
)
from widedeep.export.variables import exported_weights, trained_tables
from widedeep.export.versions import list_versions, publish, version_path
from widedeep.model.feature_counts import without_text
from widedeep.model.features.profile import sketched_features
from widedeep.model.features.transform import Encoded
from widedeep.model.network import WideDeep
from widedeep.model.sketches import ScoreCounts, count_scores
from widedeep.model.spec import NetworkSpec
from widedeep.serving.runtime.checker import ExpectedCall, verifying
from widedeep.serving.server.versions.checksums import write_checksums
from widedeep.trainer.input.sample import Sample
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.run import best_metrics
from widedeep.trainer.stored.trained import TrainedModel, holds_model_id
from widedeep.trainer.stored.weights import in_pieces

_CHECK_ROWS, _RANK_CHECKS, _RECOMMEND_CHECKS = 256, 32, 8
_SCORED_AT_ONCE = 1024


class Exporter:
    def __init__(
        self,
        trained: TrainedModel,
        table_bits: int = 32,
        layer: Any = None,
        items: Catalogue | None = None,
    ) -> None:
        """`layer` is the user's own, if the model was trained with one. `items` are those to offer
        in place of the ones that it was trained with.
        """
        self._model, self._table_bits, self._layer = trained, table_bits, layer
        self._spec = NetworkSpec(trained.run.resolved, trained.plan.statistics)
        for name, values in trained.weights.items():
            if not all(np.isfinite(piece).all() for piece in in_pieces(values)):
                raise WideDeepError(f"The weights {name} are not finite, so nothing was exported.")
        self.model_id = trained.model_id(table_bits)
        self._catalogue = trained.plan.events and trained.plan.events.catalogue
        if self._catalogue and items:
            self._catalogue = self._catalogue.offering(items)
        self._reader = self._spec.reader
        self._exported: ExportedCatalogue | None = None

    def publish_once(self, root: StrPath, default_signature: str | None = None) -> Path | str:
        """Publishes the model, unless the live version of `root` holds it with this signature."""
        if numbers := list_versions(root):
            version = locate(version_path(root, numbers[-1]))
            signature = (metadata := _metadata(version)) and metadata.default_signature
            if (default_signature or signature) == signature and self._is_exported_as(version):
                logger.info("%s holds this model already.", version)
                return version.as_given()
        return self.publish(root, default_signature)

    def publish(self, root: StrPath, default_signature: str | None = None) -> Path | str:
        """Unless one is given, it keeps the default signature, on which callers may rely."""
        before, inherited = _last_default(root), self._model.run.default_signature
        if not default_signature and before and inherited not in (None, before):
            logger.warning(
                f"serving_default stays {before}, as in {root}. This model was started from one "
                f"whose callers need --default_signature {inherited}, if they name no signature."
            )
        default_signature = default_signature or before or inherited or "predict"
        check_default_signature(default_signature, self._spec.schema)
        if before not in (None, default_signature):
            logger.warning(
                f"serving_default changes from {before} to {default_signature}, which breaks "
                f"callers that name no signature. --default_signature {before} would keep it."
            )
        schema = self._spec.schema
        lists = [field.name for field in schema.features if field.list and not field.length]
        if default_signature == "features" and lists:
            logger.warning(
                f"If TensorFlow Serving batches requests, all callers must pad {', '.join(lists)} "
                "to one length. See docs/export.md."
            )
        return publish(partial(self._write_checked, locate(root), default_signature), root)

    def write_for_scoring(self, folder: Path) -> None:
        """What this process needs to score and explain: no other signature, and no check."""
        metadata = self._write(folder, network := self._network(), "predict", predict_only=True)
        self._with_score_counts(metadata, network).write(folder)

    def _is_exported_as(self, version: Location) -> bool:
        """A warm start from the version must also still find the model."""
        with suppress(WideDeepError):  # it is damaged, or its directory is gone
            lineage = read_lineage(version)
            if lineage.model_id == self.model_id and (folder := lineage.model_dir):
                is_ours = folder == self._model.absolute_path
                return is_ours or holds_model_id(ModelDir(folder), self.model_id, self._table_bits)
        return False

    def _write_checked(self, root: Location, default: str, folder: Path) -> None:
        with stage("Exporting"), verifying(folder) as verify:
            metadata = self._write(folder, network := self._network(), default)
            with (
                tf.device("CPU"),
                network.using(trained_tables(network, self._model, self._table_bits)),
            ):
                calls = self._expected_calls(network)
            signatures = {call.signature: call.signature for call in calls}
            signatures["serving_default"] = default
            calls += [
                c._replace(signature="serving_default") for c in calls if c.signature == default
            ]
            write_warmup(folder, self._spec.reader, signatures)
            verify(calls)
            metadata = self._with_score_counts(metadata, network)
        replace(metadata, source=self._source(root)).write(folder)
        if samples := self._model.plan.learned_rows:
            (folder / ROWS_FILE).write_bytes(samples_file(samples))
        write_checksums(folder)

    def _source(self, root: Location) -> ExportSource:
        origin = self._model.run.origin
        paths = {"model_dir": self._model.absolute_path, "origin": origin.model_dump()}
        return ExportSource(
            exported=now(),
            table_bits=self._table_bits,
            origin=origin.without_paths(),
            paths=write_paths(root, paths),
        )

    def _network(self) -> WideDeep:
        with tf.device("CPU"):  # a GPU's products round more coarsely than the check allows
            return self._model.network(self._layer, holds_tables=False)

    def _write(
        self, folder: Path, network: WideDeep, default: str, predict_only: bool = False
    ) -> ExportMetadata:
        model, profile = self._model, without_text(self._model.plan.profile, self._spec.config)
        with tf.device("CPU"):
            weights = exported_weights(network, model, self._table_bits)
            with network.using(trained_tables(network, model)):
                baseline = baseline_of(network, model.plan.sample[:_CHECK_ROWS])
            with network.using(trained_tables(network, model, self._table_bits)):
                info = self._read_catalogue(network)
        explanation = write_saved_model(
            folder, network, weights, profile, baseline, default, predict_only, self._exported
        )
        (folder / METADATA_FILE).parent.mkdir()
        return ExportMetadata(
            model_id=self.model_id,
            schema=self._spec.schema,
            config=ExportedConfig(**model.plan.config.model_dump(mode="json", exclude_none=True)),
            training=model.summary,
            profile=Profile(
                tensor=PROFILE_TENSOR,
                switch=PROFILE_SWITCH,
                features=[*profile],
                values_tensor=VALUES_TENSOR,
                sketched=sketched_features(self._spec),
            ),
            default_signature=default,
            explanation=explanation,
            catalogue=info,
        )

    def _with_score_counts(self, metadata: ExportMetadata, network: WideDeep) -> ExportMetadata:
        tables = trained_tables(network, self._model, self._table_bits)
        with tf.device("CPU"), network.using(tables):
            scores = self._score_counts(network)
        return replace(metadata, profile=metadata.profile.model_copy(update={"scores": scores}))

    def _read_catalogue(self, network: WideDeep) -> CatalogueInfo | None:
        """Computes the items' vectors. From then on, an Example's item features are filled in."""
        if not (catalogue := self._catalogue):
            return None
        weight = best_metrics(self._model.summary).get(RANKER_WEIGHT, 0.0)
        self._exported = ExportedCatalogue.of(network, catalogue, weight)
        self._reader = self._spec.reader.filled_by(self._exported.items.fill)
        new = int((catalogue.counts[: catalogue.offered] == 0).sum())
        return CatalogueInfo(
            items=catalogue.offered,
            new_items=new,
            ranker_weight=weight,
            checksum=catalogue.checksum(),
            ids_tensor=IDS_TENSOR,
        )

    def _encode(self, examples: list[bytes]) -> Encoded:
        return self._spec.transform(self._reader.from_examples(tf.constant(examples)))

    def _score_sample(self, network: WideDeep, rows: slice) -> dict[str, tf.Tensor]:
        """As new rows would score: by a member and by encodings that have not seen their labels."""
        plan, spec = self._model.plan, self._spec
        batch, inputs = self._encode(plan.sample[rows]), plan.encodings.sample_inputs
        for part, each in spec.layout.encodings.items() if inputs else ():
            batch[part] = tf.concat([inputs[number][rows] for number in each.numbers], 1)
        folds = plan.sample_folds[rows]
        member = tf.constant(folds % spec.members) if len(folds) else None
        return spec.head.predict(network(batch, member=member))

    def _score_counts(self, network: WideDeep) -> dict[str, ScoreCounts]:
        if not self._model.plan.profile:  # an import that saw no rows has a generated sample
            return {}
        spec, sample, counts = self._spec, self._model.plan.sample, {}
        starts = range(0, len(sample), _SCORED_AT_ONCE)
        parts = [self._score_sample(network, slice(at, at + _SCORED_AT_ONCE)) for at in starts]
        requests = Sample.of(tf.constant(sample), spec.schema).requests
        for label, name in spec.score_outputs.items():
            task = task_of(spec.config.labels[label])
            scores = np.concatenate([task.one_score(part[name].numpy()) for part in parts])
            counts[label] = count_scores(scores, requests)
        return counts

    def _expected_calls(self, network: WideDeep) -> list[ExpectedCall]:
        """What the network answers from its trained weights, for every signature."""
        spec, examples = self._spec, [*self._model.plan.sample[:_CHECK_ROWS], b""]
        outputs = spec.head.predict(network(self._encode(examples)))
        # A near tie may fall either way, so the chosen class is not compared.
        scores, scale = {}, {"outputs": spec.head.scale}
        for label, name in spec.score_outputs.items():
            scores[name], scale[name] = outputs[name].numpy(), spec.head.heads[label].scale
        calls = [ExpectedCall("predict", {"examples": examples}, scores, scale)]
        for name, picked in spec.head.other_signatures(outputs).items():
            expected = {key: tensor.numpy() for key, tensor in picked.items()}
            calls.append(ExpectedCall(name, {"inputs": examples}, expected, scale))
        if spec.schema.context:
            calls.append(_rank_call(spec.schema, examples[:_RANK_CHECKS], scores, scale))
        if self._exported:
            users = examples[-_RECOMMEND_CHECKS:]
            expected = {"scores": self._exported.recommend(network, users)["scores"].numpy()}
            calls.append(ExpectedCall("recommend", {"examples": users}, expected, {"scores": 10.0}))
        blank = {name: values[-1:] for name, values in scores.items()}
        schema = np.array([spec.schema.model_dump_json().encode()], object)
        calls.append(ExpectedCall("features", blank_tensors(spec.reader), blank, scale))
        return [*calls, ExpectedCall("schema", {"examples": [b""]}, {"schema": schema})]


def _rank_call(
    schema: Schema, examples: list[bytes], scores: dict[str, np.ndarray], scales: dict[str, float]
) -> ExpectedCall:
    """Each Example as a context with two like candidates."""
    lists = []
    for serialized in examples:
        message = input_pb2.ExampleListWithContext()
        candidate = message.examples.add()
        for name, feature in tf.train.Example.FromString(serialized).features.feature.items():
            side = (
                message.context
                if name.removeprefix(FRACTION_PREFIX) in schema.context
                else candidate
            )
            side.features.feature[name].CopyFrom(feature)
        message.examples.append(candidate)
        lists.append(message.SerializeToString())
    expected = {name: values[: len(lists), None].repeat(2, 1) for name, values in scores.items()}
    return ExpectedCall("rank", {"examples": lists}, expected, scales)


def _metadata(version: Location) -> ExportMetadata | None:
    """None if widedeep did not export the version, or if it is damaged."""
    with suppress(WideDeepError):
        return read_metadata(version)
    return None


def _last_default(root: StrPath) -> str | None:
    """The default signature of widedeep's last export to `root`."""
    versions = sorted(locate(root).numbered().items(), reverse=True)
    found = (_metadata(version) for _, version in versions)
    return next((metadata.default_signature for metadata in found if metadata), None)
