"""Runs census.ipynb and saves its outputs in it. Run: python examples/refresh_notebook.py"""

import os
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).with_name("census.ipynb")


def tidy(cell: nbformat.NotebookNode, folder: str) -> None:
    """Drops the progress bar, and makes paths relative to the folder that the notebook ran in."""
    cell.outputs = [
        output
        for output in cell.outputs
        if "<progress" not in output.get("data", {}).get("text/html", "")
    ]
    for output in cell.outputs:
        if output.output_type == "stream":
            output.text = output.text.replace(os.path.realpath(folder) + os.sep, "")


def main() -> None:
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    client = NotebookClient(notebook, record_timing=False, coalesce_streams=True)
    # An empty folder makes the outputs those of a first run.
    with tempfile.TemporaryDirectory() as folder:
        client.execute(cwd=folder)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            tidy(cell, folder)
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, staged := NOTEBOOK.with_suffix(".new"))
    staged.replace(NOTEBOOK)


if __name__ == "__main__":
    main()
