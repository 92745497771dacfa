"""Importing real Estimators: their scores, their config, the proof, and what is refused."""

import shutil
import tomllib
from itertools import product

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from widedeep import api
from widedeep.cli.main import main
from widedeep.importer.weights import WeightMover
from widedeep.model.feature_columns.ids import ColumnIds

pytestmark = pytest.mark.slow

CLASSES = product(
    ["DNNLinearCombined", "DNN", "Linear"], ["binary", "multiclass", "regression"], ["v1", "v2"]
)
EXPORTS = [("_".join(each), "2.15") for each in CLASSES]
EXPORTS += product(["every_column_v1", "own_parser"], ["1.12", "1.15", "2.4", "2.15"])
EXPORTS += product(["every_column_v2"], ["2.4", "2.15"])
EXPORTS += [("rare_columns", "2.15")]
SMALL = "DNNLinearCombined_binary_v2"


def written(path):
    return tomllib.loads(path.read_text())


@pytest.mark.parametrize(("name", "version"), EXPORTS)
def test_it_gives_every_output_that_the_estimators_tensorflow_gave(
    name, version, imported, recorded, outputs_of
):
    result, (examples, expected) = imported(name, version), recorded(name, version)
    assert len(examples) >= 50
    assert (result.generated_rows, result.tensorflow[: len(version)]) == (1024, version)
    assert result.default_signature == ("regression" if "regression" in name else "classification")
    ours = outputs_of(result.model_dir, examples)
    for output, values in expected.items():
        if values.dtype == np.float32:
            np.testing.assert_allclose(ours[output], values, 2e-5, 2e-5, err_msg=output)
        else:
            np.testing.assert_equal(ours[output].astype(values.dtype), values)
    assert np.ptp(expected.get("logits", expected.get("predictions"))) > 0.01


def test_the_config_reads_as_the_columns_were_written(imported):
    result = imported("every_column_v2")
    config = written(result.config)
    assert api.Config.load(result.config).features.keys() == config["features"].keys()
    assert config["model"] == {
        "members": 1,
        "hidden_units": [8, 5],
        "activation": "relu",
        "batch_norm": True,
    }
    assert config["features"]["point"]["default"] == [0.1, 0.2, 0.3]
    assert result.required == ["hours"]
    columns = config["feature_columns"]
    normalizers = {name: each.get("normalizer") for name, each in columns.items()}
    assert normalizers["age"] == "(x - 40) / 12"
    assert normalizers["clicks"] == "log1p(max(float32(x), 0))"
    assert normalizers["point"] == "max(min(x * [0.5, 2, -1], 1.5), -1.5)"
    assert columns["rating_bucketized"]["boundaries"] == [0.1, 1, 2.5]
    assert columns["city"] == {
        "type": "vocabulary",
        "feature": "city",
        "oov_buckets": 3,
        "side": "wide",
        "vocabulary": ["Oslo", "Lima", "Köln", "a b"],
    }
    assert columns["Job_X_age_bucketized_X_colour"] == {
        "type": "crossed",
        "columns": ["age_bucketized", "Job_raw", "colour"],
        "hash_buckets": 29,
        "hash_key": 12345,
        "side": "wide",
    }
    shared = {name for name, each in columns.items() if "shared" in each}
    assert shared == {"item_shared_embedding", "seen_shared_embedding"}


def test_embeddings_are_the_rows_of_the_estimators_table(estimator, imported):
    model = imported("every_column_v2").model
    table = tf.train.load_variable(
        str(estimator("every_column_v2") / "variables" / "variables"),
        "dnn/input_from_feature_columns/input_layer/shop_embedding/embedding_weights",
    )
    assert model.embeddings("shop_embedding").index.tolist() == [10, 20, 30]
    np.testing.assert_equal(model.embeddings("shop_embedding").to_numpy(), table)
    found = model.embeddings("shop_embedding", values=[30, 5]).to_numpy()
    np.testing.assert_equal(found, [table[2], [0, 0]])
    with pytest.raises(api.WideDeepError, match="is hashed"):
        model.embeddings("Job_embedding")


