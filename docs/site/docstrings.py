"""Reads the docstrings of functions, classes and fields, and gives their text as Markdown."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, takewhile
from typing import Any

_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n((?:(?: .*)?\n)+)", re.MULTILINE)
_ENTRY = re.compile(r"^\**(\w+): (.*(?:\n .*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Docstring:
    """A docstring in Google's style. `text` is what stands outside its sections."""

    text: str
    sections: dict[str, str]

    @classmethod
    def parse(cls, raw: str | None) -> "Docstring":
        raw = inspect.cleandoc(raw or "") + "\n"
        sections = {name: textwrap.dedent(body).strip() for name, body in _SECTION.findall(raw)}
        return cls(_SECTION.sub("", raw).strip(), sections)

    @classmethod
    def of(cls, thing: Any) -> "Docstring":
        if not inspect.isclass(thing):
            return cls.parse(thing.__doc__)
        # A dataclass without a docstring is given its signature as `__doc__`.
        return cls.parse(ast.get_docstring(_definition(thing)))

    def entries(self, section: str) -> dict[str, str]:
        """The descriptions under `Args` or `Attributes`, by name."""
        found = _ENTRY.findall(self.sections.get(section, ""))
        return {name: " ".join(text.split()) for name, text in found}


def own_classes(cls: type) -> list[type]:
    """The class and those of its bases that are widedeep's, the bases first."""
    return [each for each in reversed(cls.__mro__) if each.__module__.startswith("widedeep.")]


def field_descriptions(cls: type) -> dict[str, str]:
    """Each public field's text: the docstring below it, a comment above it, or its `Attributes`."""
    found: dict[str, str] = {}
    for each in own_classes(cls):
        for name, text in (*_fields(each), *Docstring.of(each).entries("Attributes").items()):
            found[name] = text or found.get(name, "")
    return {name: text for name, text in found.items() if not name.startswith("_")}


def as_markdown(text: str) -> str:
    """Examples become code blocks, flags become code, and `<` stays text."""
    parts: list[str] = []
    for paragraph in re.split(r"\n\n+", text.strip()):
        if not (language := _language(code := textwrap.dedent(paragraph))):
            parts.append(re.sub(r"`[^`]*`|(?<![\w-])--[a-z_]+|<", _marked, paragraph))
        elif parts and parts[-1].startswith(f"```{language}"):
            parts[-1] = f"{parts[-1].removesuffix('```')}\n{code}\n```"
        else:
            parts.append(f"```{language}\n{code}\n```")
    return "\n\n".join(parts)


def one_line(text: str) -> str:
    return " ".join(as_markdown(text).split())


def _marked(match: re.Match[str]) -> str:
    text = match[0]
    return "&lt;" if text == "<" else text if text.startswith("`") else f"`{text}`"


def _language(paragraph: str) -> str | None:
    if re.match(r"widedeep \w+ .*[^.]$", paragraph.partition("\n")[0]):
        return "sh"
    try:
        ast.parse(paragraph)
    except SyntaxError:
        return None
    return "python" if re.search(r"\w\(|^(from|import) ", paragraph) else None


def _fields(cls: type) -> Iterator[tuple[str, str]]:
    lines = _source(cls.__module__)[0]
    for node, following in pairwise([*_definition(cls).body, ast.Pass()]):
        if not isinstance(node, ast.AnnAssign) or "ClassVar" in ast.unparse(node.annotation):
            continue
        if isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant):
            text = inspect.cleandoc(str(following.value.value))
        else:
            above = takewhile(lambda line: line.startswith("#"), reversed(lines[: node.lineno - 1]))
            text = " ".join(line.removeprefix("# ") for line in reversed(list(above)))
        yield ast.unparse(node.target), text


def _definition(cls: type) -> ast.ClassDef:
    return _source(cls.__module__)[1][cls.__name__]


@cache
def _source(module: str) -> tuple[list[str], dict[str, ast.ClassDef]]:
    """A module's stripped lines, and its classes by name."""
    text = inspect.getsource(sys.modules[module])
    classes = {node.name: node for node in ast.parse(text).body if isinstance(node, ast.ClassDef)}
    return [line.strip() for line in text.splitlines()], classes
