"""One evaluation of a recommender: past events give the histories, and later ones the targets."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from widedeep.config.events import HISTORY
from widedeep.core import WideDeepError, logger
from widedeep.data.events.log import Rows
from widedeep.data.events.requests import PastEvents
from widedeep.data.events.source import EventSource
from widedeep.data.events.training import Together
from widedeep.evaluation.evaluator import EvaluationRequest, Evaluator, finished
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.inputs import ModelInput, check_report, column_names, path_of
from widedeep.evaluation.recommendations.recommender import (
    Recommender,
    check_k,
    events_of,
    why_incomparable,
)
from widedeep.evaluation.recommendations.scoring import ScoredUsers, score_users
from widedeep.evaluation.recommendations.slices import history_slices, user_columns
from widedeep.evaluation.recommendations.tables import EventInputs, reusable, tables_in
from widedeep.evaluation.report.figures import LabelFigures, model_figures
from widedeep.evaluation.report.notebook import Evaluation
from widedeep.evaluation.report.plots import recommendation_plots
from widedeep.evaluation.results import LabelEvaluation, Popular, Slice, Targets
from widedeep.evaluation.scoring import ScoredLabel
from widedeep.metrics.comparison import Comparison, Difference, compare
from widedeep.metrics.metric_sets import Metrics
from widedeep.metrics.retrieval import RetrievalMetrics


class EventEvaluator:
    """An `Evaluator` for a request with `events`.

    The recommendations are the first head, named as the items' column. Any labels follow.
    """

    def __init__(self, models: Sequence[ExportedModel], request: EvaluationRequest) -> None:
        self._models, self._request, self._model = models, request, Recommender(models[0])
        _check_flags(request, self._model)
        self._recommenders = [self._model, *map(Recommender, models[1:])]
        self._inputs = inputs = EventInputs(
            self._recommenders, request.events, request.users, request.set, request.data
        )
        assert inputs.later
        self._later, self._metrics = inputs.later, RetrievalMetrics(request.k)
        self.source = self._row_source(0)
        self._of_users, of_rows = self._sliced_columns()
        self._ranker = self._ranker_evaluator(of_rows) if self._model.has_label else None
        self.metric_sets: dict[str, Metrics] = {self._model.events.item: self._metrics}
        self.metric_sets |= self._ranker.metric_sets if self._ranker else {}

    @property
    def reusable_request(self) -> EvaluationRequest:
        inputs = self._inputs
        events = Together(tuple(map(reusable, inputs.events)))
        users = inputs.users and reusable(inputs.users)
        return replace(self._request, data=reusable(self._later), events=events, users=users)

    def run(self, importance: bool = False) -> Evaluation:
        if importance:
            raise WideDeepError("--importance shuffles the features of rows, so give no --events.")
        self._of_users = list(dict.fromkeys([HISTORY, *self._of_users]))
        later = self._later_rows if self._ranker else self._load_later(as_rows=False)
        users = self._score_users(later)
        return self._measure(users, self._ranker.run() if self._ranker else None)

    def judged(
        self, watch: Callable[[pa.Array], None], keep_slice_rows: int
    ) -> tuple[Evaluation, list[ScoredLabel]]:
        """`watch` is given the later events as training's Examples, a batch at a time."""
        users = self._score_users(self._later_rows)
        if self._ranker:
            ranker, labels = self._ranker.judged(watch, keep_slice_rows)
            return self._measure(users, ranker, keep_slice_rows), labels
        for rows in self._rows(0):
            watch(rows.examples.cast(pa.binary()))
        return self._measure(users, None, keep_slice_rows), []

    def _score_users(self, later: str) -> ScoredUsers:
        inputs, name = self._inputs, self._later.source.name
        inputs.past.refuse_leaks(later, name)
        inputs.check_users(later)
        inputs.check_items()
        batches = inputs.requests(later)
        scored = score_users(
            self._recommenders, inputs.logs, batches, self._by_popularity(), self._metrics
        )
        if not scored:
            raise WideDeepError(f"No event of {name} is positive, so there is nothing to find.")
        if not scored.history_sizes.any():
            logger.warning(
                "No user of %s has a history in %s, so all get the popular items. Check that both "
                "tables spell the users' ids alike.",
                *(name, inputs.past.name),
            )
        return scored

    def _measure(
        self, users: ScoredUsers, ranker: Evaluation | None, keep_slice_rows: int | None = None
    ) -> Evaluation:
        """`ranker` is the evaluation of the later events as rows."""
        request, metrics = self._request, self._metrics
        head = self._head(users, keep_slice_rows)
        by_history = [self._slice(users, HISTORY, *p) for p in history_slices(users.history_sizes)]
        curves = [metrics.hit_rates(each.scores) for each in (users.popular, *users.models)]
        plots = recommendation_plots(metrics.hit_rate, curves[0], curves[1:], by_history)
        figures = {head.label: LabelFigures(plots)}
        own = _head_fields(head)
        result = Evaluation(**own, model=self._models[0].name)
        if ranker:
            assert ranker._figures
            figures |= ranker._figures.labels
            labels = ranker.labels or {ranker.label: LabelEvaluation(**_head_fields(ranker))}
            result = replace(ranker, **own, labels={head.label: head, **labels})
        paths = [path_of(table) for table in tables_in(request.events)]
        result = replace(
            result,
            baseline_model=self._models[1].name if self._models[1:] else None,
            data=path_of(request.data),
            events=", ".join(filter(None, paths)) or None,
        )
        return finished(result, model_figures(self._models, figures), request.report)

    def _head(self, users: ScoredUsers, keep_slice_rows: int | None) -> LabelEvaluation:
        found, popular = self._compared(users)
        name, (own, *baseline) = self._metrics.coverage, users.models
        found.metrics[name], popular.metrics[name] = own.coverage, users.popular.coverage
        popular.differences[name] = Difference(own.coverage - users.popular.coverage, None, None)
        if found.baseline:
            found.baseline.metrics[name] = baseline[0].coverage
            found.differences[name] = Difference(own.coverage - baseline[0].coverage, None, None)
        return LabelEvaluation(
            **vars(found),
            task="recommend",
            classes=[],
            label=self._model.events.item,
            headline=list(self._metrics.tolerances),
            slices=list(self._slices(users, keep_slice_rows)),
            popular=popular,
            targets=Targets(
                users=found.rows,
                new_users=int((users.history_sizes == 0).sum()),
                count=int(users.truth.labels.sum()),
                not_offered=users.not_offered,
                seen=users.seen,
                offered_items=len(self._model.ids),
            ),
        )

    def _compared(
        self, users: ScoredUsers, among: np.ndarray | None = None
    ) -> tuple[Comparison, Popular]:
        """The model beside any baseline, and the popular items beside the model."""
        scores = [answers.scores for answers in users.models]
        beside = compare(self._metrics, users.truth, [scores[0], users.popular.scores], among)
        popular = Popular(**vars(beside.baseline), differences=beside.differences)
        return compare(self._metrics, users.truth, scores, among), popular

    def _slice(self, users: ScoredUsers, column: str, value: str, among: np.ndarray) -> Slice:
        found, popular = self._compared(users, among)
        return Slice(column=column, value=value, popular=popular, **vars(found))

    def _slices(self, users: ScoredUsers, keep_rows: int | None) -> Iterator[Slice]:
        if HISTORY in self._of_users:
            for value, among in history_slices(users.history_sizes):
                yield self._slice(users, HISTORY, value, among)
        if names := [name for name in self._of_users if name != HISTORY]:
            table, log = self._inputs.users, self._inputs.logs[0]
            assert table
            for column in user_columns(names, table, users.ids, log, self._models[0]):
                for value, among in column.slices(keep_rows):
                    yield self._slice(users, column.name, value, among)

    def _sliced_columns(self) -> tuple[list[str], list[str]]:
        """Those that split the users, and those that split a labelled model's rows."""
        table, events = self._inputs.users, self._model.events
        names = column_names(self._request.slice, (table or self._later).source)
        of_users = [n for n in names if n == HISTORY or (table and table.source.has_column(n))]
        in_rows = set(self.source.columns) - {HISTORY, *events.item_features}
        of_rows = [name for name in names if self._model.has_label and name in in_rows]
        for name in (name for name in names if name not in (*of_users, *of_rows)):
            if table:
                raise table.source.no_column(name)
            raise WideDeepError(f"--slice splits users, so give --users with a column {name!r}.")
        return of_users, of_rows

    def _by_popularity(self) -> np.ndarray:
        """The places of the offered items, from the most past events down."""
        ids, counts = self._inputs.past.item_counts()
        places, of_offered = self._model.places(ids), np.zeros(len(self._model.ids), np.int64)
        of_offered[places[places >= 0]] = counts[places >= 0]
        return np.argsort(-of_offered, kind="stable")

    def _ranker_evaluator(self, sliced: Sequence[str]) -> Evaluator:
        request = replace(self._request, data=self.source, slice=sliced, report=None)
        options, models = self._inputs.logs[0].options, self._models[:1]
        inputs = [ModelInput(self.source, options)]
        if self._recommenders[1:] and self._recommenders[1].has_label:
            models, inputs = self._models, [*inputs, ModelInput(self._row_source(1), options)]
        return Evaluator(models, request, inputs)

    def _row_source(self, model: int) -> EventSource:
        log, name = self._inputs.logs[model], self._later.source.name
        return EventSource(name, log, partial(self._rows, model))

    def _rows(self, model: int) -> Iterator[Rows]:
        """A baseline has its own features and its own length of history."""
        inputs, log = self._inputs, self._inputs.logs[model]
        past = PastEvents(log, inputs.events) if model else inputs.past
        later = log.load_events(self._later) if model else self._later_rows
        length = self._recommenders[model].history_length
        return past.rows(later, inputs.loaded_users[model], length)

    @cached_property
    def _later_rows(self) -> str:
        return self._load_later(as_rows=True)

    def _load_later(self, as_rows: bool) -> str:
        return self._inputs.logs[0].load_events(self._later, as_rows)


