"""Write a prediction for each row, in order, from a local export or from a server.

widedeep predict --model out/export --data new.csv --keep id --output scores.csv
widedeep predict --target localhost:8500 --model_name census --data new.csv --output scores.jsonl

The output has the columns of --keep, then `prediction`, which is the class or the value. A binary
model adds `probability`, and a multiclass model `probability_CLASS` for each class. Give either
--model, or --target with --model_name.
"""

from typing import Any

from widedeep import api
from widedeep.cli.flags import DATA, MODEL_HELP, OUTPUT, RAW, TABLE_OPTIONS, Flag

FLAGS = {
    "model": Flag(MODEL_HELP),
    "target": Flag("In place of --model, a server: HOST:PORT for gRPC, or a URL for REST."),
    "model_name": Flag("The model's name on the server of --target."),
    "data": DATA,
    "output": OUTPUT,
    "keep": Flag("A column to copy to the output. May be repeated.", []),
    "raw": RAW,
    "explain": Flag(
        "Add this many of the features that move each row's logit most, with their contributions. "
        "It needs --model.",
        0,
    ),
    "set": TABLE_OPTIONS,
}


def run(**flags: Any) -> None:
    result = api.predict(**flags)
    print(f"Wrote {result.rows:,} predictions to {result.output}")
