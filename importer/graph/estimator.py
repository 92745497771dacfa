"""All that a graph says of its Estimator."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from widedeep.importer.graph.columns import ColumnReader
from widedeep.importer.graph.head import read_head
from widedeep.importer.graph.keys import Key
from widedeep.importer.graph.network import CannedNetwork
from widedeep.importer.graph.tensors import Graph, Unreadable


@dataclass(frozen=True)
class Estimator:
    """With `faults`, the rest is only as much as could be read."""

    # Nested as in the TOML file.
    config: dict[str, Any]
    keys: dict[str, Key]
    network: CannedNetwork
    default_signature: str
    faults: list[str]


def read_estimator(graph: Graph, label: str) -> Estimator:
    """Raises `Unreadable` only if not even the keys of its Examples can be read."""
    reader = ColumnReader(graph)
    network, label_keys, default = CannedNetwork(reader), dict[str, Any](), "predict"
    try:
        logits, label_keys, default = read_head(graph)
    except Unreadable as fault:
        network.faults.append(str(fault))
        signature = graph.meta.signature_def["serving_default"]
        for _, output in sorted(signature.outputs.items())[-1:]:
            with suppress(KeyError):  # it is a sparse tensor
                network.salvage(graph.tensor(output.name))
    else:
        network.read(logits)
    keys = {key.name: key for key in reader.parsed.values()}
    columns = network.columns.sections
    read = {each.get("feature") or each.get("weights") for each in columns.values()}
    features = {name: own for name, own in reader.features.items() if name in read}
    if network.faults:  # widedeep reads the others in its own way
        others = (key for key in keys.values() if key.name not in (*features, label))
        features |= {key.name: _plain_feature(key) for key in others}
    vocabularies = (each.get("vocabulary", ()) for each in columns.values())
    is_padded = any(str(v) != str(v).strip() for values in vocabularies for v in values)
    config = {
        "label": {"column": label, **label_keys},
        "features": dict(sorted(features.items())),
        "feature_columns": columns,
        # The Estimator took "?" and "NA" for values like any other.
        "data": {"missing": [], "trim": not is_padded},
        "model": network.model_keys,
    }
    return Estimator(config, keys, network, default, list(dict.fromkeys(network.faults)))


def _plain_feature(key: Key) -> dict[str, Any]:
    is_number = key.kind == "float" or (key.kind == "int64" and key.length)
    keys: dict[str, Any] = {"type": "numeric" if is_number else "categorical", "kind": key.kind}
    if key.length == 1:
        return keys
    return keys | ({"length": key.length} if is_number and key.length else {"list": True})
