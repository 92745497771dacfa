"""Runs the gate's checks in order: first those that need no scores."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from widedeep.evaluation.evaluator import EvaluationRequest, Evaluator
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.gate.allowances import waived
from widedeep.evaluation.gate.checks import GateOptions, parse_gate
from widedeep.evaluation.gate.compatibility import batching_checks, compatibility_checks
from widedeep.evaluation.gate.evidence import column_checks, evidence_checks
from widedeep.evaluation.gate.new_features import WithoutFeatures, new_features
from widedeep.evaluation.gate.overlap import OverlapFinder
from widedeep.evaluation.inputs import path_of
from widedeep.evaluation.report.notebook import Evaluation
from widedeep.evaluation.results import Check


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
        self._evaluator = Evaluator(models, request)
        labels = self._evaluator.metric_sets
        self._gate = parse_gate(next(iter(labels.values())), rules, labels)
        # A generator cannot be read twice, but its source can.
        data = request.data if path_of(request.data) else self._evaluator.source
        self.request = replace(request, data=data)

    def verdict(self) -> Judgement:
        models, evaluator, gate = self._models, self._evaluator, self._gate
        found = list(batching_checks(models[0]))
        found += compatibility_checks(*models) if models[1:] else ()
        checks, allowed = waived(found, self._allowances)
        if not all(check.passed for check in checks):
            return Judgement(checks, allowed, None)
        if "task" in allowed:  # the two predict different things, so the candidate stands alone
            models = models[:1]
            evaluator = Evaluator(models, self.request)
        overlap = OverlapFinder(models[0])
        scored = evaluator.score(overlap.add)
        evaluation = evaluator.measure(scored, gate.min_slice_rows)
        found += column_checks(models[0], self.request, evaluation)
        found += [overlap.check(evaluator.source), *evidence_checks(models[0], scored.labels)]
        found += gate.checks(evaluation)
        found += self._for_live_callers(*models) if models[1:] else ()
        return Judgement(*waived(found, self._allowances), evaluation)

    def _for_live_callers(self, candidate: ExportedModel, live: ExportedModel) -> Iterator[Check]:
        if absent := new_features(candidate, live, self._evaluator.source):
            overall = replace(self.request, slice=(), report=None)
            result = Evaluator([WithoutFeatures(candidate, absent), live], overall).run()
            yield from self._gate.without_features(result, absent)
