"""The MkDocs hook that adds the reference, and the linked files from outside docs/."""

import re
from pathlib import Path

import command_pages
import config_pages
import python_pages
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files
from repository_pages import Repository

_OVERVIEW = "reference.md"
# By the heading of the overview that links to its pages, each part's folder and its generator.
_PARTS = {
    "Commands": ("reference/commands", command_pages.pages),
    "Python API": ("reference/python", python_pages.pages),
    "Config": ("reference/config", config_pages.pages),
}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages, sections = Repository(Path(config.docs_dir).parent).pages(), []
    for heading, (folder, generate) in _PARTS.items():
        own = {f"{folder}/{name}": text for name, text in generate().items()}
        pages |= own
        pages[_OVERVIEW] = _with_links(str(pages[_OVERVIEW]), heading, own)
        sections.append({heading: list(own)})
    for path, content in pages.items():
        if written := files.get_file_from_path(path):
            files.remove(written)
        files.append(File.generated(config, path, content=content))

    assert config.nav
    entries = next(part["Reference"] for part in config.nav if "Reference" in part)
    after = entries.index(_OVERVIEW) + 1
    entries[after:after] = sections
    return files


def _with_links(overview: str, heading: str, pages: dict[str, str]) -> str:
    if not (found := re.search(rf"^## {heading}\n", overview, re.MULTILINE)):
        raise PluginError(f"docs/{_OVERVIEW} needs the heading '## {heading}'.")
    titles = {path: text.partition("\n")[0].removeprefix("# ") for path, text in pages.items()}
    links = " ".join(f"[`{title}`]({path})" for path, title in titles.items())
    return f"{overview[: found.end()]}\n{links}\n{{ .pages }}\n{overview[found.end() :]}"
