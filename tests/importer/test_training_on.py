"""Warm starts from an import."""

import numpy as np
import pytest
from local_cluster import LocalCluster
from tensorflow_serving.apis.input_pb2 import ExampleListWithContext

from widedeep import api
from widedeep.core.example import encode_example
from widedeep.export.metadata import read_metadata
from widedeep.serving.runtime import SavedModel
from widedeep.trainer.stored.model_dir import ModelDir

pytestmark = pytest.mark.slow

SMALL = "DNNLinearCombined_binary_v1"
# One step that is too short to move a weight.
FROZEN = {f"train.{part}.learning_rate": 1e-9 for part in ("wide", "deep", "embeddings")}
FROZEN |= {"train.max_steps": 1}


@pytest.fixture(scope="module")
def labelled(people):
    def make(rows, seed=0):
        table, signal = people(rows, seed)
        return table.assign(y=(signal > 0).astype(int))

    return make


def log_loss(model, table):
    scores = model.predict(table)["probability"].astype(float)
    return -np.log(np.where(table.y, scores, 1 - scores)).mean()


def test_every_columns_weights_are_carried_beside_widedeeps_own_inputs(
    imported, recorded, write_records, outputs_of, tmp_path
):
    parent, (examples, expected) = imported("every_column_v1"), recorded("every_column_v1")
    classes = [encode_example([("y", "bytes", [name])]) for name in (b"low", b"mid")]
    write_records(tmp_path / "rows", [row + label for row in examples for label in classes])
    keys = FROZEN | {"features.age.side": "both", "features.Job.side": "wide"}
    api.train(
        train=tmp_path / "rows", warm_start=parent.model_dir, model_dir=tmp_path / "m", set=keys
    )
    logits = outputs_of(tmp_path / "m", examples)["logits"]
    # A step has moved the batch norm's means, but the parent's weights are the ones kept.
    np.testing.assert_allclose(logits, expected["logits"], 1e-4, 1e-4)


def test_a_regression_keeps_its_predictions_in_the_units_of_the_new_labels(
    imported, people, recorded, outputs_of, tmp_path
):
    name, (table, signal) = "DNNLinearCombined_regression_v1", people(200)
    rows = table.assign(y=(100 + 30 * signal).round().astype(int))
    api.train(train=rows, warm_start=imported(name).model_dir, model_dir=tmp_path, set=FROZEN)
    assert ModelDir(tmp_path).read_statistics().label == pytest.approx([100, 45], rel=0.2)
    examples, expected = recorded(name)
    predictions = outputs_of(tmp_path, examples)["predictions"]
    np.testing.assert_allclose(predictions, expected["predictions"], 1e-4, 1e-3)


def test_only_a_changed_column_starts_afresh(
    imported, labelled, write_records, outputs_of, tmp_path, caplog
):
    parent, table = imported("Linear_binary_v1").model_dir, labelled(100)
    keys = FROZEN | {"feature_columns.colour.vocabulary": ["blue", "red", "green", "a", "b", "c"]}
    caplog.set_level("INFO", "widedeep")
    api.train(train=table, warm_start=parent, model_dir=tmp_path / "m", set=keys)
    assert "since the warm start's model: colour\n" in caplog.text
    without = write_records(tmp_path / "rows", table.drop(columns="colour"))
    whole = write_records(tmp_path / "rows", table)
    expected = outputs_of(parent, without)["logits"]
    assert np.abs(outputs_of(parent, whole)["logits"] - expected).max() > 0.1
    np.testing.assert_allclose(outputs_of(tmp_path / "m", whole)["logits"], expected, atol=1e-5)


def test_rows_that_only_seem_to_help_leave_the_weights_as_they_were(imported, labelled, tmp_path):
    """One validation row is far out and has the other label, so any shrinking lowers the loss."""
    parent, table = imported("Linear_binary_v1"), labelled(400).assign(day=range(400))
    table.loc[:299, "y"] = np.random.default_rng(0).permutation(table.y[:300])
    table.loc[399, ["age", "y"]] = 50_000, 0
    keys = {"train.max_steps": 96, "train.wide.learning_rate": 0.1}
    keys |= {"train.split_time": "day", "train.validation_fraction": 0.25}
    result = api.train(train=table, warm_start=parent.model_dir, model_dir=tmp_path, set=keys)
    first, *later = (p["validation_loss"] for p in ModelDir(tmp_path).read_summary()["curve"])
    assert min(later) < first - 0.5
    assert (result.best_step, result.refit_steps) == (0, 0)
    assert result.model.predict(table).equals(parent.model.predict(table))


