"""Publishes a candidate if it passes the gate against the live version."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import eq
from pathlib import Path

from widedeep.core import StrPath, WideDeepError, logger
from widedeep.data.storage import Location, locate
from widedeep.evaluation.evaluator import EvaluationRequest
from widedeep.evaluation.exported_model import ExportedModel, open_model
from widedeep.evaluation.gate.checks import GateOptions, parse_allowances
from widedeep.evaluation.gate.judge import Judge
from widedeep.evaluation.inputs import Names
from widedeep.evaluation.report.notebook import Evaluation
from widedeep.export import versions
from widedeep.export.lineage.records import (
    Check,
    GateVerdict,
    carry_paths,
    now,
    write_verdict,
)
from widedeep.export.rollback import copy_version, model_files
from widedeep.trainer.stored.run import recorded_paths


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
    # The live version holds the candidate's model, so `export` is that version, and none was added.
    already_live: bool = False


def promote_version(
    model: StrPath, to: StrPath, request: EvaluationRequest, rules: GateOptions, allow: Names
) -> Promotion:
    allowances, data = parse_allowances(allow), recorded_paths(request.data)
    with open_model(model) as candidate:
        versions.check_serving_folder(to)
        serving = versions.ServingFolder(to)
        while True:
            numbered = serving.location.numbered()
            with serving.open_live(numbered) as found:
                models, live = [candidate], found.number if found else None
                if found:
                    _refuse_the_live_version(candidate.name, found.path)
                    models.append(ExportedModel(found.path, found.model.path, found.model))
                else:
                    _require_no_versions(to, numbered.values())
                judge = Judge(models, request, rules, allowances)
                checks, allowed, evaluation = judge.verdict()
                if not (evaluation and all(check.passed for check in checks)):
                    return Promotion(False, checks, None, live, evaluation)
                if found and model_files(found.model.path) == model_files(candidate.folder):
                    export = locate(found.path).as_given()
                    return Promotion(True, checks, export, live, evaluation, already_live=True)
            verdict = GateVerdict(
                passed=True,
                promoted=now(),
                candidate=recorded_paths(candidate.name)[0],
                live=live,
                data=data,
                rows=evaluation.rows,
                metrics=_metrics(evaluation),
                checks=checks,
                allowed=allowed,
            )
            record = partial(_record, candidate, verdict, serving.location)
            try:
                write = partial(copy_version, candidate.folder, record=record)
                export = serving.publish(write, may_follow=partial(eq, live))
            except versions.Superseded:
                logger.info("Another version went live; comparing with it.")
                request = judge.request
            else:
                return Promotion(True, checks, export, live, evaluation)


def _record(candidate: ExportedModel, verdict: GateVerdict, root: Location, copy: Path) -> None:
    if candidate.metadata and candidate.metadata.source:
        carry_paths(locate(candidate.name), candidate.metadata.source.paths, root)
    write_verdict(copy, verdict, root)


def _metrics(evaluation: Evaluation) -> dict[str, float | None]:
    others = list(evaluation.labels.items())[1:]
    named = {f"{label}/{name}": v for label, head in others for name, v in head.metrics.items()}
    return evaluation.metrics | named


def _require_no_versions(to: StrPath, folders: Iterable[Location]) -> None:
    """The gate fails closed: another server may be running a version that does not load here."""
    if held := [folder for folder in folders if versions.holds_model(folder)]:
        raise WideDeepError(
            f"No version of {to} loads, so there is none to compare with. To publish the candidate "
            f"as the first, remove {held[-1]}{' and those before it' if held[1:] else ''}."
        )


def _refuse_the_live_version(candidate: str, live: str) -> None:
    if locate(live).identity == locate(candidate).identity:
        raise WideDeepError(
            f"{candidate} is the live version already. Export candidates to another folder than "
            "the one that the server watches."
        )
