"""Loads a staged export in a fresh process, with TensorFlow Serving's loader, and checks it."""

import os
import pickle
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from widedeep.core import WideDeepError

TOLERANCE = 1e-5


class ExpectedCall(NamedTuple):
    """A call, and outputs that it must give, to within TOLERANCE times `scale`."""

    signature: str
    inputs: Mapping[str, Any]
    outputs: Mapping[str, np.ndarray]
    scale: float = 1.0


def verify(folder: Path, checks: list[ExpectedCall]) -> None:
    # -P keeps the user's own modules in the working folder from shadowing ours.
    command = [sys.executable, "-P", "-m", __name__, str(folder)]
    payload = pickle.dumps([tuple(check) for check in checks])
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}  # the trainer may hold the GPU
    result = subprocess.run(command, input=payload, capture_output=True, env=environment)
    if result.returncode:
        lines = result.stderr.decode(errors="replace").strip().splitlines()
        reason = lines[-1] if lines else f"the loader ended with status {result.returncode}"
        raise WideDeepError(f"The export failed its check and was not published: {reason}")


def _run_checks(folder: str, checks: list[ExpectedCall]) -> None:
    from widedeep.serving.runtime import SavedModel

    with SavedModel(folder) as model:
        for check in checks:
            served = model.run(check.signature, check.inputs)
            for name, expected in check.outputs.items():
                if expected.dtype == object:
                    agrees = np.array_equal(served[name], expected)
                else:
                    agrees = np.allclose(served[name], expected, TOLERANCE, TOLERANCE * check.scale)
                if not agrees:
                    sys.exit(f"{name} of signature {check.signature} differs from the trainer's.")


if __name__ == "__main__":
    _run_checks(sys.argv[1], [ExpectedCall(*fields) for fields in pickle.load(sys.stdin.buffer)])
