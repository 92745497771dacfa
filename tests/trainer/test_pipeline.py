"""The stages before `fit`, which need no network."""

import ctypes
import os
import struct
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.model.features import fingerprint
from widedeep.trainer import pipeline, resolve, shard
from widedeep.trainer.input.split import split_rows
from widedeep.trainer.plan.planner import make_plan
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.run import Run

ROWS = 400
TABLE = pd.DataFrame(
    {
        "x": np.arange(ROWS) / 7,
        "colour": ["red"] * 250 + ["green"] * 149 + ["rare"],
        "note": np.random.default_rng(0).normal(size=ROWS),
        "empty": None,
        "y": np.random.default_rng(1).permutation(ROWS) < 100,
    }
)
# With several members, no rows are held out.
KEYS = {"model.members": 5, "model.hidden_units": [8]}
FIRST = {"labels": ["y"], "ignore": ["note"], "overrides": KEYS}


def stages(folder, run=None, train=TABLE, **arguments):
    request = resolve.TrainingRequest(train=train, **FIRST | arguments)
    job = resolve.resolve(request, folder, run)
    return job, shard.shard(request, job, folder, run)


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    """A model directory, and the run and the plan that a first command has stored there."""
    folder = ModelDir(tmp_path_factory.mktemp("begun"))
    job, data = stages(folder)
    plan = make_plan(job.config, split_rows(job.config, data.train))
    folder.write_plan(plan)
    keys = {"arguments": job.arguments, "inputs": data.inputs, "origin": data.origin}
    folder.write_run(Run(config=job.config, resolved=plan.config, **keys))
    return folder, folder.read_run(), plan


def test_a_plan_has_the_defaults_and_what_the_rows_say(begun):
    folder, run, plan = begun
    assert list(plan.config.features) == ["x", "colour"]
    assert plan.config.model.hidden_units == (8,)
    assert plan.config.train.batch_size and plan.config.features["colour"].embedding_dim
    for each in (plan, folder.read_plan(run)):
        known = each.statistics.vocabularies["colour"]
        assert known.tolist() == fingerprint(["red", "green"]).numpy().tolist()
        assert each.counts.features["colour"].of(known).tolist() == [250, 149]
        assert each.statistics.label == pytest.approx(np.array([300.5, 100.5]) / 401)
        assert each.statistics.moments[0, 0] == pytest.approx(199.5 / 7)


@pytest.mark.parametrize(
    "keys", [{}, {"train.epochs": 99}, {"train.cache": False}, {"train.seed": 0}], ids=str
)
def test_a_resumed_run_infers_nothing(begun, monkeypatch, keys):
    folder, run, _ = begun
    monkeypatch.delattr(resolve, "infer_config")
    job, data = stages(folder, run, overrides=KEYS | keys)
    assert job.config.features == run.config.features
    assert job.config.train.epochs == keys.get("train.epochs")
    assert (job.members, data.inputs) == (5, run.inputs)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"overrides": {"model.members": 5}}, r"model.hidden_units was \[8\] and is now None"),
        ({"overrides": KEYS | {"model.hidden_units": [9]}}, r"was \[8\] and is now \[9\]"),
        ({"ignore": []}, "'note' was ignored"),
        ({"ignore": ["note", "x"]}, "'x' was a feature"),
        ({"categorical": ["x"]}, "features.x.type was .* and is now 'categorical'"),
        ({"labels": ["colour"]}, "label.column was 'y' and is now 'colour'"),
        ({"train": TABLE[1:]}, "training data changed, from 400 rows"),
        ({"train": TABLE.assign(x=TABLE.x + 1)}, "training data changed"),
        ({"train": TABLE.assign(new=TABLE.x)}, r"to empty \(empty\), new \(varying\)"),
        ({"train": TABLE.assign(empty=TABLE.x)}, r"from empty \(empty\) to empty \(varying\)"),
        ({"eval": TABLE}, "validation data changed, from none"),
        ({"warm_start": "elsewhere"}, "warm start changed"),
    ],
)
def test_a_resumed_run_names_what_has_changed(begun, changed, message):
    folder, run, _ = begun
    with pytest.raises(api.WideDeepError, match=f"holds another run: .*{message}"):
        stages(folder, run, **changed)


def test_a_run_that_has_no_stored_arguments_is_compared_by_its_config(begun):
    folder, run, _ = begun
    run = run.model_copy(update={"arguments": {}})
    assert stages(folder, run)[0].config.features == run.config.features
    with pytest.raises(api.WideDeepError, match=r"was \[8\] and is now \[9\]"):
        stages(folder, run, overrides=KEYS | {"model.hidden_units": [9]})


def test_a_config_file_may_have_the_key_interpret_numbers(tmp_path):
    file = tmp_path / "config.toml"
    file.write_text('[label]\ncolumn = "y"\n[data]\ninterpret_numbers = false\nmissing = ["0"]\n')
    job, _ = stages(ModelDir(tmp_path / "model"), config=file, labels=[])
    assert job.config.data.interpret_numbers is False


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
@pytest.mark.parametrize(("encodings", "most"), [([], 3), ([{"features": ["occupation"]}], 5)])
def test_a_census_run_opens_each_shard_a_few_times(
    encodings, most, census_dir, tmp_path, monkeypatch
):
    libc, opened, closed = ctypes.CDLL(None), 0x20, 0x10
    events = libc.inotify_init1(os.O_NONBLOCK)

    def watched(*arguments):
        data = shard.shard(*arguments)
        for file in data.train.files:  # with the closes too, as equal events in a row are merged
            assert libc.inotify_add_watch(events, os.fsencode(file.path), opened | closed) > 0
        return data

    monkeypatch.setattr(pipeline, "shard", watched)
    keys = KEYS | {"train.epochs": 2, "train.wide.learning_rate": 0.1}
    keys |= {"model.auto_crosses": False, "target_encodings": encodings}
    api.train(train=census_dir / "train.csv.gz", label="income", model_dir=tmp_path, set=keys)
    with open(events, "rb", buffering=0) as stream:
        found = struct.iter_unpack("iIII", stream.read(1 << 16))
    opens = Counter(file for file, event, _, _ in found if event == opened)
    assert 1 <= max(opens.values()) <= most
