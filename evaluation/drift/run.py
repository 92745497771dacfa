"""One run of `drift`, from the data to the report."""

from typing import Any

from widedeep.config import Overrides
from widedeep.core import StrPath, WideDeepError, logger, suggest
from widedeep.data.parallel import ordered_map
from widedeep.data.progress import with_progress
from widedeep.data.sources import Source
from widedeep.evaluation.date_numbers import with_date_checks
from widedeep.evaluation.drift.levels import MOVED
from widedeep.evaluation.drift.observer import Observer
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.inputs import Names, check_report, column_names, open_data, path_of
from widedeep.evaluation.report.figures import version_of
from widedeep.evaluation.report.notebook import DriftResult


def measure_drift(
    model: ExportedModel,
    data: Any,
    group: str | None,
    ignore: Names,
    report: StrPath | None,
    overrides: Overrides,
) -> DriftResult:
    if not (metadata := model.metadata):
        raise WideDeepError(
            f"{model.name} was not exported by widedeep, so it does not say what it was trained on."
        )
    if not metadata.profile.features:
        raise WideDeepError(
            f"{model.name} was imported without --data, so it has no rows to compare with. Import "
            "it again with some, or train on from it."
        )
    check_report(report, data)
    source, options = open_data(data, [model], overrides)[0]
    features = metadata.config.features
    ignored = column_names(ignore, source)
    if unknown := [name for name in ignored if name not in features]:
        raise WideDeepError(
            f"--ignore: {unknown[0]!r} is no feature. {suggest(unknown[0], features)}"
        )
    group = _group(source, group, metadata.schema.group.name if metadata.schema.group else None)

    observer = Observer(model, source.is_table)
    is_kept = group is not None and group not in features
    batches = source.batches(
        metadata.schema.features, options, [group] if group and is_kept else []
    )
    batches = with_progress(with_date_checks(batches, metadata if source.is_table else None))
    for batch, scored in ordered_map(lambda b: (b, model.score(b.examples, True)), batches):
        values = batch.kept[group] if is_kept else batch.wire(group) if group else None
        observer.add(batch, scored, values)

    if not metadata.profile.features[0].independent_rows:
        logger.warning(
            "%s was trained without sketches of its values, so new hashed ids, the number of "
            "distinct values and dates' parts are not checked. Its next training stores them.",
            model.name,
        )
    found = [drift for drift in observer.features() if drift.column not in ignored]
    result = DriftResult(
        model=model.name,
        data=path_of(data),
        rows=observer.rows,
        independent_rows=round(observer.independent_rows),
        drifted=list(dict.fromkeys(drift.column for drift in found if drift.level in MOVED)),
        features=found,
        scores=observer.scores(),
    )
    if report is not None:
        from widedeep.evaluation.report.page import drift_report, write_report  # slow to import

        write_report(drift_report(result, version_of(model)), report)
    return result


def _group(source: Source, given: str | None, trained: str | None) -> str | None:
    if given is None and trained and source.has_column(trained):
        return trained
    return given or None
