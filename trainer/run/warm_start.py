"""Starts a model from an earlier one, whose features and vocabularies may differ."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from widedeep.config import Config
from widedeep.config.defaults import fill
from widedeep.core import StrPath, WideDeepError, logger
from widedeep.model.features.reader import FeatureReader, NumberColumn
from widedeep.model.network import WideDeep
from widedeep.model.spec import NetworkSpec
from widedeep.model.statistics import Statistics
from widedeep.model.tables.layers import Table, WideTable
from widedeep.model.tables.layout import FIRST_KNOWN_ROW, SparseFeature
from widedeep.trainer.input.vocabularies import DEFAULT_MAX_VOCABULARY
from widedeep.trainer.run.model_dir import ModelDir
from widedeep.trainer.run.weights import load_weights, stored
from widedeep.trainer.step.rows import VariableRows

_PIECE_ROWS = 1 << 16


class WarmStart:
    """The earlier model. What its callers and its weights rely on is inherited from it."""

    def __init__(self, path: StrPath) -> None:
        self.path = path
        run, self._weights = ModelDir(path).trained()
        self.config = run.config
        self._old = NetworkSpec(run.resolved, ModelDir(path).read_statistics())
        # By kind, name and embedding size, which is 0 for the wide side.
        self._old_features = {
            (sparse.kind, sparse.name, dim): (table, sparse)
            for table in self._old.layout.tables.values()
            for dim in ({0, table.dim} if table.wide else {table.dim})
            for sparse in table.offsets
        }

    def inherited_keys(self, config: Config | None) -> dict[str, Any]:
        """Overrides that give what `config` leaves open the earlier class order and kinds."""
        old = self.config
        keys = {f"label.{key}": getattr(old.label, key) for key in ("task", "classes", "kind")}
        if config:
            keys = {k: v for k, v in keys.items() if not getattr(config.label, k.partition(".")[2])}
        else:
            keys |= {f"data.{k}": v for k, v in old.data.model_dump(exclude_defaults=True).items()}
        if config and "interpret_numbers" not in config.data.model_fields_set:
            keys["data.interpret_numbers"] = old.data.interpret_numbers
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
        keys = ("block", "hidden_units", "embedding_dim", "members")
        model = fill(config.model, **{key: getattr(old.model, key) for key in keys})
        for key in ("block", "hidden_units", "members", "batch_norm", "activation", "type"):
            self._require_same(f"model.{key}", getattr(old.model, key), getattr(model, key))
        features = dict(config.features)
        for name, earlier in old.features.items():
            if name in features and features[name].type == earlier.type:
                # The earlier rows belong to keys that were made in one way.
                same = dict.fromkeys(earlier.allowed_keys & {"normalize"}, bool(earlier.normalize))
                features[name] = fill(features[name], embedding_dim=earlier.embedding_dim, **same)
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
        per_number["moments"] = np.reshape(per_number["moments"], (-1, 2))
        return replace(fresh, **per_number, vocabularies=vocabularies, label=old.label)

    def carry_over(
        self, network: WideDeep, weights: Mapping[str, VariableRows], *, report: bool
    ) -> None:
        """Copies into a freshly initialised network every weight that still means the same."""
        spec = network.spec
        placed = [(table, sparse) for table in network.tables for sparse in table.spec.offsets]
        fresh = {s for t, s in placed if not self._carry_rows(spec, t, s, weights[t.name])}
        carried = {table.name for table in network.tables}
        for dim in spec.layout.embedded:
            carried.add(name := f"curves{dim}.rises")
            self._carry_curves(spec, dim, weights[name])
        first_layer = {f"dense0.{part}" for part in spec.layout.deep_inputs()}
        if first_layer <= weights.keys():
            self._carry_first_layer(spec, weights, fresh)
        elif spec.layout.deep_inputs() != self._old.layout.deep_inputs():
            raise WideDeepError(
                f"A warm start cannot change the deep features of the block "
                f"{spec.config.model.block!r}. Keep them, or train without --warm_start."
            )
        rest = network.named_weights().keys() - carried - first_layer
        load_weights({name: weights[name] for name in rest}, self._weights)
        if fresh and report:
            names = sorted({" x ".join(filter(None, sparse.name)) for sparse in fresh})
            logger.info("New or changed since the warm start's model: %s", ", ".join(names))

    def _carry_rows(
        self, spec: NetworkSpec, table: Table, sparse: SparseFeature, target: VariableRows
    ) -> bool:
        """Copies a feature's rows from the earlier table of the same side, if it has them."""
        side, dim = ("wide", 0) if isinstance(table, WideTable) else ("deep", table.spec.dim)
        if not (found := self._old_features.get((sparse.kind, sparse.name, dim))):
            return False
        old_table, old = found
        if (rows := self._earlier_rows(spec, sparse, old)) is None:
            return False
        values = stored(self._weights, f"{old_table.name}.{side}")
        for block in range(table.blocks):
            old_rows = rows + block * old_table.rows + old_table.offsets[old]
            first = block * table.spec.rows + table.spec.offsets[sparse]
            for start in range(0, len(rows), _PIECE_ROWS):
                target.write(first + start, np.array(values[old_rows[start : start + _PIECE_ROWS]]))
        return True

    def _earlier_rows(
        self, spec: NetworkSpec, sparse: SparseFeature, old: SparseFeature
    ) -> np.ndarray | None:
        """For each of a feature's rows, the earlier row of the same value."""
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
            number, old_knots = NumberColumn(*sparse.name), self._old.layout.wide_knots
            if not np.array_equal(spec.layout.wide_knots[number], old_knots[number]):
                return None
        return np.arange(sparse.rows) if sparse.rows == old.rows else None

    def _carry_curves(self, spec: NetworkSpec, dim: int, target: VariableRows) -> None:
        old_numbers, rises = self._old.layout.embedded.get(dim, []), target.read()
        for place, number in enumerate(spec.layout.embedded[dim]):
            if number in old_numbers:
                old = stored(self._weights, f"curves{dim}.rises")[:, old_numbers.index(number)]
                bins = min(old.shape[1], rises.shape[2]) - 1
                rises[:, place, :bins], rises[:, place, -1] = old[:, :bins], old[:, -1]
        target.write(0, rises)

    def _carry_first_layer(
        self, spec: NetworkSpec, weights: Mapping[str, VariableRows], fresh: set[SparseFeature]
    ) -> None:
        earlier = {}
        for part, inputs in self._old.layout.deep_inputs().items():
            kernel, start = stored(self._weights, f"dense0.{part}"), 0
            for name, width in inputs:
                earlier[name, width], start = kernel[:, start : start + width], start + width
        restarted = {(sparse.kind, *sparse.name) for sparse in fresh}
        for part, inputs in spec.layout.deep_inputs().items():
            kernel, start = weights[f"dense0.{part}"].read(), 0
            for name, width in inputs:
                if (name, width) in earlier and name not in restarted:
                    kernel[:, start : start + width] = earlier[name, width]
                elif name[0] == "scaled":  # other new inputs start near zero anyway
                    kernel[:, start : start + width] = 0
                start += width
            weights[f"dense0.{part}"].write(0, kernel)

    def _require_same(self, key: str, then: object, now: object) -> None:
        if then != now:
            raise WideDeepError(
                f"A warm start cannot change {key}: it is {then!r} in {self.path}, and {now!r} "
                "here. Leave it unset, or train without --warm_start."
            )
