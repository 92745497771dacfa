from typing import NamedTuple

import numpy as np
import pytest

from widedeep import api
from widedeep.model.spec import NetworkSpec
from widedeep.trainer import resolve, shard
from widedeep.trainer.encodings.folds import Folds
from widedeep.trainer.encodings.out_of_fold import OutOfFold
from widedeep.trainer.input.batches import InputPipeline
from widedeep.trainer.input.split import Split, split_job
from widedeep.trainer.plan.planner import make_plan
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.plan import Plan


class Planned(NamedTuple):
    plan: Plan
    split: Split

    @property
    def spec(self):
        return NetworkSpec(self.plan.config, self.plan.statistics)

    def rows(self, records, counted=True):
        """The feature `row` in rising order, each row's fold, and each part's inputs."""
        spec, folds = self.spec, Folds.of(self.split)
        encodings = OutOfFold(spec, self.plan.encodings, folds) if counted else None
        pipeline = InputPipeline(records, spec, 64, False, True, encodings=encodings)
        [batch] = pipeline.first_rows(records.rows)
        examples = next(iter(records.examples().batch(records.rows)))
        numbers = spec.reader.parse(examples)["row"].numpy().astype(int)
        order = np.argsort(numbers)
        inputs = [batch.inputs[part].numpy()[order] for part in spec.layout.encodings]
        return numbers[order], batch.fold.numpy()[order], *inputs


@pytest.fixture
def planned(tmp_path):
    """Plans a run, and builds no network."""

    def plan(table, config=None, **arguments):
        config = config and api.Config.from_dict(config)
        request = resolve.TrainingRequest(train=table, config=config, **arguments)
        job = resolve.resolve(request, folder := ModelDir(tmp_path / "planned"), None)
        split = split_job(job, shard.shard(request, job, folder, None))
        return Planned(make_plan(job.config, split, job.parent), split)

    return plan
