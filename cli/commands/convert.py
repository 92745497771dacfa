"""Turn tables into shuffled TFRecord shards, with a manifest.

widedeep convert --input train.csv --label clicked --output shards/train
widedeep convert --input test.csv --config shards/train --output shards/test
widedeep convert --input all.csv --label clicked --output parts --split train=0.9,test=0.1
"""

from absl import flags

from widedeep import api
from widedeep.cli.inference_flags import DATA_HELP, define_corrections


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("input", None, DATA_HELP, values, required=True)
    flags.DEFINE_string(
        "output", None, "A new folder or URI, or an earlier conversion's.", values, required=True
    )
    flags.DEFINE_string(
        "config", None, "A TOML file, or a converted folder whose schema to take.", values
    )
    flags.DEFINE_string("label", None, "The column to predict; the rest is inferred.", values)
    define_corrections(values)
    flags.DEFINE_bool("gzip", False, "Compress the shards.", values)
    flags.DEFINE_string(
        "split", None, "Parts to write as subfolders, such as train=0.8,test=0.2.", values
    )
    flags.DEFINE_string("split_key", None, "Keep rows with one value of this together.", values)
    flags.DEFINE_string(
        "split_time",
        None,
        "Split in the order of this column. --split may then give the parts' ends instead, as in "
        "train=2024-06-01,test=rest.",
        values,
    )


def run(values: flags.FlagValues) -> None:
    for folder in api.convert(**values.flag_values_dict()).folders:
        shards = "1 shard" if folder.shards == 1 else f"{folder.shards:,} shards"
        print(f"Wrote {folder.rows:,} rows in {shards} to {folder.path}")
