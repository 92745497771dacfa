"""Copies the parent's weights to where they belong in a new network."""

from collections.abc import Callable, Mapping

import numpy as np

from widedeep.core import WideDeepError
from widedeep.model.features.reader import NumberColumn
from widedeep.model.network import WideDeep, tower_name
from widedeep.model.spec import NetworkSpec
from widedeep.model.tables.layers import Table, WideTable
from widedeep.model.tables.layout import FIRST_KNOWN_ROW, CurveSpec, SparseFeature
from widedeep.trainer.step.rows import VariableRows
from widedeep.trainer.stored.weights import copy_rows, load_weights, stored
from widedeep.trainer.warm_start.bins import bins_of
from widedeep.trainer.warm_start.parent import Parent

_ROWS_AT_ONCE = 1 << 16
# If one of these is new, its weights start at 0. Other new inputs start near 0 themselves.
_LARGE_INPUTS = ("scaled", "attention", "encoding", "column input")


class ParentWeights:
    def __init__(self, parent: Parent, network: WideDeep) -> None:
        old, labels = parent.spec, parent.labels_for(list(network.spec.config.labels))
        self._old, self._weights, self._network, self._labels = old, parent.weights, network, labels
        now, then = _logit_columns(network.spec), _logit_columns(old)
        # For each logit, the parent's; -1 for those of a new label.
        self._logits = np.concatenate(
            [then[labels[name]] if name in labels else [-1] * len(now[name]) for name in now]
        )
        # An imported regression's logits are in other units than its first warm start chooses.
        scale, shift = network.spec.head.logit_units()
        old_scale, old_shift = old.head.logit_units()[:, self._logits]
        self._factors = np.where(self._logits < 0, 1, old_scale / scale).astype(np.float32)
        self._shifts = np.where(self._logits < 0, 0, (old_shift - shift) / scale).astype(np.float32)
        # For each target encoding that the parent has too, its name among the inputs there.
        self._encodings = {
            _input_name(network.spec, now): _input_name(old, then)
            for now, then in parent.encodings_for(network.spec.config).items()
        }
        self._known_values = parent.known_values(network.spec.config)
        # By kind, name and embedding size, which is 0 for the wide side.
        self._old_features = {
            (sparse.kind, sparse.name, dim): (table, sparse)
            for table in self._old.layout.tables.values()
            for dim in ({0, table.dim} if table.wide else {table.dim})
            for sparse in table.offsets
        }

    def copy_to(self, weights: Mapping[str, VariableRows]) -> list[str]:
        """Copies every weight that still means the same. Returns what starts afresh."""
        network, spec = self._network, self._network.spec
        placed = [(table, sparse) for table in network.tables for sparse in table.spec.offsets]
        fresh = {s for t, s in placed if not self._carry_rows(spec, t, s, weights[t.name])}
        fresh |= {each for each in spec.layout.column_inputs if not self._has_column(each.name[0])}
        carried = {weight.name for table in network.tables for weight in table.weights}
        for part, curves in spec.layout.curves.items():
            carried.add(name := f"{part}.rises")
            self._carry_curves(curves, weights[name])
        first_layer = {f"dense0.{part}" for part in spec.layout.deep_inputs()}
        if first_layer <= weights.keys():
            self._carry_first_layer(spec, weights, fresh)
        elif spec.layout.deep_inputs() != self._old.layout.deep_inputs():
            raise WideDeepError(
                f"A warm start cannot change the deep features of the block "
                f"{spec.config.model.block!r}, but {_changed_inputs(self._old, spec)}. Give "
                "neither --config nor --label to keep the parent's, or train without --warm_start."
            )
        carried |= first_layer | self._carry_attention(weights) | self._carry_towers(weights)
        carried |= self._carry_encodings(weights) | self._carry_training_terms(weights)
        carried |= self._carry_retrieval(weights)
        for name in self._logit_weights() - carried:
            values = self._by_logit(stored(self._weights, name), weights[name].read())
            weights[name].write(0, values + self._shifts * (name == network.logits.bias.name))
            carried.add(name)
        rest = network.named_weights().keys() - carried
        load_weights({name: weights[name] for name in rest}, self._weights)
        features = sorted({" x ".join(filter(None, sparse.name)) for sparse in fresh})
        return features + [name for name in spec.config.labels if name not in self._labels]

    def _logit_weights(self) -> set[str]:
        """The dense weights whose last axis is that of the logits."""
        last = self._network.deep_logits
        deep = [*last.kernels, last.bias] if last else []
        return {weight.name for weight in (self._network.logits.bias, *deep)}

    def _by_logit(self, inherited: np.ndarray, fresh: np.ndarray | float = 0.0) -> np.ndarray:
        own = inherited[..., self._logits] * self._factors
        return np.where(self._logits < 0, fresh, own).astype(np.float32)

    def _carry_attention(self, weights: Mapping[str, VariableRows]) -> set[str]:
        for layer in self._network.attention:
            then = self._old.layout.attention.get(layer.name)
            is_same = then and then.dim == self._network.spec.layout.attention[layer.name].dim
            for weight in layer.weights if is_same else ():
                values, old = weights[weight.name].read(), stored(self._weights, weight.name)
                length = min(values.shape[2], old.shape[2])  # max_length may differ
                values[:, :, :length] = old[:, :, :length]
                weights[weight.name].write(0, values)
        return {weight.name for layer in self._network.attention for weight in layer.weights}

    def _carry_retrieval(self, weights: Mapping[str, VariableRows]) -> set[str]:
        """The weights of a new feature, or for another length of history, start afresh."""
        retrieval = self._network.retrieval
        names = {weight.name for weight in retrieval.weights} if retrieval else set()
        for name in (name for name in names if (self._weights / f"{name}.npy").exists()):
            if (old := stored(self._weights, name)).shape == weights[name].shape:
                weights[name].write(0, np.array(old))
        return names

    def _carry_towers(self, weights: Mapping[str, VariableRows]) -> set[str]:
        """A new tower adds 0 to the logits."""
        towers = self._network.towers
        for label, tower in zip(self._network.spec.head.heads, towers, strict=False):
            if label in self._labels and self._old.config.model.tower_units:
                for weight in tower.weights:
                    name = weight.name.replace(tower.name, tower_name(self._labels[label]))
                    weights[weight.name].write(0, np.array(stored(self._weights, name)))
        return {weight.name for tower in towers for weight in tower.weights}

    def _carry_encodings(self, weights: Mapping[str, VariableRows]) -> set[str]:
        """Their weights on the wide side. Those of a new one start at 0."""
        inherited: dict[tuple[str, ...], np.ndarray] = {}
        for part, each in self._old.layout.wide_encodings.items():
            kernel = self._by_logit(stored(self._weights, f"{part}.wide"))
            inherited |= zip(each.names, np.split(kernel, len(each.names), 1), strict=True)
        for layer in self._network.encoding_weights:
            kernel, names = weights[layer.kernel.name].read(), layer.spec.names
            for name, own in zip(names, np.split(kernel, len(names), 1), strict=True):
                own[:] = inherited.get(self._encodings.get(name, ()), 0)
            weights[layer.kernel.name].write(0, kernel)
        return {layer.kernel.name for layer in self._network.encoding_weights}

    def _carry_training_terms(self, weights: Mapping[str, VariableRows]) -> set[str]:
        """Those of a new training-only feature, or of a new value, start at 0."""
        spec, layers = self._network.spec, self._network.training_terms
        for name, layer in zip(spec.config.training_only, layers, strict=True):
            if known := self._known_values.get(name):
                old = stored(self._weights, layer.terms.name)[: len(known.keys)]
                terms = self._by_logit(old.reshape(len(old), spec.members, self._old.head.width))
                weights[layer.terms.name].write(0, terms.reshape(-1, layer.terms.shape[1]))
        return {layer.terms.name for layer in layers}

    def _carry_rows(
        self, spec: NetworkSpec, table: Table, sparse: SparseFeature, target: VariableRows
    ) -> bool:
        """Copies a feature's rows from the parent's table of the same side, if it has them."""
        side, dim = ("wide", 0) if isinstance(table, WideTable) else ("deep", table.spec.dim)
        if not (found := self._old_features.get((sparse.kind, sparse.name, dim))):
            return False
        old_table, old = found
        if not (row_map := self._row_map(spec, sparse, old)):
            return False
        values = stored(self._weights, name := f"{old_table.name}.{side}")
        means = old_table.storable_means.get(old)
        for block in range(table.blocks):
            old_first = block * old_table.rows + old_table.offsets[old]
            first = block * table.spec.rows + table.spec.offsets[sparse]
            for start in range(0, sparse.rows, _ROWS_AT_ONCE):
                rows = np.arange(start, min(start + _ROWS_AT_ONCE, sparse.rows))
                piece = copy_rows(values, old_first + (inherited := row_map(rows)))
                if means:  # these rows start from the mean that was read in their place
                    mean = stored(self._weights, f"{name}.means")[block * old_table.mean_count :]
                    replaced = np.isin(old_table.offsets[old] + inherited, means.rows)
                    piece[replaced] = mean[means.start]
                if side == "wide":
                    by_member = piece.reshape(len(piece), spec.members, -1)
                    piece = self._by_logit(by_member).reshape(len(piece), -1)
                target.write(first + start, piece)
        return True

    def _row_map(
        self, spec: NetworkSpec, sparse: SparseFeature, old: SparseFeature
    ) -> Callable[[np.ndarray], np.ndarray] | None:
        """From some of a feature's rows to the parent's rows of the same values."""
        if sparse.kind == "category":
            name = sparse.name[0]
            now, then = spec.reader.keyed[name], self._old.reader.keyed[name]
            keys = spec.statistics.vocabularies.get(name)
            old_keys = self._old.statistics.vocabularies.get(name)
            if keys is not None and old_keys is not None:
                # A new value starts from what it was scored as so far: the row for unseen ones.
                rows = np.minimum(np.arange(sparse.rows), FIRST_KNOWN_ROW - 1)
                _, places, old_places = np.intersect1d(keys, old_keys, return_indices=True)
                rows[places + FIRST_KNOWN_ROW] = old_places + FIRST_KNOWN_ROW
                return rows.take
            if now.identity_buckets and then.identity_buckets:
                return lambda rows: np.where(rows < old.rows, rows, FIRST_KNOWN_ROW - 1)
            if not now.hash_buckets or now.hash_buckets != then.hash_buckets:
                return None
        if sparse.kind == "column" and not self._has_column(sparse.name[0]):
            return None
        if sparse.kind == "bins":
            number = NumberColumn(*sparse.name)
            knots, old_knots = spec.layout.wide_knots[number], self._old.layout.wide_knots[number]
            are_given = np.isinf([knots[0], old_knots[0]]).any()  # as `boundaries`
            if are_given and not np.array_equal(knots, old_knots):
                return None
            return np.append(bins_of(knots, old_knots), len(old_knots)).take
        return np.asarray if sparse.rows == old.rows else None

    def _has_column(self, name: str) -> bool:
        """Whether the parent has the same feature column under that name."""
        then, now = self._old.config.linked_columns, self._network.spec.config.linked_columns
        return name in then.by_name and then.meaning(name) == now.meaning(name)

    def _carry_curves(self, curves: CurveSpec, target: VariableRows) -> None:
        rises = target.read()
        inherited = {
            number: (f"{name}.rises", place)
            for name, each in self._old.layout.curves.items()
            for place, number in enumerate(each.numbers)
            if each.dim == curves.dim
        }
        for place, number in enumerate(curves.numbers):
            if number in inherited:
                file, old_place = inherited[number]
                old = stored(self._weights, file)[:, old_place]
                then, now = (_knots(spec, number) for spec in (self._old, self._network.spec))
                rises[:, place, : len(now) - 1] = _same_curve(old[:, : len(then) - 1], then, now)
                rises[:, place, -1] = old[:, -1]
                if number in self._old.layout.rarely_missing:
                    rises[:, place, -1] = 0  # the parent read the mean, which is 0
        target.write(0, rises)

    def _carry_first_layer(
        self, spec: NetworkSpec, weights: Mapping[str, VariableRows], fresh: set[SparseFeature]
    ) -> None:
        inherited = {}
        for part, inputs in self._old.layout.deep_inputs().items():
            kernel, start = stored(self._weights, f"dense0.{part}"), 0
            if self._network.block is None:  # the first layer is also the last
                kernel = self._by_logit(kernel)
            for name, width in inputs:
                inherited[name, width], start = kernel[:, start : start + width], start + width
        restarted = {(sparse.kind, *sparse.name) for sparse in fresh}
        restarted |= {
            ("column input", *each.name)
            for each in spec.layout.column_inputs
            if not self._has_column(each.name[0])
        }
        for part, inputs in spec.layout.deep_inputs().items():
            kernel, start = weights[f"dense0.{part}"].read(), 0
            for name, width in inputs:
                then = self._encodings.get(name, ()) if name[0] == "encoding" else name
                if (then, width) in inherited and name not in restarted:
                    kernel[:, start : start + width] = inherited[then, width]
                elif name[0] in _LARGE_INPUTS:
                    kernel[:, start : start + width] = 0
                start += width
            weights[f"dense0.{part}"].write(0, kernel)


