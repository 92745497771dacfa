"""Publish an export as the next version of a serving folder, if it passes the gate.

widedeep promote --model out/export --to out/live --data today.csv --slice country --min auc=0.75

The candidate must beat a constant and meet the bounds, on enough rows that it did not learn from.
It must break no caller of the live version, and not lose to it beyond the tolerance.
A recommender takes --events, and must beat the most popular items.

If a check fails, no version is added or removed, the exit status is 3, and `widedeep versions`
lists the refusal. A model that is live already is not published again, so it is safe to retry.
"""

from collections.abc import Iterator
from dataclasses import asdict
from json import dumps
from typing import Any

from widedeep import api
from widedeep.cli.exit_status import ExitStatus
from widedeep.cli.flags import EVALUATION, SERVING_FOLDER, Flag
from widedeep.core import FORMAT_VERSION, printable

FLAGS = {
    "to": SERVING_FOLDER,
    **EVALUATION,
    "model": Flag("The candidate: a version, or a folder for its live version.", required=True),
    "min": Flag("A lower bound, such as auc=0.75 or LABEL/auc=0.75. May be repeated.", []),
    "max": Flag("An upper bound, such as log_loss=0.4. May be repeated.", []),
    "tolerance": Flag(
        "The loss allowed against the live version, as metric=0.01 or metric=1%. Defaults: "
        "auc=0.005 (binary), accuracy=0.01 (multiclass), log_loss=2%, rmse=2%, mae=2%; "
        "for a recommender, ndcg@K=5% and hit_rate@K=5%.",
        [],
    ),
    "slice_tolerance": Flag("The loss allowed on a --slice. By default twice --tolerance.", []),
    "min_slice_rows": Flag("Slices with fewer rows are not compared.", 200),
    "allow": Flag(
        "A failed check to waive, by the name that it gives, such as signatures. May be repeated.",
        [],
    ),
    "keep_versions": Flag(
        "After a pass, remove all but this many of the newest versions. The live version, the one "
        "that `rollback` would restore, labelled versions, and versions with files that widedeep "
        "did not write always stay. By default nothing is removed.",
        kind=int,
    ),
    "model_config_file": Flag(
        "The server's model config. --keep_versions keeps the versions that its labels and "
        "`specific` policies name. A models.config in the serving folder is always read, and so "
        "are the labels that `widedeep serve` has noted there."
    ),
}


def run(*, json: bool, **flags: Any) -> ExitStatus:
    from widedeep.cli.evaluation_tables import print_checks, print_metrics  # slow to import

    result = api.promote(**flags)
    if json:
        print(dumps({"version": FORMAT_VERSION, **asdict(result)}, indent=2, default=str))
    else:
        if result.evaluation:
            print_metrics(result.evaluation)
            print()
        print_checks(result.checks)
        print("\n" + _outcome(result))
        for line in _pruning_lines(result):
            print(printable(line))
    return ExitStatus.SUCCESS if result.passed else ExitStatus.CHECK_FAILED


def _outcome(result: "api.Promotion") -> str:
    if result.already_live:
        return f"{result.export} is live, and holds this model already. Nothing is published."
    if result.passed:
        return f"Published {result.export}"
    failed = sum(not check.passed for check in result.checks)
    return f"Refused: {failed} of {len(result.checks)} checks failed. Nothing is published."


def _pruning_lines(result: "api.Promotion") -> Iterator[str]:
    if not (pruning := result.pruning):
        return
    if removed := pruning.removed:
        yield f"Removed version{'s' * (len(removed) > 1)} {', '.join(map(str, removed))}."
    else:
        yield "No version was removed."
    for version in pruning.kept:
        yield f"Kept version {version.number}: {'; '.join(version.reasons)}."
    if pruning.labels_from:
        yield f"Labels were read from {', '.join(pruning.labels_from)}."
    else:
        yield "No labels were found. If the server has some, give --model_config_file."
