"""`partitionBy` and the modes `error` and `ignore`, which Spark keeps from Python data sources.

A `DataFrameWriter` does not show its settings, so they are noted as they are made. For our formats
alone, `save` then asks Spark to append, and hands the real settings to the writer as options.
"""

import functools
import json
from collections.abc import Callable, Collection, Iterable
from typing import Any

from pyspark.errors import PySparkException

from widedeep.core import WideDeepError
from widedeep.data.spark.options import ONLY_IF_EMPTY, PARTITION_BY, SESSION_OVERWRITE_MODE
from widedeep.data.spark.save_plan import HOLDS_DATA

_SETTINGS = "_widedeep_settings"
_OVERWRITE_MODE = "partitionOverwriteMode"
_ERROR_MODES = ("error", "errorifexists", "default")


def extend_save(writer_class: Any, formats: Collection[str]) -> None:
    if hasattr(writer_class, _SETTINGS):
        return
    setattr(writer_class, _SETTINGS, {})
    for name in ("format", "mode", "partitionBy", "clusterBy"):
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
        if settings.get("clusterBy"):
            raise WideDeepError("clusterBy is not supported for TFRecords. Use partitionBy.")
        columns = _names(partitionBy or settings.get("partitionBy", ()))
        options[PARTITION_BY] = json.dumps(columns)
        if columns:
            # Or an overwrite would delete the partitions that the session means to keep.
            options[SESSION_OVERWRITE_MODE] = self._spark.conf.get(
                f"spark.sql.sources.{_OVERWRITE_MODE}"
            )
        if settings.get("partitionBy"):
            self.partitionBy([])
        wanted = (mode or settings.get("mode", "error")).lower()
        only_if_empty = options[ONLY_IF_EMPTY] = wanted in (*_ERROR_MODES, "ignore")
        try:
            return spark_save(self, path, format, "append" if only_if_empty else wanted, **options)
        except PySparkException as error:
            if wanted != "ignore" or HOLDS_DATA not in str(error):
                raise
        finally:
            # The writer may be used again.
            if only_if_empty:
                self.mode(wanted)
            if settings.get("partitionBy"):
                self.partitionBy(settings["partitionBy"])

    writer_class.save = save


def _names(columns: str | Iterable[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def _recording(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(method)
    def recorded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        result = method(self, *arguments, **keywords)
        given = (*arguments, *keywords.values())
        if (value := list(given) if len(given) > 1 else next(iter(given), None)) is not None:
            setattr(self, _SETTINGS, {**getattr(self, _SETTINGS), name: value})
        return result

    return recorded
