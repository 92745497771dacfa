"""The Python client. Import it from `widedeep.serving`."""

from pathlib import Path

from widedeep.core import logger

_INSTALLED = Path(__file__).parents[3].parent
if all(any(_INSTALLED.glob(f"{name}-*.dist-info")) for name in ("widedeep", "widedeep_client")):
    logger.warning(
        "Both widedeep and widedeep-client are installed, and they overwrite each other's files. "
        "Run `pip uninstall widedeep widedeep-client`, and install one. widedeep has the client."
    )
