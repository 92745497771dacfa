import shutil

import pandas as pd
import pytest

from widedeep import api
from widedeep.trainer.stored.model_dir import ModelDir

pytestmark = pytest.mark.slow

SETTINGS = {"model.hidden_units": [8], "train.wide.learning_rate": 0.1, "train.max_steps": 16}


def train(table, model_dir, **options):
    return api.train(train=table, label="y", model_dir=model_dir, **{"set": SETTINGS} | options)


def names(folder):
    return {
        str(path.relative_to(folder)) for path in folder.rglob("*") if "events" not in path.name
    }


@pytest.fixture(scope="module")
def first(clicks, tmp_path_factory):
    return train(clicks(300)[0], tmp_path_factory.mktemp("first"))


@pytest.fixture
def folder(first, tmp_path):
    return shutil.copytree(first.model_dir, tmp_path / "model")


def test_it_gives_what_a_new_folder_would_and_keeps_the_users_files(
    first, folder, clicks, final_weights, tmp_path
):
    table, earlier = clicks(400, seed=1)[0], api.load(folder)
    own = {"notes.txt", "weights/mine.h5", "shards/mine.csv", "tensorboard/train/mine.txt"}
    for name in own:
        (folder / name).write_text("mine")
    with pytest.raises(api.WideDeepError, match=r"holds another run.*--overwrite.*overwrite=True"):
        train(table, folder)
    (folder / "model.json").write_text("{damaged")
    train(table, folder, overwrite=True)
    fresh = train(table, tmp_path / "fresh").model_dir
    assert final_weights(folder) == final_weights(fresh)
    assert names(folder) == names(fresh) | own
    assert len(list(folder.rglob("events*"))) == 2
    pd.testing.assert_frame_equal(earlier.predict(table), first.model.predict(table))


@pytest.mark.parametrize("fault", ["label", "rows", "network"])
def test_a_refused_run_leaves_the_earlier_one_whole(first, folder, clicks, final_weights, fault):
    table = clicks(400, seed=1)[0]
    table = {"label": table.drop(columns="y"), "rows": table[:8]}.get(fault, table)
    with pytest.raises(api.WideDeepError):
        train(table, folder, overwrite=True, network="none" if fault == "network" else None)
    assert final_weights(folder) == final_weights(first.model_dir)
    assert names(folder) >= names(first.model_dir)


def test_it_does_not_remove_the_config_that_it_is_given(folder, clicks):
    config = ModelDir(folder).write_config_with_crosses('label.column = "y"')
    with pytest.raises(api.WideDeepError, match="Give a copy of it"):
        train(clicks(300)[0], folder, overwrite=True, config=config)
    assert config.exists()


@pytest.mark.parametrize("name", ["model.json", "weights", "checkpoint"])
def test_it_touches_no_folder_of_anothers(clicks, tmp_path, name):
    (tmp_path / name).write_text('{"layers": []}')
    with pytest.raises(api.WideDeepError, match=f"holds {name}, which widedeep did not write"):
        train(clicks(300)[0], tmp_path, overwrite=True)
    assert names(tmp_path) == {name}
