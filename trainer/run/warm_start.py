"""Starts a model from an earlier one, whose features and vocabularies may differ."""

from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from widedeep.config import Config
from widedeep.config.defaults import fill
from widedeep.core import StrPath, WideDeepError, logger
from widedeep.model.features.reader import FeatureReader, NumberColumn
from widedeep.model.network import WideDeep
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import Statistics
from widedeep.model.tables.layout import FIRST_KNOWN_ROW, SparseFeature
from widedeep.trainer.input.statistics import DEFAULT_MAX_VOCABULARY
from widedeep.trainer.run.model_dir import ModelDir
from widedeep.trainer.run.weights import stored

_PIECE_ROWS = 1 << 16


class WarmStart:
    """The earlier model. What its callers and its weights rely on is inherited from it."""

    def __init__(self, path: StrPath) -> None:
        self.path = path
        run, self._old, self._weights = ModelDir(path).trained()
        self.config = run.config

    def inherited_keys(self, config: Config | None) -> dict[str, Any]:
        """Overrides that give what `config` leaves open the earlier class order and kinds."""
        old = self.config
        keys = {f"label.{key}": getattr(old.label, key) for key in ("task", "classes", "kind")}
        if config:
            keys = {k: v for k, v in keys.items() if not getattr(config.label, k.partition(".")[2])}
        else:
            keys |= {f"data.{k}": v for k, v in old.data.model_dump(exclude_defaults=True).items()}
        for name, feature in old.features.items():
            if not (config and config.features):  # it would be inferred, and maybe differently
                inherited = feature.model_dump(exclude_defaults=True)
            elif name in config.features and not config.features[name].kind:
                inherited = {"kind": feature.kind}
            else:
                continue
            keys |= {f"features.{name}.{key}": value for key, value in inherited.items()}
        return keys

    def refuse_changed_contract(self, config: Config) -> None:
        for key in ("task", "classes"):
            then, now = getattr(self.config.label, key), getattr(config.label, key)
            self._require_same(f"label.{key}", then, now)
        for name in config.features.keys() & self.config.features.keys():
            then, now = self.config.features[name].kind, config.features[name].kind
            self._require_same(f"features.{name}.kind", then, now)

    def inherit_shape(self, config: Config) -> Config:
        """Gives the sizes that `config` leaves open their earlier values."""
        old = self._old.config
        keys = ("hidden_units", "embedding_dim", "members")
        model = fill(config.model, **{key: getattr(old.model, key) for key in keys})
        for key in ("hidden_units", "members", "batch_norm", "activation", "type"):
            self._require_same(f"model.{key}", getattr(old.model, key), getattr(model, key))
        features = {
            name: fill(feature, embedding_dim=old.features[name].embedding_dim)
            if name in old.features and old.features[name].type == feature.type
            else feature
            for name, feature in config.features.items()
        }
        return config.model_copy(update={"model": model, "features": features})

    def inherit_statistics(self, reader: FeatureReader, fresh: Statistics) -> Statistics:
        """Keeps the earlier bins and label scale, and the values that today's data lacks."""
        old = self._old.statistics
        columns = {number: column for column, number in enumerate(self._old.reader.numbers)}
        per_number: dict[str, Any] = {
            field: [
                getattr(old, field)[columns[number]] if number in columns else new
                for number, new in zip(reader.numbers, getattr(fresh, field), strict=True)
            ]
            for field in ("knots", "shares", "cross_knots", "moments")
        }
        vocabularies, merged = dict(fresh.vocabularies), dict[str, np.ndarray]()
        for name, keys in fresh.vocabularies.items():
            feature = reader.config.features[name]
            if feature.learns_vocabulary and name in old.vocabularies:
                earlier = old.vocabularies[name]
                both = np.concatenate([keys, earlier[~np.isin(earlier, keys)]])
                vocabularies[name] = both[: feature.max_size or DEFAULT_MAX_VOCABULARY]
                merged.setdefault(feature.shared_embedding or "", vocabularies[name])
        for name, feature in reader.config.features.items():
            if feature.learns_vocabulary and feature.shared_embedding in merged:
                vocabularies[name] = merged[str(feature.shared_embedding)]
        moments = np.reshape(per_number.pop("moments"), (-1, 2))
        return replace(
            fresh, **per_number, moments=moments, vocabularies=vocabularies, label=old.label
        )

    def carry_over(self, spec: NetworkSpec, model: WideDeep, *, report: bool) -> None:
        """Copies into a freshly initialised model every weight that still means the same."""
        fresh = self._carry_tables(spec, model)
        first_layer = {f"dense0.{part}" for part in spec.layout.deep_inputs()}
        for name, variable in model.dense_variables().items():
            if name not in first_layer and not name.startswith("curves"):
                variable.assign(np.array(stored(self._weights, name)))
        self._carry_curves(spec, model)
        self._carry_first_layer(spec, model, fresh)
        if fresh and report:
            names = sorted({" x ".join(filter(None, sparse.name)) for sparse in fresh})
            logger.info("New or changed since the warm start's model: %s", ", ".join(names))

    def _carry_tables(self, spec: NetworkSpec, model: WideDeep) -> set[SparseFeature]:
        """Returns the sources that start afresh."""
        earlier = {
            (sparse.kind, sparse.name, side, dim): (name, table.rows, offset, sparse)
            for name, table in self._old.layout.tables.items()
            for sparse, offset in table.offsets.items()
            for side, dim in _sides(table.wide, table.dim)
        }
        fresh = set()
        for name, table in spec.layout.tables.items():
            for sparse, offset in table.offsets.items():
                for side, dim in _sides(table.wide, table.dim):
                    found = earlier.get((sparse.kind, sparse.name, side, dim))
                    rows = found and self._earlier_rows(spec, sparse, found[3])
                    if found is None or rows is None:
                        fresh.add(sparse)
                        continue
                    values = stored(self._weights, f"{found[0]}.{side}")
                    for member in range(spec.members if dim else 1):
                        _copy_rows(
                            values,
                            rows + member * found[1] + found[2],
                            model.tables[f"{name}.{side}"],
                            member * table.rows + offset,
                        )
        return fresh

    def _earlier_rows(
        self, spec: NetworkSpec, sparse: SparseFeature, old: SparseFeature
    ) -> np.ndarray | None:
        """For each of a source's rows, the earlier row of the same value."""
        if sparse.kind == "category":
            name = sparse.name[0]
            now, then = spec.config.features[name], self._old.config.features[name]
            keys = spec.statistics.vocabularies.get(name)
            old_keys = self._old.statistics.vocabularies.get(name)
            if keys is not None and old_keys is not None:
                # A new value starts from what it was scored as so far: the row for unseen ones.
                rows = np.minimum(np.arange(sparse.rows), FIRST_KNOWN_ROW - 1)
                _, places, old_places = np.intersect1d(keys, old_keys, return_indices=True)
                rows[places + FIRST_KNOWN_ROW] = old_places + FIRST_KNOWN_ROW
                return rows
            if now.identity_buckets and then.identity_buckets:
                rows = np.arange(sparse.rows)
                return np.where(rows < old.rows, rows, FIRST_KNOWN_ROW - 1)
            if not now.hash_buckets or now.hash_buckets != then.hash_buckets:
                return None
        if sparse.kind == "bins":
            new, earlier = (
                b.layout.wide_knots[NumberColumn(*sparse.name)] for b in (spec, self._old)
            )
            if not np.array_equal(new, earlier):
                return None
        return np.arange(sparse.rows) if sparse.rows == old.rows else None

    def _carry_curves(self, spec: NetworkSpec, model: WideDeep) -> None:
        for layer, (dim, numbers) in zip(model.curves, spec.layout.embedded.items(), strict=True):
            old_numbers, rises = self._old.layout.embedded.get(dim, []), layer.rises.numpy()
            for place, number in enumerate(numbers):
                if number in old_numbers:
                    old = stored(self._weights, f"curves{dim}.rises")[:, old_numbers.index(number)]
                    bins = min(old.shape[1], rises.shape[2]) - 1
                    rises[:, place, :bins], rises[:, place, -1] = old[:, :bins], old[:, -1]
            layer.rises.assign(rises)

    def _carry_first_layer(
        self, spec: NetworkSpec, model: WideDeep, fresh: set[SparseFeature]
    ) -> None:
        earlier = {}
        for part, inputs in self._old.layout.deep_inputs().items():
            kernel, start = stored(self._weights, f"dense0.{part}"), 0
            for name, width in inputs:
                earlier[name, width], start = kernel[:, start : start + width], start + width
        restarted = {(sparse.kind, *sparse.name) for sparse in fresh}
        for part, inputs in spec.layout.deep_inputs().items():
            variable = model.stack[0].kernels[part]
            kernel, start = variable.numpy(), 0
            for name, width in inputs:
                if (name, width) in earlier and name not in restarted:
                    kernel[:, start : start + width] = earlier[name, width]
                elif name[0] == "scaled":  # other new inputs start near zero anyway
                    kernel[:, start : start + width] = 0
                start += width
            variable.assign(kernel)

    def _require_same(self, key: str, then: object, now: object) -> None:
        if then != now:
            raise WideDeepError(
                f"A warm start cannot change {key}: it is {then!r} in {self.path}, and {now!r} "
                "here. Leave it unset, or train without --warm_start."
            )


def _sides(wide: bool, dim: int) -> list[tuple[str, int]]:
    return [("wide", 0)] * wide + [("deep", dim)] * bool(dim)


def _copy_rows(values: np.ndarray, rows: np.ndarray, table: tf.Variable, first: int) -> None:
    for start in range(0, len(rows), _PIECE_ROWS):
        piece = np.array(values[rows[start : start + _PIECE_ROWS]])
        table.scatter_update(tf.IndexedSlices(piece, np.arange(len(piece)) + first + start))
