"""List a serving folder's versions, with the data, parent, metrics and verdict of each.

widedeep versions out/live

The newest version comes first, and the live one is marked. Then come the last five candidates that
`promote` refused, with the checks that they failed; --json has the last 50. If the folder holds no
version, the exit status is 2. `widedeep inspect out/live/3` shows one version with its config.
"""

from dataclasses import asdict
from json import dumps

from widedeep import api
from widedeep.cli.flags import JSON
from widedeep.core import FORMAT_VERSION, WideDeepError

FLAGS = {"json": JSON}


def run(path: str, *, json: bool) -> None:
    from widedeep.cli.lineage import print_refusals, print_versions  # slow to import

    found = api.versions(path)
    if json:
        listed = {"version": FORMAT_VERSION, "versions": [asdict(each) for each in found]}
        listed["refusals"] = found.refusals
        print(dumps(listed, indent=2, default=lambda record: record.model_dump()))
    else:
        print_versions(found)
        if found and found.refusals:
            print()
        print_refusals(found.refusals)
    if not found:
        raise WideDeepError(f"{path} holds no versions: every candidate so far was refused.")
