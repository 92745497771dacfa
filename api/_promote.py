"""`promote`: publishes an export only if it passes the gate."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from operator import eq
from pathlib import Path
from typing import Any

from widedeep.data.config import Overrides
from widedeep.data.errors import WideDeepError
from widedeep.data.files import StrPath
from widedeep.data.storage import filesystem
from widedeep.evaluation.compatibility import compatibility_checks
from widedeep.evaluation.evaluator import Evaluator, Request
from widedeep.evaluation.exported_model import open_model
from widedeep.evaluation.gate import MIN_SLICE_ROWS, Limits, parse_gate
from widedeep.evaluation.inputs import Names
from widedeep.evaluation.outputs import path_of
from widedeep.evaluation.release import copy_version
from widedeep.evaluation.results import Check, Evaluation
from widedeep.export import versions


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


def promote(
    *,
    model: StrPath,
    to: StrPath,
    data: Any,
    slice: Names = (),
    min: Limits = (),
    max: Limits = (),
    tolerance: Limits = (),
    slice_tolerance: Limits = (),
    min_slice_rows: int = MIN_SLICE_ROWS,
    group: str | None = None,
    k: int = 10,
    threshold: float = 0.5,
    label: str | None = None,
    weight: str | None = None,
    report: StrPath | None = None,
    set: Overrides = (),
) -> Promotion:
    """Publishes `model` as the next version of `to`, if it passes every check.

        result = api.promote(model="export", to="serving", data="today.csv", min={"auc": 0.75})
        if not result.passed:
            print([check for check in result.checks if not check.passed])

    A refusal is no exception: it leaves `to` as it was, and `passed` is false.

    Args:
        model: The candidate: a version folder, or its parent for the newest version.
        to: The serving folder. Its newest version is the live one.
        data: Labelled rows that neither version was trained on.
        slice: Columns on each of whose slices the candidate must not lose either.
        min: Lower bounds on metrics, such as `{"auc": 0.75}`.
        max: Upper bounds on metrics.
        tolerance: The loss allowed against the live version, such as `{"log_loss": "1%"}`.
        slice_tolerance: The same on a slice. By default it is twice `tolerance`.
        min_slice_rows: Smaller slices are not compared.

    The other arguments are those of `evaluate`.
    """
    request = Request(
        data=data,
        label=label,
        weight=weight,
        slice=slice,
        group=group,
        k=k,
        threshold=threshold,
        report=report,
        set=set,
    )
    with open_model(model) as candidate:
        _check_serving_folder(to, candidate.name)
        while True:
            live = versions.live_version(to)
            with ExitStack() as stack:
                models = [candidate]
                if live is not None:
                    models.append(stack.enter_context(open_model(versions.version_path(to, live))))
                evaluator = Evaluator(models, request)
                gate = parse_gate(
                    evaluator.metric_set,
                    minimums=min,
                    maximums=max,
                    tolerances=tolerance,
                    slice_tolerances=slice_tolerance,
                    min_slice_rows=min_slice_rows,
                )
                checks = [*compatibility_checks(*models)] if live is not None else []
                if not all(check.passed for check in checks):
                    return Promotion(False, checks, None, live, None)
                evaluation = evaluator.run(keep_slice_rows=min_slice_rows)
            checks += gate.checks(evaluation)
            if not all(check.passed for check in checks):
                return Promotion(False, checks, None, live, evaluation)
            try:
                write = partial(copy_version, candidate.folder)
                export = versions.publish(write, to, may_follow=partial(eq, live))
            except versions.Superseded:
                logging.getLogger("widedeep").info("Another version went live; comparing with it.")
                if path_of(data) is None:  # a generator cannot be read again, but its source can
                    request = replace(request, data=evaluator.source)
            else:
                return Promotion(True, checks, export, live, evaluation)


def _check_serving_folder(to: StrPath, candidate: str) -> None:
    fs, root = filesystem(to)
    if versions.holds_model(to):
        raise WideDeepError(f"{to} is one version. Give its parent, which the server watches.")
    if fs.isfile(root):
        raise WideDeepError(f"{to} is a file. Give the folder that the server watches.")
    live = versions.live_version(to)
    if live is not None and filesystem(versions.version_path(to, live)) == filesystem(candidate):
        raise WideDeepError(
            f"{candidate} is the live version already. Export candidates to another folder than "
            "the one that the server watches."
        )
