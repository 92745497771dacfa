"""The results that users get, which a notebook shows as the report."""

from typing import Any

from widedeep.evaluation.report.figures import Figures
from widedeep.evaluation.results import DataDrift, ModelEvaluation


class Evaluation(ModelEvaluation):
    """The result of `evaluate`."""

    # No field, so that `asdict` and equality leave it out.
    _figures: Figures | None = None

    def _repr_html_(self) -> str:
        from widedeep.evaluation.report.page import evaluation_fragment  # slow to import

        return evaluation_fragment(self, self._figures)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        """A notebook stores this text beside the HTML, and `repr` lists every slice."""
        printer.text(f"<Evaluation of {self.label!r} on {self.rows:,} {self.unit}: {self.metrics}>")


class DriftResult(DataDrift):
    """The result of `drift`."""

    def _repr_html_(self) -> str:
        from widedeep.evaluation.report.page import drift_fragment  # slow to import

        return drift_fragment(self)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(f"<DriftResult on {self.rows:,} rows, drifted: {self.drifted}>")