def test_class_names_keep_their_order(imported):
    assert written(imported("DNN_binary_v1").config)["label"]["classes"] == ["yes", "no"]
    assert imported("DNN_multiclass_v2").model.schema.classes == ("low", "mid", "high")


def test_the_command_compares_the_users_rows_and_counts_those_that_failed(
    estimator, recorded, write_records, tmp_path, capsys
):
    examples = [tf.train.Example.FromString(each) for each in recorded("every_column_v2")[0]]
    del examples[3].features.feature["hours"]  # which has no default
    examples[7].features.feature["hours"].float_list.value[:] = [np.nan]
    write_records(tmp_path / "rows", [each.SerializeToString() for each in examples])
    flags = ["--estimator", estimator("every_column_v2"), "--data", tmp_path / "rows"]
    assert main(["import", *map(str, flags), "--label=y", f"--model_dir={tmp_path}/model"]) == 0
    printed = capsys.readouterr().out
    assert "on 58 of your rows (the Estimator fails on 2 more)" in printed
    assert "without hours. Such a number now counts as its mean in your rows" in printed
    assert main(["inspect", f"{tmp_path}/model"]) == 0
    assert "Imported from an Estimator of TensorFlow 2.15.1" in capsys.readouterr().out
    assert "Job_X_item_indicator" in api.load(tmp_path / "model")._repr_html_()


def test_keys_that_are_set_reach_the_table_and_the_config(estimator, tmp_path):
    keys = {"estimator": estimator(SMALL), "label": "y", "model_dir": tmp_path}
    with pytest.raises(api.WideDeepError, match="Give others when you train on"):
        api.import_estimator(**keys, set=["model.hidden_units=[3]"])
    with pytest.raises(api.WideDeepError, match=r"--set label\.positive"):
        api.import_estimator(**keys, set=["label.positive=0"])  # it would swap the class names
    given = ["features.Job.separator=|", "label.weight=w", "train.deep.optimizer=adagrad"]
    result = api.import_estimator(**keys, set=iter(given))
    config = api.Config.load(result.config)
    assert (config.label.weight, config.train.deep.optimizer) == ("w", "adagrad")
    rows = ({"age": 30, "colour": "red", "Job": jobs} for jobs in ("a|b", ["a", "b"]))
    joined, listed = (result.model.predict([row]) for row in rows)
    assert joined.equals(listed)


def test_rows_without_any_of_its_keys_prove_nothing(estimator, people, write_records, tmp_path):
    write_records(tmp_path / "rows", people(5)[0][["hours"]])
    with pytest.raises(api.WideDeepError, match="none of the Estimator's keys: Job, age"):
        api.import_estimator(
            estimator=estimator(SMALL), label="y", model_dir=tmp_path / "m", data=tmp_path / "rows"
        )


def test_the_proof_refuses_weights_that_are_a_little_off(estimator, tmp_path, monkeypatch):
    rows = WeightMover._rows
    monkeypatch.setattr(WeightMover, "_rows", lambda *given: rows(*given) + np.float32(2e-4))
    with pytest.raises(api.WideDeepError, match="the two differ on the generated Examples"):
        api.import_estimator(estimator=estimator(SMALL), label="y", model_dir=tmp_path / "m")
    assert [path.name for path in (tmp_path / "m").iterdir()] == ["partial.toml"]


def test_the_proof_refuses_a_difference_that_only_the_users_rows_show(
    estimator, people, tmp_path, monkeypatch
):
    def misread(self, column, name, values):
        return ids(self, column, name, tf.where(values == "pilot", "cook", values))

    ids = ColumnIds._ids
    monkeypatch.setattr(ColumnIds, "_ids", misread)
    keys = {"estimator": estimator(SMALL), "label": "y", "model_dir": tmp_path / "m"}
    before = api.import_estimator(**keys).model.predict(people(5)[0])
    with pytest.raises(api.WideDeepError, match=r"differ on the rows of .*'Job': \[b'pilot'\]"):
        api.import_estimator(**keys, data=people(50)[0], overwrite=True)
    assert api.load(tmp_path / "m").predict(people(5)[0]).equals(before)


