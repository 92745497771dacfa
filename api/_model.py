"""A model to hold, and measuring one: `load`, `Model`, `evaluate` and `drift`."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from widedeep.config import Overrides, schema_of
from widedeep.core import Schema, StrPath, WideDeepError
from widedeep.core.schema import DEFAULT_K
from widedeep.data.progress import stage
from widedeep.data.storage import locate
from widedeep.evaluation.drift.run import measure_drift
from widedeep.evaluation.evaluator import EvaluationRequest
from widedeep.evaluation.exported_model import ExportedModel, load_model, open_model
from widedeep.evaluation.inputs import Names
from widedeep.evaluation.recommendations.batch import recommendation_frame
from widedeep.evaluation.recommendations.evaluator import evaluator_for
from widedeep.evaluation.report.notebook import DriftResult, Evaluation
from widedeep.export.versions import check_export_dir
from widedeep.model.tensorflow_import import import_tensorflow
from widedeep.serving.runtime import SavedModel
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.trained import TrainedModel

if TYPE_CHECKING:
    import keras
    import pandas as pd

    from widedeep.evaluation.report.notebook import Evaluation
    from widedeep.export.exporter import Exporter


def load(path: StrPath, *, network: Any = None) -> "Model":
    """Loads a model directory, an export's version folder, or its parent's live version.

        model = api.load("out/export")
        scores = model.predict(frame)

    A model directory that was trained with `network` needs the same layer here. An export does not.
    """
    if ModelDir.is_at(path):
        trained = TrainedModel.read(ModelDir(path))
        trained.check_layer_is_given(network)
        return Model(trained, network)
    if network is not None:
        raise WideDeepError(f"network= is for a model directory, and {path} is none.")
    return Model(load_model(path))


class Model:
    """A trained model, from `load` or `TrainResult.model`. It always scores as its export does.

    `data` is a DataFrame, whose index the results keep, or anything else that `train` takes.
    `set` gives table options for a file, such as `{"data.decimal": ","}`.
    """

    def __init__(self, source: TrainedModel | ExportedModel, network: Any = None) -> None:
        self._source, self._layer = source, network

    @property
    def schema(self) -> Schema | None:
        """The features and labels. None for a SavedModel that widedeep did not export."""
        source = self._source
        return schema_of(source.run.resolved) if isinstance(source, TrainedModel) else source.schema

    def predict(self, data: Any, *, keep: Names = (), set: Overrides = ()) -> "pd.DataFrame":
        """The columns `keep`, then `prediction` and any probabilities, as `widedeep predict`."""
        from widedeep.evaluation.predictions.tables import prediction_frame

        return prediction_frame(self._exported, data, keep, set)

    def explain(
        self, data: Any, *, label: str | None = None, class_name: Any = None, set: Overrides = ()
    ) -> "pd.DataFrame":
        """Each input's contribution to the logit, and `baseline`. A row adds up to its logit.

        Args:
            label: Which of several labels to explain. By default it is the first.
            class_name: Whose logit to explain, of three or more classes. By default it is that of
                each row's predicted class.
        """
        from widedeep.evaluation.predictions.tables import explanation_frame

        return explanation_frame(self._exported, data, label, class_name, set)

    def recommend(
        self, events: Any, users: Any = None, k: int = DEFAULT_K, *, set: Overrides = ()
    ) -> "pd.DataFrame":
        """`k` rows for each user of `events` or `users`, as `widedeep recommend` writes them."""
        return recommendation_frame(self._exported, events, users, k, set)

    def evaluate(self, data: Any, **options: Any) -> Evaluation:
        """Takes the options of `api.evaluate`, such as `slice`, `baseline` and `events`."""
        return evaluate(model=self, data=data, **options)

    def embeddings(self, feature: str, values: Iterable[Any] | None = None) -> "pd.DataFrame":
        """A row for each value of a categorical feature's vocabulary, or for each of `values`."""
        trained = self._trained("embeddings")
        import_tensorflow()
        from widedeep.export.embeddings import embeddings_of

        return embeddings_of(trained, feature, values)

    @cached_property
    def keras(self) -> "keras.Model":
        """A `keras.Model` from a dict of the `features` tensors to logits.

        Its weights are a copy: training it does not change this model.
        """
        network = self._trained("keras").network(self._layer)
        from widedeep.model.keras_model import keras_model

        return keras_model(network)

    def export(self, export_dir: StrPath) -> Path | str:
        """Publishes it as the next version of `export_dir`, unless one holds it already."""
        self._trained("export")
        check_export_dir(export_dir)
        return self._exporter().publish_once(export_dir)

    def __repr__(self) -> str:
        if not (schema := self.schema):
            return f"<widedeep Model at {self._name}>"
        labels, features = ", ".join(map(repr, schema.by_label())), len(schema.features)
        recommender = schema.recommender
        does = f"that recommends {recommender.item!r}" if recommender else f"of {labels}"
        return f"<widedeep Model {does} from {features} features, at {self._name}>"

    def _repr_html_(self) -> str:
        from widedeep.evaluation.report.model_page import model_fragment

        return model_fragment(self._source)

    def __reduce__(self) -> tuple:
        """A model directory's content is pickled. Of an export, only the path is."""
        if isinstance(self._source, TrainedModel):
            return Model, (self._source, self._layer)
        return load, (locate(self._name).absolute,)

    @property
    def _name(self) -> str:
        source = self._source
        return str(source.path) if isinstance(source, TrainedModel) else source.name

    @cached_property
    def _exported(self) -> ExportedModel:
        if isinstance(self._source, ExportedModel):
            return self._source
        with tempfile.TemporaryDirectory(prefix="widedeep-") as scratch:
            self._exporter().write_for_scoring(folder := Path(scratch, "export"))
            return ExportedModel(self._name, folder, SavedModel(folder))

    def _exporter(self) -> "Exporter":
        import_tensorflow()
        from widedeep.export.exporter import Exporter

        return Exporter(self._trained("export"), layer=self._layer)

    def _trained(self, wanted: str) -> TrainedModel:
        if not isinstance(self._source, TrainedModel):
            raise WideDeepError(
                f"`{wanted}` needs the model directory, but {self._name} is an export. "
                "Give the model_dir of training to api.load."
            )
        return self._source


