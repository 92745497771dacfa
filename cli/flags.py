"""How a command declares its flags, and the flags that several commands share."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from absl import flags

_DEFINERS: dict[object, Callable[..., object]] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    list: flags.DEFINE_multi_string,
    tuple: flags.DEFINE_list,
}


class Flag(NamedTuple):
    """Its type is `kind`, or else the default's. A list may be repeated; a tuple is `a,b`."""

    help: str
    default: Any = None
    kind: type | None = None
    required: bool = False


def define(declared: Mapping[str, Flag]) -> flags.FlagValues:
    values = flags.FlagValues()
    for name, flag in declared.items():
        definer = _DEFINERS.get(flag.kind or type(flag.default), flags.DEFINE_string)
        definer(name, flag.default, flag.help, flag_values=values, required=flag.required)
    return values


DATA = Flag("Tables or TFRecords: a file, folder or glob, local or a URI.", required=True)
DEFAULT_SIGNATURE = Flag(
    "The signature that answers callers who name none: predict; classification or regression, for "
    "callers of an Estimator; or features, for plain JSON. By default it is that of the last "
    "version in --export_dir. In a new folder it is that of the version or the Estimator which the "
    "model was started from, or else predict."
)
JSON = Flag("Print the result as one JSON document. Messages go to stderr.", False)
LABEL = Flag("The column to predict; the rest is inferred. May be repeated.", kind=list)
MODEL_HELP = "A version folder, or its parent for the live version."
OUTPUT = Flag("A .csv, .jsonl (either with .gz) or .parquet file.", required=True)
RAW = Flag("In CSV, do not escape text that looks like a formula.", False)
SERVING_FOLDER = Flag("The folder that the server watches.", required=True)
TABLE_OPTIONS = Flag("A table option, such as data.separator=';'. May be repeated.", [])
INFERENCE = {
    "group": Flag("The column that names each row's request, for ranking. It is no feature."),
    "positive": Flag(
        "The class whose probability is the first label's score. By default it is inferred."
    ),
    "categorical": Flag("Columns to treat as categories, as in a,b.", ()),
    "ignore": Flag("Columns to leave out, as in c,d.", ()),
    "include": Flag("Columns to keep although they look like leaks, as in e,f.", ()),
    "set": Flag("Set a config key, as in train.epochs=3. May be repeated.", []),
}
USERS = Flag("A table with a row for each user, and the user's features.")
EVENTS = {
    "events": Flag("In place of rows, a table of events from which to learn to recommend."),
    "user": Flag("The column that names an event's user."),
    "item": Flag("The column that names an event's item."),
    "time": Flag("The column that has an event's time."),
    "users": USERS,
    "items": Flag("A table with a row for each item to recommend, and the item's features."),
}
EVALUATION = {
    "model": Flag(MODEL_HELP, required=True),
    "data": Flag(
        "Labelled tables or TFRecords: a file, folder or glob. With --events, the later events.",
        required=True,
    ),
    "events": Flag("For a recommender, the earlier events, which give the users' histories."),
    "users": USERS,
    "slice": Flag("A column to split the rows by; with --events, the users. May be repeated.", []),
    "group": Flag("A column such as the user, for ranking metrics. By default, that of training."),
    "k": Flag("The last rank at which NDCG and recall are measured, or the items a user gets.", 10),
    "threshold": Flag("A score above this is positive.", 0.5),
    "label": Flag("The first label's column, if not that of training."),
    "weight": Flag("The weights' column, if not that of training. Empty for none."),
    "sampled_negatives": Flag("The share of the negative rows that the data keeps.", kind=float),
    "set": TABLE_OPTIONS,
    "report": Flag("Write a self-contained HTML report to this file."),
    "json": JSON,
}
