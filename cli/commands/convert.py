"""Turn tables into shuffled TFRecord shards, with a manifest.

widedeep convert --input train.csv --label clicked --output shards/train
widedeep convert --input test.csv --config shards/train --output shards/test
widedeep convert --input all.csv --label clicked --output parts --split train=0.9,test=0.1
"""

from typing import Any

from widedeep import api
from widedeep.cli.flags import DATA, EVENTS, INFERENCE, LABEL, Flag

FLAGS = {
    "input": DATA._replace(required=False),
    **EVENTS,
    "output": Flag("A new folder or URI, or an earlier conversion's.", required=True),
    "config": Flag("A TOML file, or a converted folder whose schema to take."),
    "label": LABEL,
    **INFERENCE,
    "gzip": Flag("Compress the shards.", False),
    "split": Flag("Parts to write as subfolders, such as train=0.8,test=0.2."),
    "split_key": Flag("Keep rows with one value of this together. By default, the group."),
    "split_time": Flag(
        "Split in the order of this column. --split may then give the parts' ends instead, as in "
        "train=2024-06-01,test=rest."
    ),
}


def run(**flags: Any) -> None:
    for folder in api.convert(**flags).folders:
        shards = "1 shard" if folder.shards == 1 else f"{folder.shards:,} shards"
        print(f"Wrote {folder.rows:,} rows in {shards} to {folder.path}")
