"""Files, local or in an object store. The two differ here and nowhere else."""

from widedeep.data.storage.base import Location
from widedeep.data.storage.paths import DataFile, list_files, locate, require_local
from widedeep.data.storage.scratch import (
    naming_failed_writes,
    remove,
    replace_folder,
    scratch_beside,
    staged,
)
