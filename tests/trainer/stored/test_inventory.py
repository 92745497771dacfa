"""Checksums, and what training may remove. Only the tests that are marked slow train."""

import json
import os
import shutil

import numpy as np
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.data.shards.prepare import prepare_shards
from widedeep.data.storage.local import LocalLocation
from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.fit.recovery import Recovery
from widedeep.trainer.fit.reporting import reporting
from widedeep.trainer.step.rows import VariableRows
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.run import Progress
from widedeep.trainer.stored.trained import TrainedModel
from widedeep.trainer.tuning.study_dir import Study, StudyDir

KEYS = {"model.type": "wide", "model.members": 1, "train.wide.learning_rate": 0.1}
KEYS |= {"train.validate_every": 16, "train.checkpoint_seconds": 0, "train.max_steps": 48}


def tree(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def flip_last_bit(file):
    content = file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def zero(folder):
    for file in folder.glob("*.npy"):
        np.save(file, np.zeros_like(np.load(file)))


def write_weights(folder, *names):
    for name in names:
        folder.write_weights(name, {"a": VariableRows(tf.Variable([1.0, 2.0]))})


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"\xffmine")
    return set(names)


@pytest.fixture
def folder(tmp_path):
    return ModelDir(tmp_path / "model")


@pytest.fixture(scope="module")
def trained(clicks, tmp_path_factory):
    def train(model_dir, steps=48, **options):
        keys = KEYS | {"train.max_steps": steps}
        return api.train(train=clicks(2000)[0], label="y", set=keys, model_dir=model_dir, **options)

    return train(tmp_path_factory.mktemp("trained")).model_dir, train


def test_the_checksum_is_the_crc32c_of_the_file(folder):
    folder.files.write("vocabularies.parquet", b"123456789")
    listed = json.loads((folder.path / "widedeep-files.json").read_text())
    assert listed["files"] == {"vocabularies.parquet": ["e3069283"]}  # the standard's check value


@pytest.mark.parametrize("writes", [0, 1])
def test_a_kill_during_a_write_leaves_the_earlier_file_readable(released, monkeypatch, writes):
    before, write = released.read_summary(), LocalLocation.write
    for attempt in range(3):
        allowed = [write] * writes
        monkeypatch.setattr(LocalLocation, "write", lambda *given, a=allowed: a.pop()(*given))
        with pytest.raises(IndexError):
            released.write_summary({"steps": attempt})
        assert released.read_summary() == before


def test_a_reader_is_not_misled_by_a_trainer_that_writes_meanwhile(folder, monkeypatch):
    folder.write_summary({"steps": 1})
    checksums, steps = folder.files.checksums, [3, 2]

    def after_two_writes():
        while steps:
            folder.write_summary({"steps": steps.pop()})
        return checksums()

    monkeypatch.setattr(folder.files, "checksums", after_two_writes)
    assert folder.read_summary()["steps"] == 3


def test_a_damaged_list_is_named_and_may_be_removed(released):
    released.write_summary({"steps": 1})
    file = released.path / "widedeep-files.json"
    file.write_text(file.read_text().replace("summary", "summery"))
    with pytest.raises(api.WideDeepError, match=r"widedeep-files\.json is damaged.*remove it"):
        released.read_summary()
    file.unlink()
    assert released.read_summary()["steps"] == 1


def test_a_list_cannot_name_a_file_outside_its_directory(folder, tmp_path):
    plant(tmp_path, "mine", "model/weights/mine")
    folder.files.add({"weights/../../mine": []})
    folder.clear()
    assert (tmp_path / "mine").exists()


def test_changed_weights_send_a_run_back_to_whole_ones(released, caplog):
    write_weights(released, "checkpoint-1", "best-1", "checkpoint-2", "best-2")
    points = [Progress(step=n, checkpoint=f"checkpoint-{n}", best=f"best-{n}") for n in (1, 2)]

    def recovered():
        run = released.read_run()
        run.previous, run.progress = points
        Recovery(released, Cluster(), ["a"]).go_back_if_damaged(run, ["a"])
        return run.progress.step

    assert recovered() == 2
    for name in ("checkpoint-2", "best-2"):
        flip_last_bit(file := released.weights(name) / "a.npy")
        assert recovered() == 1
        flip_last_bit(file)


def test_a_changed_study_is_refused(folder):
    (files := StudyDir(folder)).write(Study())
    file = folder.path / "tuning/widedeep-study.json"
    file.write_text(file.read_text().replace('"best":0', '"best":1'))
    with pytest.raises(api.WideDeepError, match=r"study\.json is damaged"):
        files.read()


@pytest.mark.parametrize("damaged", ["*/part-*", "*/_manifest.json", "*.source"])
def test_damaged_shards_are_converted_again_beside_the_users_file(folder, tmp_path, damaged):
    (table := tmp_path / "t.csv").write_text("x,y\n" + "1.5,0\n2.5,1\n" * 9)
    config = api.convert(input=table, label="y", output=tmp_path / "converted").config
    shards = prepare_shards(table, config, folder.shards)
    own = plant(folder.shards, f"{shards.folder.name}/mine.tfrecord", "mine.source")
    before = {name: (folder.shards / name).read_bytes() for name in tree(folder.shards)}
    file = min(folder.shards.glob(damaged))
    status = file.stat()
    file.write_bytes(bytes(status.st_size))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert prepare_shards(table, config, folder.shards) == shards
    assert {name: (folder.shards / name).read_bytes() for name in tree(folder.shards)} == before
    folder.clear()
    assert tree(folder.shards) == own


