"""`widedeep example`."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage.files import staged
from widedeep.data.storage.location import is_remote

_FILES = ("train.csv.gz", "test.csv.gz", "census.toml", "README.md")


@dataclass(frozen=True)
class ExampleResult:
    train: Path
    test: Path
    config: Path


def example(directory: StrPath) -> ExampleResult:
    """Writes the census tables, their config and their credits into a folder."""
    folder = Path(directory)
    if is_remote(directory) or folder.is_file():
        raise WideDeepError(f"{directory} is not a local folder.")
    contents = {
        folder / name: (files("widedeep.data") / "census" / name).read_bytes() for name in _FILES
    }
    for path, content in contents.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise WideDeepError(f"{path} exists and differs. Remove it, or give another folder.")
    for path, content in contents.items():
        if not path.exists():
            with staged(path) as scratch:
                scratch.write_bytes(content)
    return ExampleResult(*(folder / name for name in _FILES[:3]))
