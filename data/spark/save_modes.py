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

_NOTES = "_widedeep_settings"
_UNSUPPORTED = ("partitionBy", "clusterBy")
_ERROR_MODES = ("error", "errorifexists", "default")


def extend_save(writer_class: Any, formats: Collection[str]) -> None:
    if hasattr(writer_class, _NOTES):
        return
    setattr(writer_class, _NOTES, {})
    for name in ("format", "mode", *_UNSUPPORTED):
        setattr(writer_class, name, _noting(getattr(writer_class, name), name))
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
        notes = getattr(self, _NOTES)
        if (format or notes.get("format", "")).lower() not in formats:
            return spark_save(self, path, format, mode, partitionBy, **options)
        for name in _UNSUPPORTED:
            if notes.get(name) or (partitionBy and name == "partitionBy"):
                raise WideDeepError(
                    f"{name} is not supported for TFRecords. Filter the DataFrame, and save each "
                    "part to a folder of its own."
                )
        wanted = (mode or notes.get("mode", "error")).lower()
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


def _noting(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(method)
    def noted(self: Any, *arguments: Any, **keywords: Any) -> Any:
        result = method(self, *arguments, **keywords)
        if (value := next(iter((*arguments, *keywords.values())), None)) is not None:
            setattr(self, _NOTES, {**getattr(self, _NOTES), name: value})
        return result

    return noted