@pytest.mark.parametrize(
    ("name", "cause", "columns"),
    [
        ("model_fn", "a custom model_fn uses the op Mul", "Job Job_embedding age colour"),
        ("preprocessing", "serving input receiver uses the op StringLower", "age colour"),
        ("normalizer", "the normalizer_fn of 'point' uses the op Sum", "Job age colour"),
        ("label_dimension", "its label_dimension is 2", "Job age colour"),
        ("head", "a head of another kind", "Job age colour"),
    ],
)
def test_it_refuses_by_name_and_writes_what_it_could_read(
    name, cause, columns, estimator, tmp_path
):
    with pytest.raises(api.WideDeepError, match=f"{cause}.*partial.toml"):
        api.import_estimator(estimator=estimator(f"refused_{name}"), label="y", model_dir=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["partial.toml"]
    assert cause in (tmp_path / "partial.toml").read_text()
    config = api.Config.load(tmp_path / "partial.toml")
    assert sorted(config.feature_columns) == columns.split()
    assert config.features.keys() >= {"Job", "age", "colour"}


def test_a_partial_config_trains_afresh(estimator, people, tmp_path):
    with pytest.raises(api.WideDeepError):
        api.import_estimator(estimator=estimator("refused_model_fn"), label="y", model_dir=tmp_path)
    table, signal = people(1000)
    result = api.train(
        train=table.assign(y=(signal > 0).astype(int)),
        config=tmp_path / "partial.toml",
        model_dir=tmp_path,
        set={"train.max_steps": 96, "train.wide.learning_rate": 0.1, "model.members": 2},
    )
    assert result.metrics["auc"] > 0.9


def test_it_names_a_tf_transform_graph(estimator, tmp_path):
    """tf.Transform puts its ops under the scope `transform`."""
    file = shutil.copytree(estimator("refused_preprocessing"), tmp_path / "1") / "saved_model.pb"
    model = saved_model_pb2.SavedModel.FromString(file.read_bytes())
    renamed = {"StringLower": "transform/transform/StringLower"}
    for node in model.meta_graphs[0].graph_def.node:
        node.name = renamed.get(node.name, node.name)
        node.input[:] = [renamed.get(name, name) for name in node.input]
    file.write_bytes(model.SerializeToString())
    with pytest.raises(api.WideDeepError, match=r"a tf\.Transform graph prepares its features"):
        api.import_estimator(estimator=tmp_path, label="y", model_dir=tmp_path / "model")


def test_what_is_no_estimator_with_a_parser_is_refused_and_leaves_nothing(
    estimator, census_model, tmp_path
):
    (tmp_path / "checkpoints").mkdir()
    causes = {
        estimator("refused_raw_receiver"): "takes no serialized Examples",
        census_model.export: "is an export of widedeep",
        tmp_path / "checkpoints": "holds no saved_model.pb",
    }
    for path, cause in causes.items():
        with pytest.raises(api.WideDeepError, match=cause):
            api.import_estimator(estimator=path, label="y", model_dir=tmp_path / "model")
        assert not (tmp_path / "model").exists()


def test_it_replaces_a_model_only_when_told_and_never_an_edited_config(estimator, tmp_path):
    keys = {"estimator": estimator(SMALL), "label": "y", "model_dir": tmp_path}
    file = api.import_estimator(**keys).config
    with pytest.raises(api.WideDeepError, match="holds a model already"):
        api.import_estimator(**keys)
    with pytest.raises(api.WideDeepError, match="give it as --warm_start"):
        api.train(train=[{"y": 1}], model_dir=tmp_path)
    assert api.import_estimator(**keys, overwrite=True).config == file
    file.write_text(edited := file.read_text().replace("11", "12"))
    assert api.import_estimator(**keys, overwrite=True).config.name == "config-2.toml"
    assert file.read_text() == edited
    with pytest.raises(api.WideDeepError, match="'age' is the label"):
        api.import_estimator(**keys | {"label": "age"}, overwrite=True)
