"""A page for each command, from its docstring and its `FLAGS`."""

import importlib
import inspect
from types import ModuleType

from docstrings import as_markdown, one_line

from widedeep.cli.flags import Flag
from widedeep.cli.main import COMMANDS

_TYPES = {
    bool: "switch",
    int: "integer",
    float: "number",
    list: "text, repeatable",
    tuple: "list: `a,b`",
}


def pages() -> dict[str, str]:
    """Their Markdown, by file name."""
    return {f"{name}.md": _page(name) for name in COMMANDS}


def function_name(command: str) -> str:
    """Its function in `widedeep.api`."""
    return "import_estimator" if command == "import" else command


def flags_of(command: str) -> dict[str, Flag]:
    return getattr(_module(command), "FLAGS", {})


def _module(command: str) -> ModuleType:
    return importlib.import_module(f"widedeep.cli.commands.{command}")


def _page(command: str) -> str:
    module, flags, function = _module(command), flags_of(command), function_name(command)
    parameters = inspect.signature(module.run).parameters.values()
    words = [each.name.upper() for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    words += [f"--{name} {name.upper()}" for name, flag in flags.items() if flag.required]
    words += ["[flags]"] * any(not flag.required for flag in flags.values())
    parts = [
        f"# widedeep {command}",
        as_markdown(inspect.getdoc(module) or ""),
        "## Usage",
        f"```text\nwidedeep {command} {' '.join(words)}\n```",
        f"In Python, call [`api.{function}`](../python/functions.md#api.{function}).",
    ]
    if flags:
        rows = ["| Flag | Type | Default | Meaning |", "|---|---|---|---|"]
        parts += ["## Flags", "\n".join([*rows, *map(_row, flags, flags.values())])]
    return "\n\n".join(parts) + "\n"


def _row(name: str, flag: Flag) -> str:
    kind = _TYPES.get(flag.kind or type(flag.default), "text")
    if flag.required:
        default = "**required**"
    elif isinstance(flag.default, bool):
        default = "on" if flag.default else "off"
    else:
        default = "" if flag.default in (None, "", [], ()) else f"`{flag.default}`"
    meaning = one_line(flag.help).replace("|", "&#124;")
    return f"| `--{name}`{{ #flag-{name} .flag }} | {kind} | {default} | {meaning} |"
