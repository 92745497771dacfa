"""The flags that steer inference, which several commands share."""

from absl import flags

DATA_HELP = "Tables or TFRecords: a file, folder or glob, local or a URI."


def define_corrections(values: flags.FlagValues) -> None:
    flags.DEFINE_list("categorical", [], "Columns to treat as categories, as in a,b.", values)
    flags.DEFINE_list("ignore", [], "Columns to leave out, as in c,d.", values)
    flags.DEFINE_multi_string(
        "set", [], "A config key, as in train.epochs=3. May be repeated.", values
    )
