"""Writes an Estimator's config as TOML for people to read and edit."""

import json
from collections.abc import Sequence
from typing import Any

import tomlkit

from widedeep.core.errors import printable
from widedeep.data.inference.config_text import with_checksum

_NOTES = {
    "features": 'The parsed keys. With side = "both", widedeep reads one in its own way too.',
    "feature_columns": "The Estimator's columns. One that is changed starts afresh.",
}
_FIRST_KEYS, _LAST_KEYS = ("type", "feature", "column", "columns"), ("side", "vocabulary")


def config_text(config: dict[str, Any], faults: Sequence[str]) -> str:
    lines = ["# Read from an Estimator. To train on with changes, give a copy as --config."]
    if faults:
        lines = ["# As much of an Estimator as could be read. It has no weights, and lacks these:"]
        lines += [f"# - {printable(fault)}" for fault in faults]
    lines.append("version = 1")
    for section in ("label", "model", "data"):
        lines += ["", f"[{section}]", *_pairs(config[section])]
    for section, note in _NOTES.items():
        for at, (name, keys) in enumerate(config[section].items()):
            lines += ["", *[f"# {note}"] * (not at), f"[{section}.{tomlkit.key(name).as_string()}]"]
            lines += _pairs(keys) if section == "features" else _pairs(_ordered(keys))
    if config.get("train"):
        lines += ["", tomlkit.dumps({"train": config["train"]}).strip()]
    return with_checksum("\n".join(lines) + "\n\n", "import")


def _ordered(keys: dict[str, Any]) -> dict[str, Any]:
    names = [*_FIRST_KEYS, *(key for key in keys if key not in _LAST_KEYS), *_LAST_KEYS]
    return {name: keys[name] for name in names if name in keys}


def _pairs(keys: dict[str, Any]) -> list[str]:
    """These values are the same in JSON, which writes a long vocabulary far sooner than tomlkit."""
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()]