def test_only_our_weights_are_removed(folder, tmp_path):
    write_weights(folder, "best-1", "best-2", "best-3", "best-4", "best-5")
    weights = folder.path / "weights"
    own = plant(weights, "best-keep-for-paper/a.npy", "checkpoint-50.bak", "best-1/mine.npy")
    shutil.copytree(weights / "best-2", weights / "best-7")
    for moved in ("best-3", "best-4/a.npy"):
        (weights / moved).symlink_to((weights / moved).rename(tmp_path / moved[:6]))
    own |= {"best-7/a.npy", "best-4/a.npy"}
    assert folder.checked_weights("best-1") == [weights / "best-1/a.npy"]

    folder.prune_weights(Progress(best="best-5"))
    assert tree(weights) - {"best-3/a.npy"} == own | {"best-5/a.npy"}
    folder.clear()
    assert tree(weights) - {"best-3/a.npy"} == own
    assert (weights / "best-3/a.npy").exists() and not (weights / "best-2").exists()


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_callbacks_logs_and_an_edited_config_stay(released, is_listed):
    with reporting(1, 1, released) as reporter:
        reporter.validated({"step": 1, "train_loss": 1.0, "validation_loss": 1.0}, 1.0)
    before = tree(released.path)
    for run in ("train", "validation"):
        with tf.summary.create_file_writer(str(released.tensorboard / run)).as_default():
            tf.summary.write("epoch_loss", 1.0, 1)
    shutil.copytree(released.weights("best-48"), released.weights("best-7"))
    released.write_config_with_crosses("found").write_text("edited")
    own = tree(released.path) - before | plant(released.path, "weights/best-48/notes.txt")
    if not is_listed:
        (released.path / "widedeep-files.json").unlink()
    released.clear()
    assert tree(released.path) == own | {"widedeep.lock", "widedeep-files.json"}
    assert released.write_config_with_crosses("found").name == "with_crosses-2.toml"
    released.clear()
    assert [file.read_text() for file in released.path.glob("*.toml")] == ["edited"]


def test_only_our_trials_are_removed(folder):
    (files := StudyDir(folder)).write(Study())
    for number in (1, 2, 3):
        files.claim(files.trial(number))
        files.trial(number).write_summary({})
    tuning = folder.path / "tuning"
    shutil.copytree(tuning / "trial-1", tuning / "trial-9")
    (tuning / "trial-3").symlink_to((tuning / "trial-3").rename(folder.path / "moved"))
    plant(tuning, "trial-2/notes.txt")
    files.remove_trials()
    assert not (tuning / "trial-1").exists() and os.listdir(tuning / "trial-2") == ["notes.txt"]
    assert files.trial(9).read_summary() == files.trial(3).read_summary() == {"version": 1}
    with pytest.raises(api.WideDeepError, match="trial-9, which widedeep did not write"):
        files.claim(files.trial(9))


@pytest.mark.slow
def test_every_stored_file_is_checked(trained, tmp_path):
    folder = ModelDir(shutil.copytree(trained[0], tmp_path / "model"))
    final, skipped = folder.trained()[1], ("widedeep.lock", "widedeep-files.json")
    files = [f for f in folder.path.iterdir() if f.is_file() and f.name not in skipped]
    assert len(files) >= 7
    for file in (*files, *final.iterdir()):
        content = file.read_bytes()
        file.write_bytes(content + b" ")  # which no parser would notice
        with pytest.raises(api.WideDeepError, match=f"{file.name} is missing or damaged"):
            TrainedModel.read(folder)
        file.write_bytes(content)


@pytest.mark.slow
def test_zeroed_weights_go_nowhere_and_are_trained_again(trained, tmp_path, final_weights):
    whole, train = trained
    model = shutil.copytree(whole, tmp_path / "model")
    zero(ModelDir(model).trained()[1])
    for use in (
        lambda: api.export(model_dir=model, export_dir=tmp_path / "export"),
        lambda: api.load(model),
        lambda: train(tmp_path / "warm", warm_start=model),
    ):
        with pytest.raises(api.WideDeepError, match=r"\.npy is missing or damaged"):
            use()
    assert final_weights(train(model).model_dir) == final_weights(whole)


@pytest.mark.slow
def test_training_goes_around_a_name_that_the_user_has_taken(trained, tmp_path):
    model = shutil.copytree(trained[0], tmp_path / "model")
    own = plant(model, "weights/checkpoint-64/bias.npy", "weights/checkpoint-50.bak")
    own |= plant(model, "weights/best-keep-for-paper/bias.npy", "weights/checkpoint-32/notes")
    trained[1](model, steps=64)
    assert ModelDir(model).read_run().progress.checkpoint == "checkpoint-64-2"
    assert {(model / name).read_bytes() for name in own} == {b"\xffmine"}
