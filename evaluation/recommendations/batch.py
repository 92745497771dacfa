"""Recommendations for every user, as a file or as a DataFrame."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from widedeep.config import Overrides
from widedeep.core import StrPath, WideDeepError
from widedeep.core.schema import DEFAULT_K
from widedeep.data import arrays
from widedeep.data.events.requests import Requests
from widedeep.data.parallel import ordered_map
from widedeep.data.storage import locate
from widedeep.evaluation.exported_model import ExportedModel, open_model
from widedeep.evaluation.inputs import check_output
from widedeep.evaluation.predictions.writers import writer_for
from widedeep.evaluation.recommendations.recommender import Recommender, check_k
from widedeep.evaluation.recommendations.tables import EventInputs

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Recommendations:
    """What `recommend` wrote."""

    output: str
    """The file's path or URI."""
    rows: int
    """The number of rows in it."""
    columns: Sequence[str]
    """The names of its columns."""
    users: int
    """The number of users who got recommendations."""
    new_users: int
    """The number of those users who have no history, and so got the popular items."""


def recommend(
    *,
    model: StrPath,
    events: Any,
    output: StrPath,
    users: Any = None,
    k: int = DEFAULT_K,
    raw: bool = False,
    set: Overrides = (),
) -> Recommendations:
    """Writes each user's best items to a file, in the order of the users' ids.

        api.recommend(model="out/export", events="views.csv", output="top.parquet")

    The file's columns are the user, `rank` from 1, the item and `score`.

    Args:
        model: A recommender's version folder, or its parent for the live version.
        events: The events that give the histories: a path, data in memory or a Spark DataFrame.
        output: A `.csv`, `.jsonl` (either perhaps with `.gz`) or `.parquet` file.
        users: A table of the users' features. A user who has no events gets the popular items.
        k: How many items each user gets, at most 1,000. A user gets fewer if fewer are left.
        raw: Leaves text in a CSV file as it is. Otherwise text that a spreadsheet would run as a
            formula gets a leading `'`.
        set: Keys of `[data]` by which to read these tables, such as `{"data.separator": ";"}`.
    """
    check_k(k)
    for table in (events, users):
        check_output(output, table)
    write = writer_for(output, raw)
    with open_model(model) as exported:
        run = _Run(exported, events, users, k, set)
        with locate(output).staged_file() as path:
            write(run.tables(), path)
    return Recommendations(os.fspath(output), run.rows, run.columns, run.users, run.new_users)


def recommendation_frame(
    model: ExportedModel, events: Any, users: Any, k: int, overrides: Overrides
) -> "pd.DataFrame":
    check_k(k)
    return pa.concat_tables(_Run(model, events, users, k, overrides).tables()).to_pandas()


class _Run:
    """It counts the rows and the users that `tables` has given."""

    def __init__(
        self, model: ExportedModel, events: Any, users: Any, k: int, overrides: Overrides
    ) -> None:
        self._recommender, self._k = Recommender(model), k
        self._inputs = EventInputs([self._recommender], events, users, overrides)
        ids = self._recommender.events.user, self._recommender.events.item
        self.columns = [ids[0], _other_than("rank", ids), ids[1], _other_than("score", ids)]
        self.rows = self.users = self.new_users = 0

    def tables(self) -> Iterator[pa.Table]:
        inputs = self._inputs
        inputs.check_users(inputs.past.sql)
        inputs.check_items()
        for requests, table in ordered_map(self._answer, inputs.requests()):
            self.rows, self.users = self.rows + len(table), self.users + len(requests)
            self.new_users += requests.histories.null_count
            yield table

    def _answer(self, requests: Requests) -> tuple[Requests, pa.Table]:
        examples = requests.examples(self._inputs.logs[0], requests.features[0])
        items, scores, sizes = self._recommender.recommend(examples, self._k)
        owners = np.repeat(np.arange(len(sizes)), sizes)
        ranks = np.arange(len(owners)) - arrays.offsets_of(sizes)[owners] + 1
        users = _readable(requests.users, self.columns[0]).take(owners)
        cells = [users, ranks, _readable(items, self.columns[2]), scores]
        return requests, pa.table(cells, self.columns)


def _other_than(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _readable(ids: pa.Array, column: str) -> pa.Array:
    """Whole numbers stay so, and bytes become text."""
    try:
        return ids if ids.type == pa.int64() else ids.cast(pa.string())
    except pa.ArrowInvalid:
        raise WideDeepError(
            f"Column {column!r} holds ids that are not UTF-8 text. Write them as text, such as hex."
        ) from None
