"""`widedeep example`."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage import locate, require_local

_FILES = ("train.csv.gz", "test.csv.gz", "census.toml", "README.md")


@dataclass(frozen=True)
class ExampleResult:
    """The files that `example` wrote."""

    train: Path
    """The training rows, as compressed CSV."""
    test: Path
    """The test rows, as compressed CSV."""
    config: Path
    """A TOML config for those rows."""


def example(directory: StrPath) -> ExampleResult:
    """Writes the census tables, their config and their credits into a folder.

        files = api.example("census")
        api.train(train=files.train, config=files.config, model_dir="out/model")

    Args:
        directory: A local folder, which is made if need be. No file in it is overwritten.
    """
    folder = require_local(directory, "The example")
    if folder.is_file():
        raise WideDeepError(f"{directory} is not a local folder.")
    census = files("widedeep.data") / "census"
    contents = {folder / name: (census / name).read_bytes() for name in _FILES}
    for path, content in contents.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise WideDeepError(f"{path} exists and differs. Remove it, or give another folder.")
    for path, content in contents.items():
        if not path.exists():
            locate(path.absolute()).write(content)
    return ExampleResult(*(folder / name for name in _FILES[:3]))
