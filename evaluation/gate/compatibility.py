"""Whether the callers of the live version can call the candidate as they do today."""

from collections.abc import Iterator, Sequence

from widedeep.core import Field, Schema, listed
from widedeep.core.dates import is_integer_format
from widedeep.evaluation.exported_model import ExportedModel
from widedeep.evaluation.recommendations.recommender import Recommender
from widedeep.export.lineage.records import Check

_DEFAULT = "serving_default"


def compatibility_checks(candidate: ExportedModel, live: ExportedModel) -> Iterator[Check]:
    yield _same("task", candidate.task.schema_name, live.task.schema_name, "task")
    if live.task.classes:
        yield _same("classes and their order", candidate.task.classes, live.task.classes, "task")
    yield from _labels_kept(candidate.schema, live.schema)
    yield _signatures_kept(candidate, live)
    yield from _default_kept(candidate, live)
    yield _outputs_kept(candidate, live)
    if not (candidate.schema and live.schema):
        yield Check(
            "wire kinds kept", True, "both versions must parse the same TFRecords", "wire_kinds"
        )
        return
    yield from _precision_kept(candidate.schema, live.schema)
    if live.schema.context:
        yield _context_kept(candidate.schema, live.schema)
    filled: Sequence[str] = ()
    if candidate.schema.recommender:
        filled = candidate.schema.recommender.item_features
        if live.schema.recommender:
            yield from _recommending_kept(Recommender(candidate), Recommender(live))
    new = {field.name: field for field in candidate.schema.features}
    old = {field.name: field for field in live.schema.features}
    shared = [name for name in old if name in new]
    changed = [name for name in shared if not _takes(new[name], old[name])]
    for name in changed:
        yield _changed_kind(new[name], old[name])
    if not changed:
        notes = [f"{len(shared)} features"]
        if added := [name for name in new if name not in old and name not in filled]:
            notes.append(f"new, and missing until callers send them: {', '.join(added)}")
        if dropped := [name for name in old if name not in new]:
            notes.append(f"no longer read: {', '.join(dropped)}")
        if retyped := [
            name for name in shared if _is_text(candidate, name) != _is_text(live, name)
        ]:
            notes.append(f"text in place of numbers, or back, in `features`: {', '.join(retyped)}")
        if wide := [name for name in shared if bool(new[name].offset) != bool(old[name].offset)]:
            notes.append(f"float64 in place of float32, or back, in `features`: {', '.join(wide)}")
        yield Check("wire kinds kept", True, "; ".join(notes), "wire_kinds")


def batching_checks(candidate: ExportedModel) -> Iterator[Check]:
    if shared := candidate.shared_outputs:
        detail = (
            f"{shared[0]} are one tensor, so with batching TensorFlow Serving gives wrong values. "
            "Export the model again"
        )
        yield Check("outputs can be batched", False, detail, "shared_outputs")


def _recommending_kept(candidate: Recommender, live: Recommender) -> Iterator[Check]:
    """The kinds of the item and of the history are checked as any feature's are."""
    if candidate.events.item != live.events.item:  # `rank` reads a candidate's id under this name
        yield _same("items' column", candidate.events.item, live.events.item, "wire_kinds")
    if candidate.repeats != live.repeats:
        change = "may now be" if candidate.repeats else "are no longer"
        detail = f"take note: the items of a user's history {change} recommended"
        yield Check("seen items", True, detail)
    if candidate.item_kind != live.item_kind:
        return
    added = int((live.places(candidate.ids) < 0).sum())
    dropped = len(live.ids) - len(candidate.ids) + added
    change = f"{added:,} added and {dropped:,} dropped" if added or dropped else "as live"
    yield Check("catalogue", True, f"{len(candidate.ids):,} items, {change}")


def _labels_kept(candidate: Schema | None, live: Schema | None) -> Iterator[Check]:
    """Callers read `LABEL/OUTPUT`, or outputs without a prefix, which are the first label's."""
    if not live or not (live.labels or (candidate and candidate.labels)):
        return
    new, old = candidate.by_label() if candidate else {}, live.by_label()
    if gone := [name for name in old if name not in new]:
        yield Check("labels kept", False, f"{', '.join(gone)} would go", "labels")
    else:
        added = ", ".join(name for name in new if name not in old)
        detail = ", ".join(old) + (f"; new: {added}" if added else "")
        yield Check("labels kept", True, detail, "labels")
    if candidate:
        yield _same("first label", candidate.label.name, live.label.name, "labels")
    for name in list(old)[1:]:
        if name in new:
            yield _same(
                f"task and classes of {name}", _predicts(new[name]), _predicts(old[name]), "task"
            )


def _predicts(label: Schema) -> str:
    return f"{label.task} {list(label.classes)}" if label.classes else label.task


def _context_kept(candidate: Schema, live: Schema) -> Check:
    """`rank` reads a feature from the context or from the candidates, and never from both."""
    shared = {field.name for field in candidate.features} & {field.name for field in live.features}
    moved = sorted(shared & (set(candidate.context) ^ set(live.context)))
    if not moved:
        return Check("context kept", True, ", ".join(candidate.context), "context")
    fixes = [f"features.{name}.context={str(name in live.context).lower()}" for name in moved]
    change = f"`rank` would look for {', '.join(moved)} in the other part of a request"
    return Check("context kept", False, f"{change}; train with {', '.join(fixes)}", "context")


