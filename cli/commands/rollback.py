"""Publish an earlier version again, under the next number, so that servers switch to it.

widedeep rollback --to serving
"""

from absl import flags

from widedeep import api


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("to", None, "The folder that the server watches.", values, required=True)
    flags.DEFINE_integer(
        "version",
        None,
        "The version to restore. By default the last promotion is undone.",
        flag_values=values,
    )


def run(values: flags.FlagValues) -> None:
    result = api.rollback(to=values.to, version=values.version)
    print(
        f"Published {result.export}, a copy of version {result.restored}, "
        f"in place of version {result.replaced}."
    )
