"""The save modes `error` and `ignore`, which Spark does not offer to Python data sources.

A `DataFrameWriter` does not show its settings, so they are noted as they are made. For our formats
alone, `save` then asks Spark to append, and hands the real mode to the writer as an option.
"""

import functools
from collections.abc import Callable, Collection
from typing import Any

from pyspark.errors import PySparkException

from widedeep.core import WideDeepError
from widedeep.data.spark.options import ONLY_IF_EMPTY
from widedeep.data.spark.writer import HOLDS_DATA

_SETTINGS = "_widedeep_settings"
_UNSUPPORTED = ("partitionBy", "clusterBy")
_ERROR_MODES = ("error", "errorifexists", "default")


def extend_save(writer_class: Any, formats: Collection[str]) -> None:
    if hasattr(writer_class, _SETTINGS):
        return
    setattr(writer_class, _SETTINGS, {})
    for name in ("format", "mode", *_UNSUPPORTED):
        setattr(writer_class, name, _recording(getattr(writer_class, name), name))
    spark_save = writer_class.save

    @functools.wraps(spark_save)
    def save(
        self: Any,
        path: str | None = None,
        format: str | None = None,
        mode: str | None = None,
        partitionBy: str | list[str] | None = None,
        **options: Any,
    ) -> None:
        settings = getattr(self, _SETTINGS)
        if (format or settings.get("format", "")).lower() not in formats:
            return spark_save(self, path, format, mode, partitionBy, **options)
        for name in _UNSUPPORTED:
            if settings.get(name) or (partitionBy and name == "partitionBy"):
                raise WideDeepError(
                    f"{name} is not supported for TFRecords. Filter the DataFrame, and save each "
                    "part to a folder of its own."
                )
        wanted = (mode or settings.get("mode", "error")).lower()
        only_if_empty = options[ONLY_IF_EMPTY] = wanted in (*_ERROR_MODES, "ignore")
        try:
            return spark_save(self, path, format, "append" if only_if_empty else wanted, **options)
        except PySparkException as error:
            if wanted != "ignore" or HOLDS_DATA not in str(error):
                raise
        finally:
            if only_if_empty:
                self.mode(wanted)  # the writer may be used again

    writer_class.save = save


def _recording(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(method)
    def recorded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        result = method(self, *arguments, **keywords)
        if (value := next(iter((*arguments, *keywords.values())), None)) is not None:
            setattr(self, _SETTINGS, {**getattr(self, _SETTINGS), name: value})
        return result

    return recorded
