"""`api.dataset`: the input pipeline, for a model of one's own."""

import atexit
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tensorflow as tf

from widedeep.config import Config, Overrides
from widedeep.core import StrPath
from widedeep.data.inference.infer import infer_config
from widedeep.data.inference.partial_config import with_positive
from widedeep.data.shards.prepare import prepare_shards
from widedeep.trainer.input.named_features import named_dataset


def dataset(
    *,
    data: Any,
    config: StrPath | Config | None = None,
    label: str | None = None,
    positive: str | int | None = None,
    categorical: Iterable[str] = (),
    ignore: Iterable[str] = (),
    set: Overrides = (),
    batch_size: int = 1024,
) -> tf.data.Dataset:
    """One shuffled pass over `data` as `(features, label)` batches, for a Keras model of your own.

    `features` maps names to tensors as the export's `features` signature takes them. `label` is
    the class's index, or the value. With a weight column, the weights come third.
    """
    inferred = infer_config(data, config, label, categorical, ignore, with_positive(set, positive))
    work_dir = tempfile.mkdtemp(prefix="widedeep-")
    atexit.register(shutil.rmtree, work_dir, ignore_errors=True)
    shards = prepare_shards(inferred.source, inferred.config, Path(work_dir))
    return named_dataset(shards, inferred.config, batch_size)
