"""An export, ours or an Estimator's, as something that scores serialized Examples."""

import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from widedeep.core import TASKS, StrPath, Task, WideDeepError, default_task
from widedeep.core.schema import K_KEY
from widedeep.data import arrays
from widedeep.data.encoding import encode_examples
from widedeep.data.storage import locate
from widedeep.export.metadata import ExportMetadata, read_metadata
from widedeep.export.versions import open_version
from widedeep.serving.runtime import SavedModel, StatusError, shared_outputs

# The outputs that hold class probabilities and predicted values, the likeliest first.
_CLASS_OUTPUTS = ("probabilities", "scores")
SCORE_OUTPUTS = (*_CLASS_OUTPUTS, "predictions", "outputs")


class Scored(NamedTuple):
    # For each head, `[rows, classes]` probabilities or `[rows]` values.
    outputs: list[np.ndarray]
    # The counts of feature values for drift, if they were asked for and the model has them.
    counts: np.ndarray | None


class ExportedModel:
    def __init__(self, name: str, folder: Path, runtime: SavedModel) -> None:
        self.name, self.folder, self._runtime = name, folder, runtime
        self.metadata = read_metadata(folder)
        self.schema = self.metadata.schema if self.metadata else None
        # The names of each signature's inputs, and of its outputs.
        public = [key for key in runtime.signatures if not key.startswith("__")]
        self.signatures = {key: list(runtime.signatures[key].inputs) for key in public}
        self.outputs = {key: list(runtime.signatures[key].outputs) for key in public}
        self.shared_outputs = shared_outputs(runtime.signatures)
        found = next(self._candidates(*SCORE_OUTPUTS), None)
        if found is None:
            raise WideDeepError(
                f"{name} has no signature that takes serialized Examples and gives "
                "`probabilities` or `predictions`. Give a widedeep or an Estimator export."
            )
        output, self._input, tensor = found
        # Each head's label and task. Without a schema there is one head, which has no name, and
        # whose classes are known after `probe`.
        self.labels = list(self.schema.by_label()) if self.schema else [""]
        self.tasks = tasks_of(self.metadata) if self.metadata else [default_task(())]
        self._outputs = [(output, tensor)]
        for label, task in zip(self.labels[1:], self.tasks[1:], strict=True):
            assert self.schema
            key = self.schema.output_name(label, task.score_output)
            self._outputs.append(
                (task.score_output, runtime.signatures["predict"].outputs[key].name)
            )

    @property
    def task(self) -> Task:
        """The first head's."""
        return self.tasks[0]

    @property
    def version(self) -> int | None:
        """The number that its folder is named, if it is one."""
        name = Path(locate(self.name).absolute).name
        return int(name) if name.isascii() and name.isdigit() else None

    def feature_type(self, name: str) -> str | None:
        feature = self.metadata.config.features.get(name) if self.metadata else None
        return feature.type if feature else None

    def probe(self, example: pa.Array) -> None:
        """Learns a foreign model's task and classes, which it names only in an answer."""
        if self._outputs[0][0] not in _CLASS_OUTPUTS:
            return
        count = self.score(example).outputs[0].shape[1]
        self.tasks = [default_task([str(index) for index in range(count)])]
        for _, source, sink in self._candidates("all_classes", "classes"):
            names = self._runtime.run_tensors({source: example}, [sink])[0]
            if names.dtype == object and names.shape == (1, count):
                self.tasks = [default_task([name.decode(errors="replace") for name in names[0]])]
                return

    def score(self, examples: pa.Array, profile: bool = False) -> Scored:
        feeds, fetches = {self._input: examples}, [tensor for _, tensor in self._outputs]
        if profile and self.metadata:
            fetches.append(self.metadata.profile.tensor)
            if switch := self.metadata.profile.switch:
                feeds[switch] = np.array(True)
        fetched = self.run_tensors(feeds, fetches)
        outputs = [
            checked_scores(scores, len(examples), output, self.name)
            for scores, (output, _) in zip(fetched, self._outputs, strict=False)
        ]
        return Scored(outputs, fetched[-1] if len(fetched) > len(outputs) else None)

    def recommend(self, examples: pa.Array, k: int) -> list[np.ndarray]:
        """The `items`, `scores` and `sizes` of the signature `recommend`."""
        signature = self._runtime.signatures["recommend"]
        wanted = encode_examples({K_KEY: pa.array(np.full(len(examples), k, np.int64))})
        feeds = {signature.inputs["examples"].name: arrays.joined([examples, wanted])}
        outputs = [signature.outputs[name].name for name in ("items", "scores", "sizes")]
        return self.run_tensors(feeds, outputs)

    def fetch(self, examples: pa.Array, tensor: str) -> np.ndarray:
        return self.run_tensors({self._input: examples}, [tensor])[0]

    def run_tensors(self, feeds: Mapping[str, Any], fetches: Sequence[str]) -> list[np.ndarray]:
        try:
            return self._runtime.run_tensors(feeds, fetches)
        except StatusError as error:
            raise WideDeepError(f"{self.name} cannot score this data: {error}") from None

    def _candidates(self, *outputs: str) -> Iterator[tuple[str, str, str]]:
        """Each output with its input and output tensors, in the signatures that take Examples."""
        for output, key in product(outputs, ("predict", "serving_default", "classification")):
            signature = self._runtime.signatures.get(key)
            if signature and output in signature.outputs and len(signature.inputs) == 1:
                (source,) = signature.inputs.values()
                if source.dtype == object:
                    yield output, source.name, signature.outputs[output].name


def tasks_of(metadata: ExportMetadata) -> list[Task]:
    """Each label's task: the config's if this process knows it, or else the schema's."""
    tasks = []
    for label, schema in metadata.schema.by_label().items():
        name = metadata.config.of_label(label).task
        task = TASKS[name if name in TASKS else schema.task]
        tasks.append(task(schema.classes, schema.loss, schema.loss_parameter))
    return tasks


def checked_scores(scores: np.ndarray, rows: int, output: str, model: str) -> np.ndarray:
    has_classes = output in _CLASS_OUTPUTS
    if has_classes and scores.ndim == 2 and len(scores) == rows and scores.shape[1] > 1:
        return scores
    if not has_classes and scores.size == rows:
        return scores.reshape(rows)
    raise WideDeepError(
        f"{model} answers {rows} rows with scores of shape {list(scores.shape)}, not with one "
        "value or the probabilities of two or more classes for each."
    )


@contextmanager
def open_model(model: StrPath) -> Iterator[ExportedModel]:
    """Loads a version folder, or its parent's live version."""
    with open_version(model) as (name, runtime):
        yield ExportedModel(name, runtime.path, runtime)


def load_model(model: StrPath) -> ExportedModel:
    """`open_model`, for as long as the result is held."""
    stack = ExitStack()
    name, runtime = stack.enter_context(open_version(model))
    loaded = ExportedModel(name, runtime.path, runtime)
    weakref.finalize(loaded, stack.close)
    return loaded
