"""The type of a path that a user gives."""

import os

StrPath = str | os.PathLike[str]
