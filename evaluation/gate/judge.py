"""Runs the gate's checks in order: first those that need no scores."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from widedeep.core import WideDeepError
from widedeep.data.decoding import Examples, decode_examples
from widedeep.data.encoding import encode_examples
from widedeep.data.learned_rows import identifying_fields
from widedeep.data.sources import ExampleSource, Source
from widedeep.evaluation.evaluator import EvaluationRequest
from widedeep.evaluation.exported_model import ExportedModel, Scored
from widedeep.evaluation.gate.checks import GateOptions, parse_gate, waived
from widedeep.evaluation.gate.compatibility import batching_checks, compatibility_checks
from widedeep.evaluation.gate.evidence import column_checks, evidence_checks, recommendation_checks
from widedeep.evaluation.gate.overlap import OverlapFinder
from widedeep.evaluation.recommendations.evaluator import evaluator_for
from widedeep.evaluation.recommendations.recommender import why_incomparable
from widedeep.evaluation.report.notebook import Evaluation
from widedeep.export.lineage.records import Check

_PROBED_ROWS = 1000


class Judgement(NamedTuple):
    checks: list[Check]
    # The allowances that were needed.
    allowed: list[str]
    # None if the candidate would break callers, as it is then not scored.
    evaluation: Evaluation | None


class Judge:
    """`models` holds the candidate, then any live version."""

    def __init__(
        self,
        models: Sequence[ExportedModel],
        request: EvaluationRequest,
        rules: GateOptions,
        allowances: Collection[str],
    ) -> None:
        self._models, self._allowances = models, allowances
        on_events = request.events is not None
        # Why the live version cannot be measured beside the candidate, if it cannot.
        self._obstacle = why_incomparable(models[0], models[1], on_events) if models[1:] else None
        self._evaluator = evaluator_for(models[:1] if self._obstacle else models, request)
        labels = self._evaluator.metric_sets
        self._gate = parse_gate(next(iter(labels.values())), rules, labels)
        self.request = self._evaluator.reusable_request

    def verdict(self) -> Judgement:
        models, evaluator, gate = self._models, self._evaluator, self._gate
        found = list(batching_checks(models[0]))
        found += compatibility_checks(*models) if models[1:] else ()
        if self._obstacle:
            found.append(Check("comparable with the live version", False, self._obstacle, "task"))
        checks, allowed = waived(found, self._allowances)
        if not all(check.passed for check in checks):
            return Judgement(checks, allowed, None)
        if "task" in allowed:  # the two predict different things, so the candidate stands alone
            models = models[:1]
            evaluator = evaluator_for(models, self.request)
        overlap = OverlapFinder(models[0])
        evaluation, labels = evaluator.judged(overlap.add, gate.min_slice_rows)
        found += column_checks(models[0], self.request, evaluation)
        found += [overlap.check(evaluator.source), *evidence_checks(models[0], labels)]
        found += [*recommendation_checks(evaluation), *gate.checks(evaluation)]
        found += self._for_live_callers(*models) if models[1:] else ()
        return Judgement(*waived(found, self._allowances), evaluation)

    def _for_live_callers(self, candidate: ExportedModel, live: ExportedModel) -> Iterator[Check]:
        if absent := new_features(candidate, live, self._evaluator.source):
            overall = replace(self.request, slice=(), report=None)
            result = evaluator_for([WithoutFeatures(candidate, absent), live], overall).run()
            yield from self._gate.without_features(result, absent)


class WithoutFeatures(ExportedModel):
    """A model that is sent its Examples without some features."""

    def __init__(self, model: ExportedModel, absent: Collection[str]) -> None:
        vars(self).update(vars(model))
        self._absent = absent

    def score(self, examples: pa.Array, profile: bool = False) -> Scored:
        return super().score(self._blanked(examples), profile)

    def recommend(self, examples: pa.Array, k: int) -> list[np.ndarray]:
        return super().recommend(self._blanked(examples), k)

    def _blanked(self, examples: pa.Array) -> pa.Array:
        assert self.schema
        columns = decode_examples(examples, self.schema.features)
        blank = {name: pa.nulls(len(examples), columns[name].type) for name in self._absent}
        return encode_examples(columns | blank)


def new_features(candidate: ExportedModel, live: ExportedModel, source: Source) -> list[str]:
    if not candidate.schema:
        return []
    names = [field.name for field in identifying_fields(candidate.schema)]
    if live.schema:
        known = {field.name for field in live.schema.features}
        return [name for name in names if name not in known]
    # Another tool's export lists no features. Those that it reads change its scores.
    assert isinstance(source, ExampleSource)
    records = next(source.records())[0][:_PROBED_ROWS]
    examples, scores = Examples(records), live.score(records).outputs[0]
    columns = {name: examples.column(name) for name in examples.names}
    sent = {name: column.lists for name, column in columns.items() if column.kind}

    def is_read(name: str) -> bool:
        without = encode_examples(sent | {name: pa.nulls(len(records), sent[name].type)})
        try:
            return not np.array_equal(live.score(without).outputs[0], scores)
        except WideDeepError:  # it requires the feature
            return True

    return [name for name in names if name in sent and not is_read(name)]
