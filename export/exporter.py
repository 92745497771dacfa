"""From a model directory to a published version."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage.location import filesystem, reaching
from widedeep.export.frozen import as_served, fold_weights
from widedeep.export.metadata import (
    METADATA_FILE,
    ExportMetadata,
    Profile,
    parse_metadata,
    write_metadata,
)
from widedeep.export.precision import TABLE_BITS
from widedeep.export.signatures import PROFILE_TENSOR, write_saved_model
from widedeep.export.verify import ExpectedCall, verify
from widedeep.export.versions import list_versions, publish, version_path
from widedeep.export.warmup import blank_tensors, write_warmup
from widedeep.model.network import WideDeep
from widedeep.model.tables.rows import copy_rows
from widedeep.trainer.run.model_dir import ModelDir
from widedeep.trainer.run.weights import stored

# A near tie may fall either way, so a check compares only scores, and not the chosen class.
_SCORES = {"probabilities", "predictions"}


class Exporter:
    def __init__(self, folder: ModelDir, table_bits: int = 32) -> None:
        if table_bits not in TABLE_BITS:
            raise WideDeepError(f"table_bits must be one of {TABLE_BITS}, got {table_bits}.")
        self._folder, self._table_bits = folder, table_bits
        self._run, self._spec, weights = folder.trained()
        files = sorted(weights.glob("*.npy"))
        self._trained = {file.stem: stored(weights, file.stem) for file in files}
        digest = hashlib.sha256(json.dumps([self._spec.schema.model_dump(), table_bits]).encode())
        for name, values in self._trained.items():
            if not np.isfinite([values.min(), values.max()]).all():
                raise WideDeepError(f"The weights {name} are not finite, so nothing was exported.")
            digest.update(values.data)
        self.model_id = digest.hexdigest()[:32]

    def published_version(self, root: StrPath) -> str | None:
        """The newest version under `root` that holds this very model."""
        for number in reversed(list_versions(root)):
            version = version_path(root, number)
            fs, file = filesystem(f"{version}/{METADATA_FILE}")
            with reaching(root):
                content = fs.cat_file(file) if fs.isfile(file) else None
            if content and parse_metadata(content, version).model_id == self.model_id:
                return version
        return None

    def publish(self, root: StrPath) -> Path | str:
        return publish(self._write, root)

    def _write(self, folder: Path) -> None:
        spec, profile = self._spec, self._folder.read_profile()
        with tf.device("CPU"):  # a GPU's products round more coarsely than the check allows
            checks = self._checks(as_served(self._trained, self._table_bits))
            weights = fold_weights(spec, self._trained, self._table_bits)
        signatures = write_saved_model(folder, spec, weights, profile)
        (folder / METADATA_FILE).parent.mkdir()
        write_warmup(folder, spec.reader, signatures)
        counts = [entry.model_dump() for entry in profile]
        metadata = ExportMetadata(
            model_id=self.model_id,
            schema=spec.schema,
            config=self._run.resolved.model_dump(mode="json", exclude_none=True),
            training=self._folder.read_summary(),
            profile=Profile.model_validate({"tensor": PROFILE_TENSOR, "features": counts}),
        )
        write_metadata(folder, metadata)
        verify(folder, checks)

    def _checks(self, weights: Mapping[str, np.ndarray]) -> list[ExpectedCall]:
        """What the trainer's own Keras model answers, for every signature."""
        spec = self._spec
        model = WideDeep(spec)
        for name, variable in (model.tables | model.dense_variables()).items():
            if name not in weights or weights[name].shape != variable.shape:
                raise WideDeepError(f"The weights {name} in {self._folder.path} are damaged.")
            copy_rows(variable, weights[name].view)
        examples = [*self._folder.read_sample(), b""]
        batch = spec.transform(spec.reader.from_examples(tf.constant(examples)))
        outputs = spec.head.predict(model.mean_logits(batch))
        scores = {name: outputs[name].numpy() for name in outputs.keys() & _SCORES}
        scale = float(spec.head.scale)
        checks = [
            ExpectedCall(name, {"examples": examples}, scores, scale)
            for name in ("serving_default", "predict")
        ]
        for name, picked in spec.head.other_signatures(outputs).items():
            expected = {key: tensor.numpy() for key, tensor in picked.items()}
            checks.append(ExpectedCall(name, {"inputs": examples}, expected, scale))
        blank = {name: values[-1:] for name, values in scores.items()}
        schema = np.array([spec.schema.model_dump_json().encode()], object)
        return [
            *checks,
            ExpectedCall("features", blank_tensors(spec.reader), blank, scale),
            ExpectedCall("schema", {"examples": [b""]}, {"schema": schema}),
        ]
