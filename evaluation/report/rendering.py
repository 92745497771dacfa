"""Fills the templates, for a file or for a notebook."""

from typing import Any, NamedTuple

import jinja2

from widedeep.core import TASKS
from widedeep.evaluation.report import wording
from widedeep.evaluation.report.charts import chart_uri
from widedeep.metrics.kinds import kind_of

_LONGEST_TEXT = 300


class MostShown(NamedTuple):
    """None shows all."""

    rows: int | None = None
    sliced_columns: int | None = None
    labels: int | None = None


# A notebook's file stores every output.
IN_NOTEBOOK = MostShown(rows=25, sliced_columns=6, labels=6)


def render_file(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values, notebook=False, most=MostShown())


def render_fragment(template: str, **values: Any) -> str:
    found = _environment(finalize=_shortened).get_template(template)
    fragment = found.render(values, notebook=True, most=IN_NOTEBOOK)
    return fragment.encode(errors="backslashreplace").decode()  # a path may not be UTF-8


def _environment(**options: Any) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("widedeep.evaluation.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        **options,
    )
    templates.filters.update(
        number=wording.number, interval=wording.interval, percent=wording.percent, kind=kind_of
    )
    templates.filters.update(count="{:,.0f}".format, change=wording.change, chart_uri=chart_uri)
    templates.filters.update(before_and_after=wording.before_and_after, rows_text=wording.rows_text)
    templates.filters.update(unmoved_text=wording.unmoved_text)
    templates.globals.update(verdict=wording.verdict, sampling_note=wording.sampling_note)
    templates.globals.update(against_popular=wording.against_popular)
    templates.globals.update(targets_notes=wording.targets_notes)
    templates.globals["task_named"] = lambda name, classes: TASKS[name](classes)
    return templates


def _shortened(value: Any) -> Any:
    is_text = isinstance(value, str) and not hasattr(value, "__html__")
    return f"{value[:_LONGEST_TEXT]}…" if is_text and len(value) > _LONGEST_TEXT else value
