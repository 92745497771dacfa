"""Publishes a candidate if it passes the gate against the live version."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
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
from widedeep.export.lineage.refusals import Refusal, write_refusal
from widedeep.export.pruning.labels import read_labels
from widedeep.export.pruning.pruner import Pruner, Pruning
from widedeep.export.rollback import copy_version, model_files
from widedeep.trainer.stored.run import recorded_paths


@dataclass(frozen=True)
class Promotion:
    """What `promote` did.

    Attributes:
        passed: Whether every check passed.
        checks: Each check, with its `name`, `passed`, `detail` and `allowance`.
        export: The new version's folder. None if a check failed.
        live: The version that the candidate was compared with. None for the first.
        evaluation: The metrics. None if the candidate would break callers, and so was not scored.
        already_live: Whether the live version held the candidate's model already. `export` is then
            that version, and none was added.
        pruning: The versions that `keep_versions` `removed`, those that it `kept`, each with its
            `number` and `reasons`, and the files that it read `labels_from`. None without
            `keep_versions`, or if a check failed.
    """

    passed: bool
    checks: Sequence[Check]
    export: Path | str | None
    live: int | None
    evaluation: Evaluation | None
    already_live: bool = False
    pruning: Pruning | None = None


def promote_version(
    model: StrPath,
    to: StrPath,
    request: EvaluationRequest,
    rules: GateOptions,
    allow: Names,
    keep_versions: int | None = None,
    model_config_file: StrPath | None = None,
) -> Promotion:
    allowances, serving, pruner = parse_allowances(allow), versions.ServingFolder(to), None
    if keep_versions is not None:
        pruner = Pruner(serving, keep_versions, model_config_file)
    elif model_config_file is not None:
        read_labels(serving.location, model_config_file)
    with open_model(model) as candidate:
        versions.check_serving_folder(to)
        result = _promote(candidate, serving, request, rules, allowances)
    if not (pruner and result.passed):
        return result
    try:
        return replace(result, pruning=pruner.prune(candidate.name))
    except (WideDeepError, OSError) as error:
        raise WideDeepError(
            f"{result.export} is published, but not all old versions could be removed: "
            f"{str(error).rstrip('.')}. Correct that, and run the same command again."
        ) from error


def _promote(
    candidate: ExportedModel,
    serving: versions.ServingFolder,
    request: EvaluationRequest,
    rules: GateOptions,
    allowances: Collection[str],
) -> Promotion:
    root, data = serving.location, recorded_paths(request.data)
    while True:
        numbered = root.numbered()
        with serving.open_live(numbered) as found:
            models, live = [candidate], found.number if found else None
            if found:
                _refuse_the_live_version(candidate.name, found.path)
                models.append(ExportedModel(found.path, found.model.path, found.model))
            else:
                _require_no_versions(root.name, numbered.values())
            judge = Judge(models, request, rules, allowances)
            checks, allowed, evaluation = judge.verdict()
            if not (evaluation and all(check.passed for check in checks)):
                result = Promotion(False, checks, None, live, evaluation)
                _record_refusal(candidate, result, data, root)
                return result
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
        record = partial(_record, candidate, verdict, root)
        try:
            write = partial(copy_version, candidate.folder, record=record)
            export = serving.publish(write, may_follow=partial(eq, live))
        except versions.Superseded:
            logger.info("Another version went live; comparing with it.")
            request = judge.request
        else:
            _carry_paths(candidate, root)  # again, as a removed version may have shared them
            return Promotion(True, checks, export, live, evaluation)


def _record(candidate: ExportedModel, verdict: GateVerdict, root: Location, copy: Path) -> None:
    _carry_paths(candidate, root)
    write_verdict(copy, verdict, root)


def _carry_paths(candidate: ExportedModel, root: Location) -> None:
    if candidate.metadata and candidate.metadata.source:
        carry_paths(locate(candidate.name), candidate.metadata.source.paths, root)


def _record_refusal(
    candidate: ExportedModel, result: Promotion, data: list[str], root: Location
) -> None:
    evaluation = result.evaluation
    refusal = Refusal(
        refused=now(),
        candidate=recorded_paths(candidate.name)[0],
        model_id=candidate.metadata.model_id if candidate.metadata else None,
        live=result.live,
        data=data,
        rows=evaluation.rows if evaluation else None,
        metrics=_metrics(evaluation) if evaluation else {},
        checks=list(result.checks),
    )
    try:
        write_refusal(root, refusal)
    except (WideDeepError, OSError) as error:  # the caller must still learn of the refusal
        logger.warning("The refusal is not recorded. %s", error)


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
