"""`api.dataset`: the input pipeline, for a model of one's own."""

import atexit
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from widedeep.config import Config, Overrides
from widedeep.core import StrPath
from widedeep.data.inference.infer import infer_config
from widedeep.data.inference.partial_config import Labels, with_flags
from widedeep.data.shards.prepare import training_shards
from widedeep.model.tensorflow_import import import_tensorflow

if TYPE_CHECKING:
    import tensorflow as tf


def dataset(
    *,
    data: Any,
    config: StrPath | Config | None = None,
    label: Labels | None = None,
    group: str | None = None,
    positive: str | int | None = None,
    categorical: Iterable[str] = (),
    ignore: Iterable[str] = (),
    include: Iterable[str] = (),
    set: Overrides = (),
    batch_size: int = 1024,
) -> "tf.data.Dataset":
    """One shuffled pass over `data` as `(features, label)` batches, for a Keras model of your own.

        features, labels = next(iter(api.dataset(data=people, label="income", batch_size=8)))

    `features` maps names to tensors, as the export's `features` signature and `Model.keras` take
    them. `label` is the class's index, or the value. With several labels it is a dict of those by
    column, with -1 for a missing class and NaN for a missing number. With a weight column, the
    weights come third.

    Args:
        data: The labelled rows: a path, or data in memory.
        config: A TOML file, a `Config`, or a converted folder whose config to take.
        label: The column to predict, or a list of several.
        group: For ranking, the column that names each row's request. It is no feature.
        positive: The class of the first label whose probability the model gives.
        categorical: Columns to treat as categories, whatever they hold.
        ignore: Columns to leave out.
        include: Columns to keep although they look like leaks.
        set: Config keys to override, such as `{"features.zip.hash_buckets": 1000}`.
        batch_size: The number of rows in a batch.
    """
    overrides = with_flags(set, positive, group=group)
    inferred = infer_config(data, config, label, categorical, ignore, overrides, include)
    work_dir = tempfile.mkdtemp(prefix="widedeep-")
    atexit.register(shutil.rmtree, work_dir, ignore_errors=True)
    shards = training_shards(inferred.source, inferred.config, Path(work_dir))
    import_tensorflow()
    from widedeep.trainer.input.named_features import named_dataset

    return named_dataset(shards, inferred.config, batch_size)