def test_an_export_is_imported_on_the_way_and_later_days_keep_its_callers(
    estimator, imported, labelled, tmp_path
):
    test, export_dir = labelled(2000, seed=9), tmp_path / "export"
    with pytest.raises(api.WideDeepError, match="Give --label"):
        api.train(train=test, warm_start=estimator(SMALL), model_dir=tmp_path / "day1")
    keys = {"warm_start": estimator(SMALL), "label": "y", "set": {"train.max_steps": 288}}
    first = api.train(train=labelled(3000), model_dir=tmp_path / "day1", **keys)
    # `hours` is new, and is most of what the Estimator could not know.
    assert log_loss(first.model, test) < 0.6 * log_loss(imported(SMALL).model, test)
    assert api.train(train=labelled(3000), model_dir=first.model_dir, **keys).steps == first.steps

    config = api.Config.from_dict(
        {
            "label": {"column": "y"},
            "features": {
                "age": {"type": "numeric", "side": "feature_columns"},
                "Job": {"type": "categorical", "side": "feature_columns"},
            },
        }
    )
    keys = {"warm_start": first.model_dir, "config": config, "set": FROZEN}
    second = api.train(
        train=labelled(300), model_dir=tmp_path / "day2", export_dir=export_dir, **keys
    )
    metadata = read_metadata(second.export)
    assert metadata.default_signature == "classification"
    assert sorted(metadata.config.as_dict()["feature_columns"]) == ["Job", "Job_embedding", "age"]
    assert [(f.name, f.list) for f in metadata.schema.features] == [("age", False), ("Job", True)]
    absent, given = second.model.predict([{"Job": "cook"}, {"Job": "cook", "age": 35}]).probability
    assert absent == given


def test_rank_repeats_a_context_that_feature_columns_read(
    imported, labelled, write_records, tmp_path
):
    table = labelled(200).assign(request=np.arange(200) // 4, Job=np.repeat(["cook", "pilot"], 100))
    result = api.train(
        train=table,
        warm_start=imported(SMALL).model_dir,
        group="request",
        model_dir=tmp_path / "model",
        export_dir=tmp_path / "export",
        set=FROZEN | {"features.Job.context": True},
    )
    request = ExampleListWithContext()
    request.context.ParseFromString(write_records(tmp_path / "rows", table[["Job"]][:1])[0])
    for example in write_records(tmp_path / "rows", table[["age", "colour"]][:4]):
        request.examples.add().ParseFromString(example)
    with SavedModel(result.export) as model:
        scores = model.run("rank", {"examples": [request.SerializeToString()]})["probabilities"]
    expected = imported(SMALL).model.predict(table[:4])["probability"]
    np.testing.assert_allclose(scores[0, :, 1], expected, atol=1e-5)


@pytest.mark.system
def test_it_trains_on_parameter_servers(estimator, imported, labelled, quick_command, tmp_path):
    labelled(3000).to_csv(tmp_path / "rows.csv", index=False)
    command = [*quick_command, "train", f"--train={tmp_path}/rows.csv", "--label=y"]
    command += [f"--warm_start={estimator(SMALL)}", "--set=train.max_steps=288"]
    command += [f"--model_dir={tmp_path}/model", f"--export_dir={tmp_path}/export"]
    with LocalCluster(command, {"chief": 1, "ps": 2, "worker": 1}) as cluster:
        statuses = cluster.wait(300)
    assert set(statuses.values()) == {0}, cluster.logs
    test, model = labelled(2000, seed=9), api.load(tmp_path / "export")
    assert log_loss(model, test) < 0.6 * log_loss(imported(SMALL).model, test)
