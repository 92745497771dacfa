"""Publish a trained model as the next numbered SavedModel version.

widedeep export --model_dir model --export_dir export
"""

from absl import flags

from widedeep import api
from widedeep.cli.startup import import_tensorflow


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model_dir", None, "What `widedeep train` wrote.", values, required=True)
    flags.DEFINE_string(
        "export_dir", None, "The folder or URI that holds the versions.", values, required=True
    )
    flags.DEFINE_integer(
        "table_bits", 32, "Bits for each embedding value: 32, 16 or 8.", flag_values=values
    )


def run(values: flags.FlagValues) -> None:
    import_tensorflow()
    print(f"Exported to {api.export(**values.flag_values_dict()).export}")
