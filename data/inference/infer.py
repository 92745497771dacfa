"""Completes a config from the data, or from its manifest where that says enough."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from widedeep.config import Config, Overrides, assignments
from widedeep.core import StrPath, WideDeepError, logger
from widedeep.data.inference import stored as inherited
from widedeep.data.inference.columns.choice import Choice
from widedeep.data.inference.config_builder import ConfigBuilder
from widedeep.data.inference.partial_config import (
    Labels,
    label_names,
    load_config,
    names_of,
    partial_config,
)
from widedeep.data.inference.table_stats import TableStats
from widedeep.data.progress import stage
from widedeep.data.sources import Source, group_in, open_source


@dataclass(frozen=True)
class InferredConfig:
    config: Config
    source: Source
    # Why each inferred column became what it is, or was left out.
    choices: dict[str, Choice]
    # False if the config, or the manifest, lists all the features.
    chose_features: bool
    # Of all columns, if inference has read them all.
    table_stats: TableStats | None


def infer_config(
    data: Any,
    config: StrPath | Config | None = None,
    label: Labels | None = None,
    categorical: Iterable[str] = (),
    ignore: Iterable[str] = (),
    overrides: Overrides = (),
    include: Iterable[str] = (),
    trusted: Collection[str] = (),
) -> InferredConfig:
    """Completes a config, so that `schema_of` works. Equal data gives an equal config.

    The columns to `include` are never left out. Those `trusted` are not, for looking like a leak.
    """
    given, labels = load_config(config), label_names(label)
    overrides = assignments(overrides)
    partial = partial_config(given, labels, overrides)
    if labels or given:
        partial.check()
    source = open_source(data, partial.data)
    stored = source.manifest and source.manifest.config and Config.from_dict(source.manifest.config)
    infer = not (given and given.features)
    if stored and not given and (not labels or stored.labels.keys() & set(labels)):
        partial = partial_config(given := stored, labels, overrides)
        partial.check()
        # A stored feature may have become a label or the group.
        roles = {partial.label["column"], *partial.labels, partial.data.group}
        if infer := not roles.isdisjoint(stored.features):
            partial = partial_config(stored.model_copy(update={"features": {}}), labels, overrides)
    if partial.events and not (stored and stored.events):
        raise WideDeepError(
            f"This is a model of events, so give {source.name} as --events, and not as rows."
        )
    if "column" not in partial.label:
        raise WideDeepError("Say what to predict, with --label COLUMN or --config FILE.")
    values = partial.model_dump(exclude_unset=True)
    named = partial.data.group
    if (group := group_in(source, named)) != named:
        logger.info("The group is %r, which names each request of %s.", group, source.name)
        values["data"] = values.get("data", {}) | {"group": group, "group_kind": None}
    builder = ConfigBuilder(source, values, stored or None, infer)
    builder.reserved = inherited.reserved_columns(given) | inherited.reserved_columns(
        stored or None
    )
    builder.trusted = {*trusted}
    if stored and stored.labels.keys() >= builder.labels.keys():
        builder.trusted |= stored.features.keys()
    builder.correct(names_of(categorical), names_of(ignore), names_of(include))
    with stage("Reading the data"):
        complete = builder.finish()
    table_stats = builder.table_stats if infer and not builder.ignored else None
    return InferredConfig(complete, source, builder.choices, infer, table_stats)
