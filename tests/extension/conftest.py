import runpy
from pathlib import Path

import pytest

from widedeep.config import FEATURE_CONFIGS
from widedeep.core import TASKS
from widedeep.model.blocks import BLOCKS
from widedeep.model.features import FEATURE_TYPES
from widedeep.model.heads import HEADS


@pytest.fixture(scope="module", autouse=True)
def extensions(request):
    """Loads the files that a module lists in `EXTENSIONS`, for its tests alone."""
    tables = (TASKS, HEADS, FEATURE_CONFIGS, FEATURE_TYPES, BLOCKS)
    before = [dict(table) for table in tables]
    for name in getattr(request.module, "EXTENSIONS", ()):
        runpy.run_path(str(Path(__file__).with_name(name)))
    yield
    for table, entries in zip(tables, before, strict=True):
        table.clear()
        table.update(entries)