def evaluate(
    *,
    model: StrPath | Model,
    data: Any,
    events: Any = None,
    users: Any = None,
    baseline: StrPath | Model | None = None,
    slice: Names = (),
    group: str | None = None,
    k: int = 10,
    threshold: float = 0.5,
    label: str | None = None,
    weight: str | None = None,
    sampled_negatives: float | None = None,
    importance: bool = False,
    report: StrPath | None = None,
    set: Overrides = (),
) -> Evaluation:
    """Measures an export as it will be served, on serialized Examples.

        result = api.evaluate(model="out/export", data="tomorrow.csv", slice="country")
        print(result.metrics["auc"], result.intervals["auc"])

    With several labels those are the first's, and `result.labels["bought"]` holds another's.
    With `events`, they are a recommender's, such as `ndcg@10`, beside those of `result.popular`.

    Args:
        model: A version folder, its parent for the live version, or a `Model`.
        data: A file, folder or glob of tables or TFRecords, or data in memory.
        events: For a recommender, the events that give the histories. `data` then holds the later
            events, whose items are to be found.
        users: With `events`, the users' features, and any columns to slice by.
        baseline: Another model, to compare with on the same rows.
        slice: Columns by whose values the metrics are broken down.
        group: A column such as the user or the query. It adds the ranking metrics, and the
            intervals then count a group's rows as one draw. By default it is that of training, if
            the data has it; "" for none.
        k: The last rank at which NDCG and recall are measured.
        threshold: The score above which a binary model predicts the positive class.
        label: The first label's column, if not that of training. An Estimator export needs it.
        weight: The example weights' column, if not that of training; "" for none.
        sampled_negatives: The share of the negative rows that `data` keeps. They are weighted to
            stand for the rest.
        importance: Also measures each feature's permutation importance.
        report: An HTML file to write.
        set: Table options for this data, such as `{"data.decimal": ","}`.
    """
    options = label, weight, slice, group, k, threshold, report, set, sampled_negatives
    request = EvaluationRequest(data, *options, events=events, users=users)
    with stage("Evaluating"), ExitStack() as stack:
        given = [model] if baseline is None else [model, baseline]
        models = [_opened(each, stack) for each in given]
        return evaluator_for(models, request).run(importance)


def drift(
    *,
    model: StrPath | Model,
    data: Any,
    group: str | None = None,
    ignore: Names = (),
    report: StrPath | None = None,
    set: Overrides = (),
) -> DriftResult:
    """Compares rows with those that the model was trained on. It needs no labels.

        result = api.drift(model="out/live", data="today.csv")
        print(result.drifted)

    Args:
        group: A column whose rows are alike, and so count as one draw. By default it is that of
            training, if the data has it; "" for none.
        ignore: Features that are expected to move.

    The other arguments are those of `evaluate`.
    """
    with ExitStack() as stack:
        return measure_drift(_opened(model, stack), data, group, ignore, report, set)


def _opened(model: StrPath | Model, stack: ExitStack) -> ExportedModel:
    return model._exported if isinstance(model, Model) else stack.enter_context(open_model(model))
