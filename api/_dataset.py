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

    `features` maps names to tensors as the export's `features` signature takes them. `label` is
    the class's index, or the value; with several labels, a dict of those by column. With a weight
    column, the weights come third.
    """
    overrides = with_flags(set, positive, group=group)
    inferred = infer_config(data, config, label, categorical, ignore, overrides, include)
    work_dir = tempfile.mkdtemp(prefix="widedeep-")
    atexit.register(shutil.rmtree, work_dir, ignore_errors=True)
    shards = training_shards(inferred.source, inferred.config, Path(work_dir))
    import_tensorflow()
    from widedeep.trainer.input.named_features import named_dataset

    return named_dataset(shards, inferred.config, batch_size)