def _changed_inputs(old: NetworkSpec, new: NetworkSpec) -> str:
    then, now = (
        {(part, *each) for part, inputs in spec.layout.deep_inputs().items() for each in inputs}
        for spec in (old, new)
    )
    names = ", ".join(sorted({key[1] for _, key, _ in then ^ now}))
    return f"these are new, gone or changed: {names}" if names else "their order differs"


def _input_name(spec: NetworkSpec, number: int) -> tuple[str, ...]:
    return spec.config.encoding_id(spec.config.target_encodings[number]).input_name


def _knots(spec: NetworkSpec, number: NumberColumn) -> np.ndarray:
    return spec.statistics.knots[spec.reader.numbers.index(number)].astype(float)


def _same_curve(rises: np.ndarray, then: np.ndarray, now: np.ndarray) -> np.ndarray:
    """`rises` between the knots `then`, [members, bins, dim], as those between the knots `now`."""
    passed = ((now[:, None] - then[:-1]) / np.diff(then)).clip(0, 1)
    # `Curves` divides by the root of the number of knots.
    return np.diff(passed, axis=0) @ rises * np.sqrt(len(now) / len(then))


def _logit_columns(spec: NetworkSpec) -> dict[str, np.ndarray]:
    ends = np.cumsum([head.width for head in spec.head.heads.values()])
    return dict(zip(spec.head.heads, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
