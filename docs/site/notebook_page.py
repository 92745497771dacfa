"""A notebook as a page, with the outputs that were saved in it. Nothing is run."""

import html
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

_COLOURS = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


def notebook_page(text: str, convert: Callable[[str], str]) -> str:
    """`convert` is applied to the Markdown of each cell, and not to the outputs."""
    parts = []
    for cell in json.loads(text)["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            parts.append(convert(source))
        elif cell["cell_type"] == "code":
            parts.append(f"````python\n{source}\n````")
            if outputs := "".join(_outputs(cell["outputs"])):
                parts.append(f'<div class="output">{outputs}</div>')
    return "\n\n".join(parts) + "\n"


def _outputs(outputs: list[dict[str, Any]]) -> Iterator[str]:
    for output in outputs:
        data = output.get("data") or {"text/plain": output.get("text", "")}
        data = {kind: "".join(lines) for kind, lines in data.items()}
        if 'class="dataframe"' in data.get("text/html", ""):
            yield data["text/html"]
        elif "text/html" in data:  # it brings its own styles, which the theme's must not change
            yield f'<div><template shadowrootmode="open">{data["text/html"]}</template></div>'
        elif "image/png" in data:
            yield f'<img alt="A plot" src="data:image/png;base64,{data["image/png"].strip()}">'
        elif text := _COLOURS.sub("", data.get("text/plain", "")).strip("\n"):
            yield f"<pre>{html.escape(text)}</pre>"
