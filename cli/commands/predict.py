"""Write a prediction for each row, in order, from a local export or from a server.

widedeep predict --model export --data new.csv --keep id --output scores.csv
widedeep predict --target localhost:8500 --model_name census --data new.csv --output scores.jsonl
"""

from absl import flags

from widedeep import api
from widedeep.cli.commands.evaluate import MODEL_HELP, SET_HELP, arguments


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model", None, MODEL_HELP, values)
    flags.DEFINE_string("target", None, "A server: HOST:PORT for gRPC, or a URL for REST.", values)
    flags.DEFINE_string("model_name", None, "The model's name on that server.", values)
    flags.DEFINE_string(
        "data", None, "Tables or TFRecords: a file, folder or glob.", values, required=True
    )
    flags.DEFINE_string(
        "output", None, "A .csv, .jsonl (either with .gz) or .parquet file.", values, required=True
    )
    flags.DEFINE_multi_string(
        "keep", [], "A column to copy to the output. May be repeated.", values
    )
    flags.DEFINE_bool("raw", False, "In CSV, do not escape text that looks like a formula.", values)
    flags.DEFINE_multi_string("set", [], SET_HELP, values)


def run(values: flags.FlagValues) -> None:
    result = api.predict(**arguments(values))
    print(f"Wrote {result.rows:,} predictions to {result.output}")
