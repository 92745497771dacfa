"""The pages of the Python API, from the signatures and docstrings of its public names."""

import ast
import html
import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args, is_typeddict

from command_pages import flags_of, function_name
from docstrings import Docstring, as_markdown, field_descriptions, one_line, own_classes

from widedeep import api, serving
from widedeep.cli.main import COMMANDS
from widedeep.core.quiet import hiding_startup_notes
from widedeep.data import spark

_PAGES = {
    "functions.md": "# Functions\n\n" + as_markdown(api.__doc__ or ""),
    "model.md": "# Model and Config",
    "results.md": "# Results\n\nThe functions return these. `--json` prints the same fields.",
    "parts.md": "# Parts of results\n\nResults hold these classes. You need not import them.",
    "scikit-learn.md": "# scikit-learn estimators",
    "client.md": "# Client\n\n" + as_markdown(serving.__doc__ or ""),
    "spark.md": "# Spark",
}
# Any other function of `api` is in functions.md, and any other class in results.md.
_PLACES = {
    "Model": "model.md",
    "Config": "model.md",
    "WideDeepError": "functions.md",
    "WideDeepClassifier": "scikit-learn.md",
    "WideDeepRegressor": "scikit-learn.md",
    "score_spark": "spark.md",
}
# Of these classes, users need only some members, and do not call the constructor.
_MEMBERS = {
    "Config": ("load", "from_dict"),
    "Schema": ("by_label", "output_name"),
    "Server": ("stop",),
}
_COMMANDS = {function_name(command): command for command in COMMANDS}
_LINE_LENGTH = 80


def pages() -> dict[str, str]:
    """Their Markdown, by file name."""
    with hiding_startup_notes():  # of TensorFlow, which `api.Server` imports
        placed = public_names()
    known = {thing for names in placed.values() for thing in names.values()}
    placed["parts.md"] = dict(sorted(_parts_of(known, known)))
    links = {
        thing.__name__: f"{page}#{name}"
        for page, names in placed.items()
        for name, thing in names.items()
        if inspect.isclass(thing)
    }
    written = {page: [_PAGES[page]] for page in _PAGES}
    for page, names in placed.items():
        for name, thing in names.items():
            describe = _class if inspect.isclass(thing) else _function
            written[page] += [_heading("##", name), *describe(name, thing, links)]
    written["model.md"] += [_heading("##", "api.keras"), _unimported("widedeep.api.keras")]
    return {page: "\n\n".join(filter(None, parts)) + "\n" for page, parts in written.items()}


def public_names() -> dict[str, dict[str, Any]]:
    """For each page, its functions and classes by the names of their headings."""
    placed: dict[str, dict[str, Any]] = {page: {} for page in _PAGES}
    # Functions come before classes, and Model before Config.
    for name in sorted(api.__all__, key=lambda name: (name[0].isupper(), name != "Model", name)):
        page = _PLACES.get(name, "results.md" if name[0].isupper() else "functions.md")
        placed[page][f"api.{name}"] = getattr(api, name)
    for name in sorted({*serving.__all__} - {*api.__all__}, key=lambda n: (n != "Client", n)):
        placed["client.md"][f"serving.{name}"] = getattr(serving, name)
    placed["spark.md"] |= {f"data.spark.{name}": getattr(spark, name) for name in spark.__all__}
    return placed


def members_of(cls: type) -> dict[str, Any]:
    """Its public methods and properties."""
    members = {name: value for each in own_classes(cls) for name, value in vars(each).items()}
    kinds = classmethod, property, cached_property
    return {
        name: getattr(cls, name)
        for name, value in members.items()
        if (inspect.isfunction(value) or isinstance(value, kinds))
        and name in _MEMBERS.get(cls.__name__, members)
        and not name.startswith("_")
    }


def argument_descriptions(name: str, function: Any) -> dict[str, str]:
    """An argument that the docstring leaves out has the help of its command's flag."""
    given = Docstring.of(function).entries("Args")
    if inspect.isclass(function):
        given |= Docstring.of(function.__init__).entries("Args")
    command = _COMMANDS.get(name.removeprefix("api."))
    helps = {key: flag.help for key, flag in flags_of(command).items()} if command else {}
    return {key: (helps | given).get(key, "") for key in _parameters(function)}


def _parts_of(classes: Iterable[Any], known: set[Any]) -> Iterator[tuple[str, type]]:
    """The classes that their fields hold, at any depth. Those are added to `known`."""
    pending = [each for cls in classes if inspect.isclass(cls) for each in _fields(cls).values()]
    while pending:
        annotation = pending.pop()
        pending += get_args(annotation)
        is_own = inspect.isclass(annotation) and own_classes(annotation)
        if is_own and annotation not in known and not is_typeddict(annotation):
            known.add(annotation)
            pending += _fields(annotation).values()
            yield annotation.__name__, annotation


