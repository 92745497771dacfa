from dataclasses import dataclass
from pathlib import Path

from widedeep.core import StrPath
from widedeep.export.destination import refuse_unusable


@dataclass(frozen=True)
class ExportResult:
    export: Path | str  # the version folder; a string if it is a URI


def export(*, model_dir: StrPath, export_dir: StrPath, table_bits: int = 32) -> ExportResult:
    """Publishes a trained model as the next numbered version of `export_dir`.

    `table_bits` of 16 or 8 makes the embedding tables smaller, at some cost in precision.
    """
    refuse_unusable(export_dir)
    from widedeep.export.exporter import Exporter
    from widedeep.trainer.run.model_dir import ModelDir

    return ExportResult(Exporter(ModelDir(model_dir), table_bits).publish(export_dir))
