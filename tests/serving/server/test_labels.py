"""The embedded server keeps labelled versions loaded, and notes them for `promote`."""

import logging
import shutil

import pytest
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from widedeep.api import WideDeepError
from widedeep.data.storage import locate
from widedeep.serving.server.versions.pins import read_notes

from .caller import eventually, model_config


@pytest.fixture
def base(tmp_path, built_models):
    for number in "123":
        shutil.copytree(built_models / "two" / "00000123", tmp_path / "base" / number)
    return tmp_path / "base"


@pytest.fixture
def config_file(base, tmp_path):
    def write(name="models.config", **more):
        config = ModelServerConfig(model_config_list={"config": [model_config("m", base, **more)]})
        (tmp_path / name).write_text(text_format.MessageToString(config))
        return tmp_path / name

    return write


def answering(server, **spec):
    return server.predict("m", {"x": [2.0]}, **spec).model_spec.version.value


def loaded(server):
    return {number for number, state in server.states("m").items() if state == "AVAILABLE"}


def noted(base):
    return sorted(list(note.pins.labels.items()) for note in read_notes(locate(base)))


def test_a_labelled_version_stays_loaded_until_its_label_goes(start, base, config_file):
    server = start(model_config_file=config_file(version_labels={"stable": 1, "canary": 3}))
    assert loaded(server) == {1, 3}
    shutil.copytree(base / "3", base / ".new").rename(base / "4")
    eventually(lambda: answering(server) == 4)
    server.reload(model_config("m", base, version_labels={"stable": 3}))
    eventually(lambda: loaded(server) == {3, 4})
    assert (answering(server, version_label="stable"), answering(server)) == (3, 4)
    assert not (base / ".widedeep").exists()  # these are another tool's models


def test_a_label_does_not_change_what_other_calls_get(start, base, config_file):
    def pinned(number):
        policy = {"specific": {"versions": [number]}}
        return {"model_version_policy": policy, "version_labels": {"canary": 3}}

    server = start(model_config_file=config_file(**pinned(1)))
    assert (answering(server), answering(server, version_label="canary")) == (1, 3)
    for number in (3, 2):
        server.reload(model_config("m", base, **pinned(number)))
        eventually(lambda n=number: answering(server) == n and loaded(server) == {n, 3})


def test_a_label_of_a_version_that_does_not_load_stops_the_start_unless_allowed(
    start, base, config_file
):
    (base / "1" / "saved_model.pb").write_text("damaged")
    file = config_file(version_labels={"stable": 1})
    with pytest.raises(WideDeepError, match="'stable' points at version 1"):
        start(model_config_file=file)
    server = start(model_config_file=file, allow_version_labels_for_unavailable_models=True)
    assert (answering(server), server.y("m", version_label="stable")) == (3, None)


def test_each_server_keeps_its_own_note_which_outlasts_it(serving, base, config_file):
    (base / ".widedeep").mkdir()
    with (
        serving(model_config_file=config_file("a", version_labels={"stable": 3})),
        serving(model_config_file=config_file("b", version_labels={"old": 3})) as other,
    ):
        eventually(lambda: noted(base) == [[("old", 3)], [("stable", 3)]])
        other.reload(model_config("m", base, version_labels={"new": 3}))
    assert noted(base) == [[("new", 3)], [("stable", 3)]]
    with serving(model_config_file=config_file("a")):
        eventually(lambda: noted(base) == [[("new", 3)]])


def test_a_note_that_cannot_be_written_does_not_stop_serving(start, base, config_file, caplog):
    (base / ".widedeep").mkdir()
    (base / ".widedeep" / "labels").touch()
    caplog.set_level(logging.INFO, "widedeep")
    server = start(model_config_file=config_file(version_labels={"stable": 3}))
    eventually(lambda: "--model_config_file" in caplog.text)
    assert answering(server, version_label="stable") == 3
