"""Writes a config as TOML for people to edit. A file is replaced only while it is unedited."""

import zlib
from collections.abc import Mapping
from typing import Any

import tomlkit

from widedeep.config import CategoricalConfig, Config
from widedeep.core import StrPath, WideDeepError
from widedeep.core.errors import escape, printable
from widedeep.data.inference.infer import InferredConfig
from widedeep.data.inference.partial_config import label_sections
from widedeep.data.storage import require_local, staged

_WRITTEN = ("version", "label", "labels", "features")
_NOTES = {
    "task": "binary, multiclass or regression",
    "classes": "in output order; the last is a binary task's positive class",
    "positive": "the class that is scored",
    "loss": "squared, huber, quantile, poisson for counts, or tweedie for amounts with many zeros",
    "kind": "on the wire: int64, float or bytes",
}
_SUGGESTIONS = """\
# Unset keys are chosen from the data. For example:
#
# [[crosses]]
# features = ["one_feature", "another"]
# hash_buckets = 100_000
"""
_CHECKSUM_LINE = "# `widedeep {}` replaces this file only while it is unedited ({:08x}).\n"
_LARGEST_BYTES = 16 << 20
_HEADING = "# The best config that `widedeep tune` found. Train with --config.\n"


def config_text(inferred: InferredConfig) -> str:
    values = inferred.config.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    lines = [_comment(f"Inferred from {inferred.source.name}. Train with --config."), "version = 1"]
    labels = label_sections(values)
    for name, keys in labels.items():
        several = len(labels) > 1
        lines += ["", f"[labels.{tomlkit.key(name).as_string()}]" if several else "[label]"]
        written = {key: value for key, value in keys.items() if not (several and key == "column")}
        lines += [_noted(key, value, _NOTES) for key, value in written.items()]
    for name, keys in values["features"].items():
        lines += ["", f"[features.{tomlkit.key(name).as_string()}]"]
        if choice := inferred.choices.get(name):
            lines.append(_comment(f"WARNING: {choice.reason}" if choice.warn else choice.reason))
        notes = _feature_notes(inferred.config, name)
        lines += [_noted(key, value, notes) for key, value in keys.items()]
    left_out = {name: choice for name, choice in inferred.choices.items() if not choice.keys}
    reasons = [_comment(f"{name!r} is left out: {c.reason}.") for name, c in left_out.items()]
    rest = {k: v for k, v in values.items() if v and k not in _WRITTEN}
    parts = ["\n".join(lines), "\n".join(reasons), tomlkit.dumps(rest).strip(), _SUGGESTIONS]
    return with_checksum("\n\n".join(filter(None, parts)) + "\n", "init")


def _feature_notes(config: Config, name: str) -> dict[str, str]:
    feature = config.features[name]
    notes = {"shared_embedding": "one table for all features that give this name"}
    if isinstance(feature, CategoricalConfig):
        kept = f"the last {feature.kept_items} items are kept (max_length)"
        notes["attend_to"] = f"a history: read oldest first, and {kept}"
    is_sent_once = {"context": "the same for all rows of a group, so `rank` takes it once"}
    return notes | (is_sent_once if feature.context else {})


def _noted(key: str, value: Any, notes: Mapping[str, str]) -> str:
    pair = tomlkit.dumps({key: value}).strip()
    return f"{pair}  # {notes[key]}" if key in notes else pair


def _comment(text: str) -> str:
    return "# " + printable(text)


def with_checksum(text: str, command: str) -> str:
    # TOML reads these escapes back, and a terminal is not steered by them.
    text = printable(text, "\n", escape)
    return text + _CHECKSUM_LINE.format(command, zlib.crc32(text.encode()))


def is_replaceable(output: StrPath, command: str) -> bool:
    path = require_local(output, "A config")
    if not (path.is_file() and path.stat().st_size < _LARGEST_BYTES):
        return not path.exists()
    text = path.read_text(encoding="utf-8", errors="replace")
    body = "".join(text.splitlines(keepends=True)[:-1])
    return not text or text == with_checksum(body, command)


def check_replaceable(output: StrPath, command: str) -> None:
    if not is_replaceable(output, command):
        raise WideDeepError(
            f"{output} exists, and is not as {command} wrote it. Remove it, or give another "
            "--output (in Python, output=)."
        )


def write_config(config: Config, output: StrPath) -> None:
    values = config.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    given = {key: value for key, value in values.items() if value}
    text = with_checksum(f"{_HEADING}{tomlkit.dumps(given)}\n", "tune")
    check_replaceable(output, "tune")
    with staged(output) as scratch:
        scratch.write_text(text, encoding="utf-8")
