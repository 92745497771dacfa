"""A model, as HTML for a notebook."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa

from widedeep.config import schema_of
from widedeep.config.events import RANKER_WEIGHT
from widedeep.core import Schema, Task, WideDeepError
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.report.plots import training_plots
from widedeep.evaluation.report.rendering import render_fragment
from widedeep.export.description import Recommends
from widedeep.trainer.stored.run import Summary, best_metrics, distinct_metrics
from widedeep.trainer.stored.trained import TrainedModel

# The sides on which each `model.type`, and each feature's `side`, has weights.
_SIDES = {
    "wide_deep": ("wide", "deep"),
    "both": ("wide", "deep"),
    "wide": ("wide",),
    "deep": ("deep",),
    "crosses": (),
    "feature_columns": (),
}


def model_fragment(model: TrainedModel | ExportedModel) -> str:
    if isinstance(model, TrainedModel):
        config = model.run.resolved.model_dump(mode="json", exclude_none=True)
        schema, events = schema_of(model.run.resolved), model.plan.events
        items = events.catalogue.offered if events else 0
        return _fragment(str(model.path), schema, config, model.summary, model, items)
    if metadata := model.metadata:
        config, catalogue = metadata.config.as_dict(), metadata.catalogue
        items = catalogue.items if catalogue else 0
        return _fragment(model.name, metadata.schema, config, metadata.training, None, items)
    return render_fragment("foreign_model.html", model=model, task=_foreign_task(model))


def _fragment(
    path: str,
    schema: Schema,
    config: Mapping[str, Any],
    training: Summary,
    trained: TrainedModel | None,
    items: int,
) -> str:
    """`config` is a dict, since an export may name types that this process has not registered.

    `items` is the size of a recommender's catalogue.
    """
    metrics = distinct_metrics(best_metrics(training))
    network = config.get("model", {})
    sides = _SIDES[network.get("type", "wide_deep")]
    vocabularies = trained.plan.statistics.vocabularies if trained else {}
    features = [
        _input(name, keys, sides, vocabularies.get(name, keys.get("vocabulary")))
        for name, keys in config["features"].items()
    ]
    found = training.get("found_crosses", ())
    crosses = [
        _input(" × ".join(keys["features"]), keys, sides) | {"found": keys["features"] in found}
        for keys in config.get("crosses", ())
    ]
    columns = [
        _input(
            name,
            {"side": "feature_columns", "embedding_dim": keys.get("dimension")} | keys,
            sides,
            keys.get("vocabulary"),
        )
        for name, keys in config.get("feature_columns", {}).items()
    ]
    listed = config.get("target_encodings", ())
    first_found = len(listed) - len(training.get("found_encodings", ()))
    encodings = [
        keys
        | {
            "found": at >= first_found,
            "values": trained and len(trained.plan.statistics.encodings[at].keys),
        }
        for at, keys in enumerate(listed)
    ]
    return render_fragment(
        "model.html",
        path=path,
        labels={} if config.get("events", {}).get("negatives") else schema.by_label(),
        recommends=Recommends.of(items, config, training) if items else None,
        item=schema.recommender and schema.recommender.item,
        group=schema.group,
        features=features,
        columns=columns,
        crosses=crosses,
        encodings=encodings,
        network=network,
        sides=sides,
        layer=trained and trained.run.layer,
        weights=trained and sum(values.size for values in trained.weights.values()),
        training=training,
        metrics={name: value for name, value in metrics.items() if name != RANKER_WEIGHT},
        plots=training_plots(training),
    )


def _input(
    name: str, keys: Mapping[str, Any], model_sides: tuple[str, ...], vocabulary: Any = None
) -> dict[str, Any]:
    """A feature's or a cross's row."""
    sides = [side for side in _SIDES[keys.get("side", "both")] if side in model_sides]
    sizes = {
        "values": None if vocabulary is None else len(vocabulary),
        "hash buckets": keys.get("hash_buckets"),
        "ids": keys.get("identity_buckets") or keys.get("buckets"),
        "items": keys.get("length"),
        "bins": len(keys["boundaries"]) + 1 if "boundaries" in keys else None,
    }
    return {
        "name": name,
        "config": keys,
        "size": ", ".join(f"{n:,} {unit}" for unit, n in sizes.items() if n is not None),
        "embedding": keys.get("embedding_dim") if "deep" in sides else None,
        "sides": " and ".join(sides),
    }


def _foreign_task(model: ExportedModel) -> Task | None:
    """Finds the task by scoring an empty Example. None if the model refuses that."""
    with suppress(WideDeepError):
        (asked := copy.copy(model)).probe(pa.array([b""]))
        return asked.task
    return None