def _signatures_kept(candidate: ExportedModel, live: ExportedModel) -> Check:
    gone = sorted(live.signatures.keys() - candidate.signatures.keys())
    faults = [f"{', '.join(gone)} would go"] if gone else []
    for key in ("predict", "classification", "regression"):  # an Estimator's may name its own
        new, old = candidate.signatures.get(key), live.signatures.get(key)
        if new and old and new != old:
            faults.append(f"{key} would take {', '.join(new)} in place of {', '.join(old)}")
    return Check("signatures kept", not faults, "; ".join(faults) or "all", "signatures")


def _default_kept(candidate: ExportedModel, live: ExportedModel) -> Iterator[Check]:
    if not (_DEFAULT in live.signatures and _DEFAULT in candidate.signatures):
        return
    new = candidate.metadata and candidate.metadata.default_signature
    if live.metadata and candidate.metadata:
        sparing = [live.metadata.default_signature]
    else:
        sparing = [key for key in candidate.signatures if _answers_default(candidate, key, live)]
    changed = sorted({*candidate.signatures[_DEFAULT]} ^ {*live.signatures[_DEFAULT]})
    if not (new in sparing or _DEFAULT in sparing):
        fix = f"; export with --default_signature {sparing[0]} to spare them" if sparing else ""
        fault = f"serving_default becomes {new or 'another'}, so its callers must name a signature"
        fault += fix
    elif changed:
        fault = f"its callers must send exactly its inputs, which differ in {', '.join(changed)}"
    else:
        fault = ""
    detail = fault or new or "its inputs and outputs"
    yield Check("default signature kept", not fault, detail, "default_signature")


def _answers_default(candidate: ExportedModel, signature: str, live: ExportedModel) -> bool:
    """If the live default is a copy of `signature`, the check of the outputs covers the rest."""
    wanted = set(live.outputs[_DEFAULT])
    is_copy = signature != _DEFAULT and set(live.outputs.get(signature, ())) == wanted
    takes_alike = set(candidate.signatures[signature]) == set(live.signatures[_DEFAULT])
    return takes_alike and (is_copy or wanted <= set(candidate.outputs[signature]))


def _outputs_kept(candidate: ExportedModel, live: ExportedModel) -> Check:
    """Lists the outputs that would go, except those that another check reports."""
    prefixed = candidate.labels if candidate.labels[1:] else []
    told = tuple(f"{label}/" for label in live.labels if live.labels[1:] and label not in prefixed)
    gone = [
        f"{output} of {key}"
        for key in sorted(live.outputs.keys() & candidate.outputs.keys() - {_DEFAULT})
        for output in sorted(set(live.outputs[key]) - set(candidate.outputs[key]))
        if not output.startswith(told) and candidate.task.schema_name == live.task.schema_name
    ]
    detail = f"{listed(gone)} would go" if gone else "all"
    return Check("outputs kept", not gone, detail, "outputs")


def _same(what: str, new: object, old: object, allowance: str) -> Check:
    detail = f"{new}" if new == old else f"{new}, live {old}"
    return Check(f"{what} kept", new == old, detail, allowance)


def _changed_kind(new: Field, old: Field) -> Check:
    detail = f"{_on_wire(new)}, live {_on_wire(old)}"
    as_before = new.model_copy(update={"kind": old.kind})
    if {new.kind, old.kind} == {"int64", "float"} and _takes(as_before, old):
        keys = [f"kind={old.kind}", *["offset=0"] * bool(new.offset)]
        detail += "; train with " + " ".join(f"--set features.{new.name}.{key}" for key in keys)
        detail += ", which takes fractions too" if old.kind == "int64" else ""
    return Check(f"wire kind of {new.name} kept", False, detail, "wire_kinds")


def _precision_kept(candidate: Schema, live: Schema) -> Iterator[Check]:
    """Go, Java and C++ read an output as one type, and a label's offset makes it float64."""
    new = candidate.by_label() | {live.label.name: candidate}
    for name, old in live.by_label().items():
        if name in new and bool(new[name].label.offset) != bool(offset := old.label.offset):
            change = "float32, live float64" if offset else "float64, live float32"
            key = f"labels.{name}.offset" if live.labels else "label.offset"
            detail = f"{change}; train with --set {key}={offset or 0}"
            yield Check(f"type of the predictions of {name} kept", False, detail, "outputs")


def _takes(new: Field, old: Field) -> bool:
    """A date that is written as an integer takes what the integer's callers send."""
    is_integer = is_integer_format(new.date_format)
    return _on_wire(new) == _on_wire(old) or (is_integer and _on_wire(old) == "int64")


def _is_text(model: ExportedModel, name: str) -> bool:
    return model.feature_type(name) == "categorical"


def _on_wire(field: Field) -> str:
    kind = f"{field.kind} seconds" if field.date else field.kind
    if field.length:
        return f"{field.length} values of {kind}"
    return f"list of {kind}" if field.list else kind
