"""Check every row of a table, and write the rows as shuffled TFRecord shards with a manifest.

widedeep convert --input train.csv --label clicked --output shards/train
widedeep convert --input test.csv --config shards/train --output shards/test
widedeep convert --input all.csv --label clicked --output parts --split train=0.9,test=0.1

`train` converts its data itself. Convert first to train more than once on the same rows, or to
split them. Give either --input or --events.
"""

from typing import Any

from widedeep import api
from widedeep.cli.flags import DATA, EVENTS, INFERENCE, LABEL, Flag

FLAGS = {
    "input": DATA._replace(required=False),
    **EVENTS,
    "output": Flag(
        "The folder or URI to write. An earlier conversion there is replaced.", required=True
    ),
    "config": Flag("A TOML file, or a converted folder whose config to take."),
    "label": LABEL,
    **INFERENCE,
    "gzip": Flag("Compress the shards with gzip.", False),
    "split": Flag("Parts to write as subfolders, with their shares, as in train=0.8,test=0.2."),
    "split_key": Flag(
        "With --split, keep all rows with one value of this column in one part. By default it is "
        "the group."
    ),
    "split_time": Flag(
        "With --split, put the earlier rows by this column into the earlier parts. --split may "
        "then give the time at which each part ends, as in train=2024-06-01,test=rest."
    ),
}


def run(**flags: Any) -> None:
    for folder in api.convert(**flags).folders:
        shards = "1 shard" if folder.shards == 1 else f"{folder.shards:,} shards"
        print(f"Wrote {folder.rows:,} rows in {shards} to {folder.path}")