def _fields(cls: type) -> dict[str, Any]:
    """Each one's annotation. The config's keys have pages of their own."""
    types = {k: v for each in own_classes(cls) for k, v in inspect.get_annotations(each).items()}
    names = () if cls is api.Config else field_descriptions(cls)
    return {name: types.get(name, Any) for name in names}


def _heading(level: str, name: str) -> str:
    return f"{level} {name} {{ #{name} data-toc-label='{name.rpartition('.')[2]}' .key }}"


def _class(name: str, cls: Any, links: Mapping[str, str]) -> Iterator[str]:
    is_constructed = any(argument_descriptions(name, cls).values())
    yield _signature(name, cls) if is_constructed else ""
    yield as_markdown(Docstring.of(cls).text)
    if is_constructed:
        yield as_markdown(Docstring.of(cls.__init__).text)
        yield from _arguments(name, cls, links)
    members, descriptions = members_of(cls), field_descriptions(cls)
    fields = [_entry(key, kind, descriptions[key], links) for key, kind in _fields(cls).items()]
    for key, member in members.items():
        if not callable(member):
            getter = member.func if isinstance(member, cached_property) else member.fget
            kind = inspect.signature(getter).return_annotation
            fields.append(_entry(key, kind, Docstring.of(member).text, links))
    yield from ["**Attributes**", *fields] if fields else []
    for key, member in members.items():
        if callable(member):
            yield _heading("###", f"{cls.__name__}.{key}")
            yield from _function(f"{cls.__name__}.{key}", member, links)


def _function(name: str, function: Any, links: Mapping[str, str]) -> Iterator[str]:
    docstring = Docstring.of(function)
    yield _signature(name, function)
    yield as_markdown(docstring.text)
    if command := _COMMANDS.get(name.removeprefix("api.")):
        yield f"Its command is [`widedeep {command}`](../commands/{command}.md)."
    yield from _arguments(name, function, links)
    kind = _type(inspect.signature(function).return_annotation, links)
    if returns := " ".join(filter(None, [kind, one_line(docstring.sections.get("Returns", ""))])):
        yield f"**Returns** {returns}"
    for error, when in docstring.entries("Raises").items():
        yield f"**Raises** {_type(error, links)} {one_line(when)}"


def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    if inspect.isclass(function):  # whose own signature may be that of a generic base
        return _parameters(function.__init__) if inspect.isfunction(function.__init__) else {}
    return {k: v for k, v in inspect.signature(function).parameters.items() if k != "self"}


def _signature(name: str, function: Any) -> str:
    bare = [each.replace(annotation=each.empty) for each in _parameters(function).values()]
    call = f"{'await ' * inspect.iscoroutinefunction(function)}{name}{inspect.Signature(bare)}"
    lines = [""]
    for piece in call.split(", "):
        if len(lines[-1] + piece) > _LINE_LENGTH:
            lines.append("    ")
        lines[-1] += f"{piece}, "
    text = "\n".join(line.rstrip() for line in lines).removesuffix(",")
    return f"```{{ .python .signature .no-copy }}\n{text}\n```"


def _arguments(name: str, function: Any, links: Mapping[str, str]) -> list[str]:
    descriptions, parameters = argument_descriptions(name, function), _parameters(function)
    entries = [_entry(k, v.annotation, descriptions[k], links) for k, v in parameters.items()]
    return ["**Arguments**", *entries] if any(descriptions.values()) else []


def _entry(name: str, annotation: Any, text: str, links: Mapping[str, str]) -> str:
    body = as_markdown(text).replace("\n", "\n    ") or "&nbsp;"
    return f"`{name}` {_type(annotation, links)}\n:   {body}"


def _type(annotation: Any, links: Mapping[str, str]) -> str:
    """Without module names, and with a link from each class that has an entry."""
    if annotation in (Any, None, inspect.Parameter.empty):
        return ""
    if not isinstance(text := annotation, str):
        text = re.sub(r"\b(?:[a-z_]\w*\.)+(?=\w)", "", inspect.formatannotation(annotation))
    text = text.replace("PathLike[str]", "PathLike")
    text = html.escape(text, quote=False).replace("[", "&#91;").replace("]", "&#93;")
    text = re.sub(r"[\w.]+", lambda m: f"[{m[0]}]({links[m[0]]})" if m[0] in links else m[0], text)
    return f'<span class="type">{text}</span>'


def _unimported(module: str) -> str:
    """Its docstring. Importing it would import Keras."""
    spec = find_spec(module)
    assert spec and spec.origin, f"{module} is not installed"
    return as_markdown(ast.get_docstring(ast.parse(Path(spec.origin).read_bytes())) or "")
