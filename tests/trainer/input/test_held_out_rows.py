"""Which rows the stages before `fit` put on which side."""

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.model.features import fingerprint
from widedeep.model.spec import NetworkSpec
from widedeep.model.tables.layout import UNSEEN_ROW
from widedeep.trainer import resolve, shard
from widedeep.trainer.input.batches import InputPipeline
from widedeep.trainer.input.split import split_job
from widedeep.trainer.plan.planner import make_plan
from widedeep.trainer.stored.model_dir import ModelDir

ROWS = 3000
RANDOM = np.random.default_rng(0)
DAY, PATIENT = np.arange(ROWS) // 10, RANDOM.permutation(ROWS) // 10
TABLE = pd.DataFrame(
    {
        "x": np.arange(ROWS) + 0.5,
        "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(DAY, unit="D"),
        "brand": np.where(DAY > 290, "new", "old"),
        "y": RANDOM.integers(2, size=ROWS),
    }
)
PATIENTS = TABLE[["x"]].assign(patient_id=PATIENT, y=RANDOM.integers(2, size=ROWS)[PATIENT])


@pytest.fixture
def split_of(tmp_path):
    def split_of(table, **arguments):
        request = resolve.TrainingRequest(train=table, labels=["y"], **arguments)
        job = resolve.resolve(request, folder := ModelDir(tmp_path), None)
        return job.config, split_job(job, shard.shard(request, job, folder, None))

    return split_of


def numbers(sample):
    return sample.columns["x"].numpy().astype(int)


@pytest.mark.parametrize("ignore", [[], ["date"]])
@pytest.mark.parametrize("converted", [False, True])
def test_the_latest_rows_validate_and_the_plan_is_of_all_rows(
    split_of, ignore, converted, tmp_path
):
    if converted:
        api.convert(input=TABLE, label="y", ignore=ignore, output=tmp_path / "converted")
    config, split = (
        split_of(tmp_path / "converted") if converted else split_of(TABLE, ignore=ignore)
    )
    assert sorted(numbers(split.validation_sample)) == list(range(2500, 3000))
    assert sorted(numbers(split.training_sample)) == list(range(2500))
    assert (split.folds, split.all_rows.rows) == (False, ROWS)
    assert (tmp_path / "shards").exists() != converted
    vocabulary = make_plan(config, split).statistics.vocabularies["brand"]
    assert vocabulary.tolist() == fingerprint(["old", "new"]).numpy().tolist()


@pytest.mark.parametrize("ignore", [[], ["patient_id"]])
def test_a_patient_lies_in_one_fold_or_on_one_side(split_of, ignore):
    split = split_of(PATIENTS, ignore=ignore)[1]
    sample = split.training_sample
    folds = pd.Series(sample.fold.numpy()).groupby(PATIENT[numbers(sample)])
    assert split.folds and set(folds.nunique()) == {1} and folds.first().nunique() == 10
    split = split_of(PATIENTS, ignore=ignore, overrides={"model.members": 1})[1]
    held, trained = (
        {*PATIENT[numbers(s)]} for s in (split.validation_sample, split.training_sample)
    )
    assert (len(held), len(trained)) == (30, 270)


@pytest.mark.parametrize(("split_key", "share"), [(None, 0.5), ("none", 0)])
def test_half_of_the_rows_train_as_a_new_patients(split_of, split_key, share):
    table = PATIENTS.assign(ward=RANDOM.choice(["a", "b"], ROWS))
    keys = {"train.split_key": split_key, "model.auto_crosses": False}
    config, split = split_of(table, overrides=keys)
    plan = make_plan(config, split)
    spec = NetworkSpec(plan.config, plan.statistics)
    batches = InputPipeline(split.training, spec, 64, False, split.folds).first_rows(ROWS)
    [lookup] = [each for each in spec.layout.lookups if each.features[0].kind == "category"]
    rows = np.concatenate([batch.inputs[lookup.name] for batch in batches])
    offsets = spec.layout.tables[lookup.table].offsets
    unseen = {
        sparse.name[0]: np.mean(column == offsets[sparse] + UNSEEN_ROW)
        for sparse, column in zip(lookup.features, rows.T, strict=True)
    }
    assert unseen == {"patient_id": pytest.approx(share, abs=0.03), "ward": 0}
    # So a new patient reads the row that those have trained, and no mean in its place.
    is_rare = dict(zip(spec.reader.categories, plan.statistics.rarely_unseen, strict=True))
    assert is_rare == {"patient_id": not share, "ward": True}


def test_a_key_of_several_columns(split_of):
    traits = {name: RANDOM.integers(9, size=ROWS)[PATIENT] + 0.5 for name in "abcde"}
    sample = split_of(PATIENTS.drop(columns="patient_id").assign(**traits))[1].training_sample
    assert set(pd.Series(sample.fold.numpy()).groupby(PATIENT[numbers(sample)]).nunique()) == {1}


def test_what_the_validation_rows_keep_of_the_negatives_is_declared(split_of):
    sampled = {"overrides": {"label.sampled_negatives": 0.2}}
    assert split_of(TABLE, **sampled)[1].kept_negatives == 0.2
    for share in (1, 0.5):
        split = split_of(TABLE, eval=TABLE, eval_sampled_negatives=share, **sampled)[1]
        assert (split.kept_negatives, split.all_rows) == (share, None)
    for arguments, message in (
        (sampled | {"eval": TABLE}, "--eval_sampled_negatives 0.2 if they were sampled alike"),
        (sampled | {"eval": TABLE, "eval_sampled_negatives": 0}, "above 0"),
        ({"eval": TABLE, "eval_sampled_negatives": 0.5}, "a label with sampled_negatives"),
    ):
        with pytest.raises(api.WideDeepError, match=message):
            split_of(TABLE, **arguments)


def test_one_class_is_refused_whatever_the_config_says(split_of, monkeypatch):
    monkeypatch.setattr("widedeep.trainer.input.split.SAMPLE_ROWS", 10)
    keys = {"label.classes": [0, 1], "label.kind": "int64", "label.task": "binary"}
    keys |= {"model.auto_crosses": False}
    with pytest.raises(api.WideDeepError, match="'y' is '0' in every training row"):
        make_plan(*split_of(TABLE.assign(y=0), overrides=keys))
    config, split = split_of(TABLE.assign(y=TABLE.x < 1), overrides=keys)
    assert not split.training_sample.labels(config)["y"].any()
    make_plan(config, split)
