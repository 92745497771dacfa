"""Loads a staged export in a fresh process, with TensorFlow Serving's loader, and checks it."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any, NamedTuple

import numpy as np

from widedeep.core import WideDeepError
from widedeep.serving.runtime import SavedModel, shared_outputs
from widedeep.serving.runtime.library import library
from widedeep.serving.runtime.ops import unservable_ops

TOLERANCE = 1e-5
# -P keeps the user's own modules in the working folder from shadowing ours.
PYTHON = (sys.executable, "-P")


class ExpectedCall(NamedTuple):
    """A call, and outputs that it must give, to within TOLERANCE times any of their `scales`."""

    signature: str
    inputs: Mapping[str, Any]
    outputs: Mapping[str, np.ndarray]
    scales: Mapping[str, float] = {}


@contextmanager
def verifying(folder: Path) -> Iterator[Callable[[list[ExpectedCall]], object]]:
    """Yields a function that starts the check of an export. The block's end waits for it.

    The check's process starts up while the block writes `folder`.
    """
    failure = "The export failed its check and was not published"
    with ThreadPoolExecutor(1) as pool, _fresh_process(__name__, folder, failure) as run:
        checks: list[Future] = []
        yield lambda calls: checks.append(pool.submit(run, pickle.dumps(list(map(tuple, calls)))))
        [check] = checks
        check.result()


def ops_that_serving_lacks(folder: Path) -> str:
    """The names of such ops in the folder's graph, joined by commas."""
    with _fresh_process(unservable_ops.__module__, folder, "The check of ops failed") as run:
        return run(b"")


@contextmanager
def _fresh_process(module: str, folder: Path, failure: str) -> Iterator[Callable[[bytes], str]]:
    """Yields a function that gives the process its input, and returns its output."""
    command = [*PYTHON, "-m", module, str(folder)]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}  # the trainer may hold the GPU
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment) as process:

        def run(payload: bytes) -> str:
            output, errors = process.communicate(payload)
            if status := process.returncode:
                lines = errors.decode(errors="replace").strip().splitlines()
                reason = lines[-1] if lines else f"the loader ended with status {status}"
                raise WideDeepError(f"{failure}: {reason}")
            return output.decode().strip()

        try:
            yield run
        finally:
            process.kill()


def _run(model: SavedModel, calls: list[ExpectedCall]) -> list[dict[str, np.ndarray]]:
    """Calls that feed the same tensors alike share one run, as each new run is optimized anew."""
    signatures = [model.signatures[name] for name, *_ in calls]
    runs: dict[bytes, tuple[dict[str, Any], list[int]]] = {}
    for index, (signature, (_, inputs, *_)) in enumerate(zip(signatures, calls, strict=True)):
        feeds = {signature.inputs[alias].name: value for alias, value in inputs.items()}
        runs.setdefault(pickle.dumps(feeds), (feeds, []))[1].append(index)
    served: list[dict[str, np.ndarray]] = [{} for _ in calls]
    for feeds, indices in runs.values():
        names = sorted({info.name for at in indices for info in signatures[at].outputs.values()})
        arrays = dict(zip(names, model.run_tensors(feeds, names), strict=True))
        for at in indices:
            served[at] = {key: arrays[info.name] for key, info in signatures[at].outputs.items()}
    return served


def _check(folder: str, calls: list[ExpectedCall]) -> None:
    if ops := unservable_ops(Path(folder)):
        sys.exit(f"it uses {', '.join(ops)}, which TensorFlow Serving cannot run.")
    with SavedModel(folder, always_optimize=True) as model:
        if shared := shared_outputs(model.signatures):
            sys.exit(
                "with batching, TensorFlow Serving gives wrong values for outputs that share a "
                f"tensor, as these do: {'; '.join(shared)}."
            )
        for (signature, _, outputs, scales), served in zip(calls, _run(model, calls), strict=True):
            for name, expected in outputs.items():
                if expected.dtype == object:
                    agrees = np.array_equal(served[name], expected)
                else:
                    margin = TOLERANCE * scales.get(name, 1.0)
                    agrees = np.allclose(served[name], expected, TOLERANCE, margin)
                if not agrees:
                    sys.exit(f"{name} of signature {signature} differs from the trainer's.")


if __name__ == "__main__":
    library()  # before the export is ready
    _check(sys.argv[1], pickle.load(sys.stdin.buffer))