def evaluator_for(
    models: Sequence[ExportedModel], request: EvaluationRequest
) -> Evaluator | EventEvaluator:
    """`models` holds the model, then any baseline."""
    on_events, events = request.events is not None, events_of(models[0])
    if not on_events and events and events.negatives:
        raise WideDeepError(
            f"{models[0].name} is a recommender whose events had no label, so an AUC would mean "
            "nothing. Give the earlier events as --events, and the later ones as --data."
        )
    if not on_events and request.users is not None:
        raise WideDeepError("--users needs --events.")
    if models[1:] and (reason := why_incomparable(models[0], models[1], on_events)):
        raise WideDeepError(f"The models cannot be compared: {reason}.")
    if on_events:
        return EventEvaluator(models, request)
    evaluator = Evaluator(models, request)
    if events and not evaluator.source.has_column(HISTORY):
        raise WideDeepError(
            f"{evaluator.source.name} has no column {HISTORY!r}, which {models[0].name} reads. If "
            "these are events, give the earlier events as --events."
        )
    return evaluator


def _check_flags(request: EvaluationRequest, model: Recommender) -> None:
    check_k(request.k)
    for table in (*tables_in(request.events), request.users):
        check_report(request.report, table)
    for flag in ("label", "weight"):
        if getattr(request, flag):
            raise WideDeepError(f"With --events, the columns are those of training. Drop --{flag}.")
    of_labels = {
        "group": request.group,
        "threshold": request.threshold != 0.5,
        "sampled_negatives": request.sampled_negatives,
    }
    for flag in (flag for flag, is_given in of_labels.items() if is_given and not model.has_label):
        raise WideDeepError(
            f"--{flag} is for a label, and the events of {model.model.name} had none. Drop it."
        )


def _head_fields(result: LabelEvaluation) -> dict[str, Any]:
    return {each.name: getattr(result, each.name) for each in fields(LabelEvaluation)}
