"""Makes pages that were written for a Git host work in the site.

Such a page may link to any file of the repository. The README becomes the home page, and each other
file outside docs/ becomes a page under files/.
"""

import posixpath
import re
import textwrap
from pathlib import Path

from notebook_page import notebook_page

_FENCE = r"^(?P<fence>```+).*\n(?s:.*?)^(?P=fence)$"
_LINK = re.compile(rf"{_FENCE}|`[^`\n]*`|(?<=\]\()(?P<path>[^)#:\s]+)(?=[#)])", re.MULTILINE)
_NESTED = re.compile(rf"{_FENCE}|^(?P<indent> {{2,3}})\S.*(?:\n+  .*)*", re.MULTILINE)
_ROW = re.compile(rf"{_FENCE}|^(?P<row>\|.*)", re.MULTILINE)
_PICTURES = {".png", ".jpg", ".gif", ".svg"}
_LANGUAGES = {".config": "text", ".mk": "make", ".h": "cpp", ".cc": "cpp", "": "text"}


def site_path(path: str) -> str:
    """Where a file of the repository lies in the site."""
    if path == "README.md":
        return "index.md"
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    # MkDocs leaves out names that start with a dot.
    path = re.sub(r"(^|/)\.", r"\1dot-", path)
    return f"files/{path}" if Path(path).suffix in {".md", *_PICTURES} else f"files/{path}.md"


class Repository:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._linked = {"README.md", "CHANGELOG.md"}

    def pages(self) -> dict[str, str | bytes]:
        """The manual's pages and all that they link to outside docs/, by their site paths."""
        self._linked |= {f"docs/{page.name}" for page in self._root.glob("docs/*.md")}
        made: dict[str, str | bytes] = {}
        while pending := self._linked - made.keys():
            made |= {path: self._content(path) for path in pending}
        return {site_path(path): content for path, content in sorted(made.items())}

    def _content(self, path: str) -> str | bytes:
        file = self._root / path
        if file.suffix in _PICTURES:
            return file.read_bytes()
        if file.is_dir():
            names = sorted(each.name for each in file.glob("[!._]*"))
            return f"# {path}\n\nThis folder of the repository holds:\n\n" + "".join(
                f"- `{name}`\n" for name in names
            )
        text = file.read_text(encoding="utf-8")
        if file.suffix == ".md":
            return self._converted(text, path)
        if file.suffix == ".ipynb":
            return notebook_page(text, lambda cell: self._converted(cell, path))
        language = _LANGUAGES.get(file.suffix, file.suffix[1:])
        return f"# {path}\n\n`````{language}\n{text.rstrip()}\n`````\n"

    def _converted(self, text: str, path: str) -> str:
        def relink(match: re.Match[str]) -> str:
            target = posixpath.normpath(
                posixpath.join(posixpath.dirname(path), match["path"] or "")
            )
            if not match["path"] or target.startswith(("..", "/")):
                return match[0]
            if not (self._root / target).exists():
                return match[0]  # MkDocs reports it
            if not target.startswith("docs/"):
                self._linked.add(target)
            return posixpath.relpath(site_path(target), posixpath.dirname(site_path(path)) or ".")

        return _ROW.sub(_bare_pipes, _NESTED.sub(_four_spaces, _LINK.sub(relink, text)))


def _four_spaces(match: re.Match[str]) -> str:
    """GitHub nests what is indented under a list's text. MkDocs needs four spaces."""
    if not match["indent"]:
        return match[0]
    return textwrap.indent(match[0], " " * (4 - len(match["indent"])))


def _bare_pipes(match: re.Match[str]) -> str:
    """In a table, GitHub needs a backslash before a | in code. MkDocs would show it."""
    if not match["row"]:
        return match[0]
    return re.sub(r"`[^`]*`", lambda code: code[0].replace("\\|", "|"), match[0])
