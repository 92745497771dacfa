"""An evaluation, or drift, as HTML that needs no network and runs no script."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import numpy as np

from widedeep.core import StrPath, logger
from widedeep.data.storage import locate
from widedeep.evaluation.constant import Standing
from widedeep.evaluation.drift.levels import MOVED
from widedeep.evaluation.report.figures import Figures, LabelFigures
from widedeep.evaluation.report.findings import (
    NOTABLE_ROWS,
    alerts,
    drift_findings,
    label_findings,
    score_findings,
    standings,
)
from widedeep.evaluation.report.plots import score_drift_plot
from widedeep.evaluation.report.rendering import IN_NOTEBOOK, render_file, render_fragment
from widedeep.evaluation.results import DataDrift, Drift, LabelEvaluation, ModelEvaluation, Slice

_QUANTILE_TILES = ("pinball_loss", "quantile_coverage")
_TILES = ("auc", "gauc", "pr_auc", "log_loss", "calibration", "accuracy", "rmse", "mae", "r2")
_ALSO_ON_SLICES = ("gauc", "calibration")


def render_report(result: ModelEvaluation, figures: Figures) -> str:
    return render_file("evaluation.html", date=_now(), **_content(result, figures, None))


def drift_report(result: DataDrift, version: str) -> str:
    return render_file("drift.html", date=_now(), version=version, **_drift_content(result))


def write_report(page: str, target: StrPath) -> None:
    with locate(target).staged_file() as path:
        path.write_text(page, encoding="utf-8", errors="backslashreplace")
    logger.info("Wrote the report to %s.", target)


def drift_fragment(result: DataDrift) -> str:
    return render_fragment("drift.html", version="", **_drift_content(result))


def evaluation_fragment(result: ModelEvaluation, figures: Figures | None) -> str:
    """The report for a notebook. Without `figures`, it has no charts."""
    content = _content(result, figures or Figures(), IN_NOTEBOOK.rows)
    return render_fragment("evaluation.html", **content)


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"


def _drift_content(result: DataDrift) -> dict[str, Any]:
    findings = [*drift_findings(result.features), *score_findings(result.scores)]
    plots = [score_drift_plot(scores) for scores in result.scores]
    return {"result": result, "findings": findings, "plots": plots, **_parted(result.features)}


def _parted(features: Sequence[Drift]) -> dict[str, list[Drift]]:
    return {
        "moved": [drift for drift in features if drift.level in MOVED],
        "unmoved": [drift for drift in features if drift.level not in MOVED],
    }


def _content(result: ModelEvaluation, figures: Figures, most_slices: int | None) -> dict[str, Any]:
    of_labels = standings(result, figures)
    heads = [
        {"name": name, "number": number, "figures": figures.labels.get(name, LabelFigures())}
        | _head(found, of_labels.get(name), most_slices)
        for number, (name, found) in enumerate(result.by_label().items(), 1)
    ]
    return {
        "whole": result,
        "heads": heads,
        "figures": figures,
        "alerts": list(alerts(result, figures)),
        "drift_findings": list(drift_findings(result.drift)),
        **_parted(result.drift),
    }


def _head(
    result: LabelEvaluation, standing: Standing | None, most_slices: int | None
) -> dict[str, Any]:
    """What the page shows of one label."""
    by_column = groupby(result.slices, lambda part: part.column)
    extra = [metric for metric in _ALSO_ON_SLICES if metric in result.metrics]
    return {
        "result": result,
        "tiles": _tiles(result),
        "findings": list(label_findings(result, standing)),
        "slices": [_slice_table(list(parts), result, most_slices) for _, parts in by_column],
        "slice_metrics": list(dict.fromkeys([*result.headline, *extra])),
    }


def _slice_table(
    every: Sequence[Slice], result: LabelEvaluation, most: int | None
) -> dict[str, Any]:
    """A column's `most` largest slices, with the scale of the first headline metric."""
    largest = np.argsort([-part.rows for part in every], kind="stable")[:most]
    parts = [every[at] for at in sorted(largest)]
    metric = result.headline[0]
    values = [value for of in (*parts, result) if (value := of.metrics[metric]) is not None]
    # The wide intervals of tiny slices are cut off, or they would flatten the rest.
    notable = [part for part in parts if part.rows >= NOTABLE_ROWS]
    values += [end for part in notable for end in part.intervals.get(metric, ())]
    low, high = min(values, default=0.0), max(values, default=1.0)

    def place(value: float) -> float:
        return round(float(np.clip(2 + 96 * (value - low) / (high - low or 1), 0, 100)), 2)

    scale = {"low": low, "high": high, "place": place}
    return {"column": parts[0].column, "parts": parts, "every": every, **scale}


def _tiles(result: LabelEvaluation) -> list[str]:
    """A quantile is judged by other metrics than a mean is."""
    names = _QUANTILE_TILES if _QUANTILE_TILES[0] in result.metrics else _TILES
    return [metric for metric in names if metric in result.metrics]
