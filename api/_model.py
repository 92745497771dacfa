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
    """Loads a model from a model directory or from an export.

        model = api.load("out/export")
        scores = model.predict(frame)

    Args:
        path: A model directory, an export's version folder, or its parent for the live version.
        network: For a model directory that was trained with `network=`, a layer like that one. The
            directory holds the layer's weights, but not its code. An export needs no layer.
    """
    if ModelDir.is_at(path):
        trained = TrainedModel.read(ModelDir(path))
        trained.check_layer_is_given(network)
        return Model(trained, network)
    if network is not None:
        raise WideDeepError(f"network= is for a model directory, and {path} is none.")
    return Model(load_model(path))


class Model:
    """A trained model, from `api.load` or `api.train(...).model`.

        model = api.load("out/model")
        print(model.predict(people), model.explain(people))

    It always scores through the export's graph, so its scores are those that will be served. It
    stays as it was loaded, even if its folder is overwritten or removed.

    - A model from an export has `predict`, `explain`, `evaluate`, `recommend` and `schema`, and
      does not import TensorFlow. A pickle of it holds only its path.
    - A model from a model directory also has `embeddings`, `keras` and `export`. Its first score
      takes a few seconds, to build the graph. A pickle of it holds the whole model, and some of the
      validation rows.

    Keep models as folders, as a pickle may not open in another release.
    """

    def __init__(self, source: TrainedModel | ExportedModel, network: Any = None) -> None:
        self._source, self._layer = source, network

    @property
    def schema(self) -> Schema | None:
        """The features and labels. None for a SavedModel that widedeep did not export."""
        source = self._source
        return schema_of(source.run.resolved) if isinstance(source, TrainedModel) else source.schema

    def predict(self, data: Any, *, keep: Names = (), set: Overrides = ()) -> "pd.DataFrame":
        """Returns a DataFrame with a prediction for each row, in order.

        Its columns are those of `keep`, then `prediction`, which is the class or the value. A
        binary model adds `probability`, of the positive class. A multiclass model adds
        `probability_CLASS` for each class. With several labels, these columns are the first
        label's, and every label's follow as `LABEL/prediction` and so on. A class comes as a whole
        number or a boolean if the label was one.

        Args:
            data: The rows to score: a path, or data in memory. The result keeps a DataFrame's
                index.
            keep: Columns to copy from `data`.
            set: Keys of `[data]` by which to read a file, such as `{"data.decimal": ","}`.
        """
        from widedeep.evaluation.predictions.tables import prediction_frame

        return prediction_frame(self._exported, data, keep, set)

    def explain(
        self, data: Any, *, label: str | None = None, class_name: Any = None, set: Overrides = ()
    ) -> "pd.DataFrame":
        """Returns a DataFrame with each feature's contribution to each row's logit.

        It has a column for each feature, and `baseline`, which is the logit of an average row. A
        row adds up to the following:

        - For a binary label, the log odds of the positive class.
        - For a multiclass label, the logit of one class. Each class has its own baseline.
        - For a regression, the prediction in the label's unit, before a negative one is raised to
          0. With the Poisson or Tweedie loss, it is the prediction's logarithm.

        The wide side's contributions are exact. The deep side's are Shapley values, which are exact
        for up to eight features, and sampled for more. A row costs about 256 passes through the
        deep side, or four for each feature if that is more.

        Args:
            data: The rows to explain: a path, or data in memory. The result keeps a DataFrame's
                index.
            label: Which of several labels to explain. By default it is the first.
            class_name: Which of three or more classes to explain. By default it is each row's
                predicted class.
            set: Keys of `[data]` by which to read a file, such as `{"data.decimal": ","}`.
        """
        from widedeep.evaluation.predictions.tables import explanation_frame

        return explanation_frame(self._exported, data, label, class_name, set)

    def recommend(
        self, events: Any, users: Any = None, k: int = DEFAULT_K, *, set: Overrides = ()
    ) -> "pd.DataFrame":
        """Returns a DataFrame with each user's best items, from a recommender.

        Its columns are the user, `rank` from 1, the item and `score`. `api.recommend` writes the
        same rows to a file, without holding them in memory.

        Args:
            events: The events that give the histories: a path, data in memory or a Spark DataFrame.
            users: A table of the users' features. A user who has no events gets the popular items.
            k: How many items each user gets.
            set: Keys of `[data]` by which to read a file, such as `{"data.separator": ";"}`.
        """
        return recommendation_frame(self._exported, events, users, k, set)

    def evaluate(self, data: Any, **options: Any) -> Evaluation:
        """Measures the model on labelled rows.

        Args:
            data: The labelled rows: a path, or data in memory.
            options: The other arguments of `api.evaluate`, such as `slice`, `baseline` and
                `events`.
        """
        return evaluate(model=self, data=data, **options)

    def embeddings(self, feature: str, values: Iterable[Any] | None = None) -> "pd.DataFrame":
        """Returns a DataFrame with the learned vector of each value of a categorical feature.

        An ensemble's members lie side by side, so five members with embeddings of length 8 give 40
        columns.

        Args:
            feature: The feature's name. For an imported Estimator, it is the name of an embedding
                column, such as `item_embedding`.
            values: The values to look up. By default they are the whole vocabulary, commonest
                first. A hashed feature needs them, and so does a model directory without
                `vocabularies.parquet`. A value outside the vocabulary gets the vector of unseen
                values, with a warning.
        """
        trained = self._trained("embeddings")
        import_tensorflow()
        from widedeep.export.embeddings import embeddings_of

        return embeddings_of(trained, feature, values)

    @cached_property
    def keras(self) -> "keras.Model":
        """The network as a functional `keras.Model`, from a dict of tensors to logits.

        It takes the tensors of the export's `features` signature, which `api.dataset` gives. It
        returns `[N, logits]` in the units of `explain`, with several labels side by side. It needs
        Keras's TensorFlow backend, and no XLA.

        Its weights are a copy, so training it does not change this model.
        """
        network = self._trained("keras").network(self._layer)
        from widedeep.model.keras_model import keras_model

        return keras_model(network)

    def export(self, export_dir: StrPath) -> Path | str:
        """Publishes the model as a SavedModel, and returns the version's folder.

        Args:
            export_dir: The folder or URI of the numbered versions. The model becomes the next
                version, unless the live version holds it already.
        """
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

    With several labels, those are the first label's, and `result.labels["bought"]` holds another's.
    With `events`, they are a recommender's, such as `ndcg@10`, and `result.popular` holds those of
    the most popular items.

    Args:
        model: A version folder, its parent for the live version, or a `Model`.
        data: The labelled rows: a path, or data in memory.
        events: For a recommender, the earlier events, which give the histories. `data` then holds
            the later events, whose items are to be found. Both may be Spark DataFrames.
        users: With `events`, a table of the users' features, and of any columns to slice by.
        baseline: Another model, to compare with on the same rows. It may be an Estimator's export.
        slice: Columns by whose values the metrics are broken down. They need not be features.
        group: A column such as the user or the query. It adds the ranking metrics, and the
            intervals then count a group's rows as one draw. By default it is the group of training,
            if the data has it. Give `""` for none.
        k: The last rank at which NDCG and recall are measured. Those of the ranks 1, 3, 5 and 10
            that lie before it are measured too. With `events`, it is the number of items that each
            user gets, at most 1,000.
        threshold: The score above which a binary model predicts the positive class.
        label: The first label's column, if it is not that of training. An Estimator's export needs
            it.
        weight: The column of the rows' weights, if it is not that of training. Give `""` for none.
        sampled_negatives: The share of the negative rows that `data` keeps. Those rows are weighted
            to stand for the rest. Give 1 for unsampled rows.
        importance: Also measures how much the error rises when each feature is shuffled among
            10,000 random rows.
        report: An HTML file to write, which needs no network and runs no script.
        set: Keys of `[data]` by which to read this data, such as `{"data.decimal": ","}`. With
            `events`, it also takes `events.time` and `events.time_format`.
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
        model: A version folder, its parent for the live version, or a `Model`.
        data: The rows to check: a path, or data in memory.
        group: A column such as the request. Rows with one value of it are alike, and so count as
            one draw. By default it is the group of training, if the data has it. Give `""` for
            none.
        ignore: Features that are expected to move, such as a counter. They are not checked.
        report: An HTML file to write.
        set: Keys of `[data]` by which to read this data, such as `{"data.decimal": ","}`.
    """
    with ExitStack() as stack:
        return measure_drift(_opened(model, stack), data, group, ignore, report, set)


def _opened(model: StrPath | Model, stack: ExitStack) -> ExportedModel:
    return model._exported if isinstance(model, Model) else stack.enter_context(open_model(model))
