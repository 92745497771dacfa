"""Publishes a candidate if it passes the gate against the live version."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from operator import eq
from pathlib import Path

from widedeep.core import StrPath, WideDeepError, logger
from widedeep.data.storage import locate
from widedeep.evaluation.evaluator import EvaluationRequest, Evaluator
from widedeep.evaluation.exported_model import open_model
from widedeep.evaluation.gate.checks import GateOptions, parse_gate
from widedeep.evaluation.gate.compatibility import compatibility_checks
from widedeep.evaluation.inputs import path_of
from widedeep.evaluation.results import Check, Evaluation
from widedeep.export import versions
from widedeep.export.rollback import copy_version


@dataclass(frozen=True)
class Promotion:
    passed: bool
    checks: Sequence[Check]
    # The new version's folder. None if a check failed.
    export: Path | str | None
    # The version that the candidate was compared with. None for the first.
    live: int | None
    # None if the candidate would break callers, as it is then not scored.
    evaluation: Evaluation | None


def promote_version(
    model: StrPath, to: StrPath, request: EvaluationRequest, rules: GateOptions
) -> Promotion:
    with open_model(model) as candidate:
        _check_serving_folder(to, candidate.name)
        while True:
            live = versions.live_version(to)
            with ExitStack() as stack:
                models = [candidate]
                if live is not None:
                    models.append(stack.enter_context(open_model(versions.version_path(to, live))))
                evaluator = Evaluator(models, request)
                gate = parse_gate(evaluator.metric_set, rules)
                checks = [*compatibility_checks(*models)] if live is not None else []
                if not all(check.passed for check in checks):
                    return Promotion(False, checks, None, live, None)
                evaluation = evaluator.run(keep_slice_rows=gate.min_slice_rows)
            checks += gate.checks(evaluation)
            if not all(check.passed for check in checks):
                return Promotion(False, checks, None, live, evaluation)
            try:
                write = partial(copy_version, candidate.folder)
                export = versions.publish(write, to, may_follow=partial(eq, live))
            except versions.Superseded:
                logger.info("Another version went live; comparing with it.")
                if path_of(request.data) is None:  # a generator cannot be read twice
                    request = replace(request, data=evaluator.source)
            else:
                return Promotion(True, checks, export, live, evaluation)


def _check_serving_folder(to: StrPath, candidate: str) -> None:
    if versions.holds_model(to):
        raise WideDeepError(f"{to} is one version. Give its parent, which the server watches.")
    if locate(to).is_file():
        raise WideDeepError(f"{to} is a file. Give the folder that the server watches.")
    live = locate(versions.resolve_version(to)) if versions.list_versions(to) else None
    if live and live.identity == locate(candidate).identity:
        raise WideDeepError(
            f"{candidate} is the live version already. Export candidates to another folder than "
            "the one that the server watches."
        )
