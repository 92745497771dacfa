"""List a serving folder's versions, with the data, parent, metrics and verdict of each.

widedeep versions out/live

`widedeep inspect out/live/3` shows one version in full, with its config.
"""

from dataclasses import asdict
from json import dumps

from widedeep import api
from widedeep.cli.flags import JSON
from widedeep.core import FORMAT_VERSION

FLAGS = {"json": JSON}


def run(path: str, *, json: bool) -> None:
    from widedeep.cli.lineage import print_versions  # slow to import

    found = api.versions(path)
    if json:
        listed = {"version": FORMAT_VERSION, "versions": [asdict(each) for each in found]}
        print(dumps(listed, indent=2, default=lambda record: record.model_dump()))
    else:
        print_versions(found)
