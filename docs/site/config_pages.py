"""A page for each section of the config. Types, limits and defaults come from the fields.

A key whose default is None is chosen later. Its docstring says how, in a paragraph that starts
with `Default:`.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from docstrings import Docstring, as_markdown, field_descriptions, one_line
from pydantic.fields import FieldInfo

from widedeep import config
from widedeep.config.feature_columns import FEATURE_COLUMNS, FeatureColumn
from widedeep.config.model import CrossConfig
from widedeep.core import TASKS

_DEFAULT = re.compile(r"\n\nDefault: (.*)", re.DOTALL)
_NAMES = {
    bool: ("`true` or `false`", ""),
    int: ("an integer", "integers"),
    float: ("a number", "numbers"),
    str: ("text", "texts"),
}
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
# Bounds that only say that a value must fit in 64 bits.
_HUGE = 2**62


def pages() -> dict[str, str]:
    """Their Markdown, by file name."""
    train = config.TrainConfig
    optimizers = [key for key, field in train.model_fields.items() if _is_section(field)]
    features = {
        f"features-{name}.md": _feature_page(name, section)
        for name, section in config.FEATURE_CONFIGS.items()
    }
    return {
        "sections.md": _overview(features),
        "label.md": _page("[label]", config.LabelConfig, "label", task=_one_of(TASKS)),
        **features,
        "crosses.md": _page("[[crosses]]", CrossConfig, "crosses"),
        "target_encodings.md": _page(
            "[[target_encodings]]", config.TargetEncodingConfig, "target_encodings"
        ),
        "data.md": _page("[data]", config.DataConfig, "data"),
        "model.md": _page("[model]", config.ModelConfig, "model"),
        "train.md": _page(
            "[train]",
            train,
            "train",
            **dict.fromkeys(optimizers, "a section with [these keys](optimizers.md)"),
        ),
        "optimizers.md": _page("[train] optimizers", config.OptimizerConfig, "train.PART"),
        "events.md": _page("[events]", config.EventsConfig, "events"),
        "feature_columns.md": _feature_columns_page(),
    }


def allowed_values(annotation: Any, rules: Iterable[Any] = (), plural: bool = False) -> str:
    """In words, such as "an integer, at least 1". `rules` are pydantic's constraints."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return allowed_values(arguments[0], [*rules, *arguments[1:]], plural)
    if origin in (Union, UnionType):
        options = [allowed_values(each, rules) for each in arguments if each is not NoneType]
        return "; or ".join(options)
    if origin is Literal:
        return _one_of(arguments)
    rules = [each for rule in rules for each in getattr(rule, "metadata", [rule])]
    if origin in (tuple, Sequence):
        sizes = _limits(rules, {"min_length": "at least", "max_length": "at most"})
        items = allowed_values(arguments[0], plural=True)
        return f"a list of {items}" + (f" ({sizes} of them)" if sizes else "")
    name, bounds = _NAMES[annotation][plural], _limits(rules, _BOUNDS)
    return f"{name}, {'each ' * plural}{bounds}" if bounds else name


def _limits(rules: Sequence[Any], words: Mapping[str, str]) -> str:
    given = [(word, getattr(rule, name, None)) for name, word in words.items() for rule in rules]
    kept = [(word, value) for word, value in given if value is not None and abs(value) < _HUGE]
    return " and ".join(f"{word} {value:,}" for word, value in kept)


def _one_of(values: Iterable[Any]) -> str:
    *first, last = map(_literal, values)
    return f"{', '.join(first)} or {last}" if first else last


def _literal(value: Any) -> str:
    return f"`{json.dumps(value)}`"  # these values are spelled alike in JSON and TOML


def _is_section(field: FieldInfo) -> bool:
    return isinstance(field.default, config.Section)


def _page(title: str, section: type[config.Section], prefix: str, **values: str | None) -> str:
    about = as_markdown(Docstring.of(section).text)
    return "\n\n".join([f"# {title}", about, *_keys(section, prefix, "##", values)]) + "\n"


def _keys(
    section: type[config.Section], prefix: str, level: str, values: Mapping[str, str | None]
) -> Iterator[str]:
    """`values` has the allowed values that a type does not show. None leaves a key out."""
    descriptions = field_descriptions(section)
    for key, field in section.model_fields.items():
        allowed = values[key] if key in values else allowed_values(field.annotation, field.metadata)
        if allowed is None:
            continue
        text, chosen = _DEFAULT.sub("", descriptions[key]), _DEFAULT.search(descriptions[key])
        facts = [f"**Takes** {allowed}."]
        if field.is_required():
            facts.append("**Required.**")
        elif field.default is None:
            facts.append(f"**Default:** {one_line(chosen[1]) if chosen else 'Not set.'}")
        elif not _is_section(field):
            facts.append(f"**Default:** {_literal(field.default)}")
        yield f"{level} {prefix}.{key} {{ #{prefix}.{key} data-toc-label='{key}' .key }}"
        yield as_markdown(text)
        yield " <br>".join(facts) + "\n{ .facts }"


def _feature_page(name: str, section: type[config.FeatureConfig]) -> str:
    values: dict[str, str | None] = {
        "type": _literal(name),
        "kind": _one_of(section.possible_kinds),
    }
    if section is config.TextConfig:
        values["identity_buckets"] = None  # it inherits this key, and refuses it
    return _page(f"[features] {name}", section, "features.NAME", **values)


def _feature_columns_page() -> str:
    parts = [
        _page(
            "[feature_columns]",
            FeatureColumn,
            "feature_columns.NAME",
            type=_one_of(FEATURE_COLUMNS),
        )
    ]
    shared = field_descriptions(FeatureColumn)
    for name, section in FEATURE_COLUMNS.items():
        same = [key for key, text in field_descriptions(section).items() if text == shared.get(key)]
        parts += [f'## type = "{name}"', as_markdown(Docstring.of(section).text)]
        parts += _keys(section, name, "###", dict.fromkeys(same))
    return "\n\n".join(parts) + "\n"


def _overview(feature_pages: Iterable[str]) -> str:
    types = zip(config.FEATURE_CONFIGS, feature_pages, strict=True)
    keys = {
        "version": "",
        "labels": "[label](label.md)",
        "features": ", ".join(f"[{name}]({page})" for name, page in types),
    }
    rows = ["| Name | Holds | Its keys |", "|---|---|---|"]
    descriptions = field_descriptions(config.Config)
    for key, field in config.Config.model_fields.items():
        name = field.alias or key
        links = keys.get(name, f"[{name}]({name}.md)")
        rows.append(f"| `{name}` | {one_line(descriptions[key])} | {links} |")
    about = (
        "A config is a TOML file with these parts. `--set` takes any of their keys, as in "
        "`--set train.epochs=3`."
    )
    return f"# Sections\n\n{about}\n\n" + "\n".join(rows) + "\n"
