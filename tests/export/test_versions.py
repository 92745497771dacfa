import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier
from unittest.mock import Mock

import pytest

from widedeep.core import WideDeepError
from widedeep.data.storage import locate
from widedeep.export import versions

# The smallest SavedModel that loads: one empty graph, tagged "serve".
GRAPH = b"\x12\x0b\x0a\x07\x22\x05serve\x12\x00"


@pytest.fixture(params=["local", "remote"])
def root(request, tmp_path):
    return tmp_path / "serving" if request.param == "local" else f"memory://{uuid.uuid4().hex}/m"


@pytest.fixture
def store():
    return locate(f"memory://{uuid.uuid4().hex}/m")


def writer(text):
    def write(folder):
        (folder / "saved_model.pb").write_bytes(GRAPH)
        (folder / "variables").mkdir()
        (folder / "variables" / "variables.index").write_text(text)

    return write


def content(model):
    with versions.local_version(model) as folder:
        assert sorted(path.name for path in folder.glob("[!.]*")) == ["saved_model.pb", "variables"]
        return (folder / "variables" / "variables.index").read_text()


def test_versions_are_numbered_and_the_last_is_live(root):
    assert versions.list_versions(root) == []
    first = versions.publish(writer("a"), root)
    versions.publish(writer("b"), root)
    assert str(first) == f"{root}/1"
    assert versions.list_versions(root) == [1, 2]
    assert (content(first), content(root)) == ("a", "b")


def test_publishers_at_once_each_get_a_number(tmp_path):
    ready = Barrier(8)

    def publish(text):
        return versions.publish(lambda folder: (writer(text)(folder), ready.wait()), tmp_path)

    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(publish, "abcdefgh"))
    assert [content(path) for path in paths] == list("abcdefgh")
    assert sorted(os.listdir(tmp_path)) == list("12345678")


def test_a_publisher_is_stopped_when_another_gets_in_between(root):
    versions.publish(writer("a"), root)
    asked = []

    def may_follow(live):
        asked.append(live)
        if live == 1:
            versions.publish(writer("rival"), root)
        return live == 1

    with pytest.raises(versions.Superseded):
        versions.publish(writer("late"), root, may_follow=may_follow)
    assert asked == [1, 2]
    assert (versions.list_versions(root), content(root)) == ([1, 2], "rival")


def test_a_failed_write_leaves_nothing(tmp_path):
    def write(folder):
        writer("a")(folder)
        raise ValueError("does not verify")

    with pytest.raises(ValueError, match="does not verify"):
        versions.publish(write, tmp_path)
    assert os.listdir(tmp_path) == []


def test_incomplete_and_padded_folders_keep_their_numbers(tmp_path):
    (tmp_path / "00000123").mkdir()
    writer("old")(tmp_path / "00000123")
    (tmp_path / "124").mkdir()
    (tmp_path / "notes").mkdir()
    assert (versions.list_versions(tmp_path), content(tmp_path)) == ([123], "old")
    assert versions.publish(writer("new"), tmp_path, may_follow=lambda n: n == 123).name == "125"


def test_permissions_follow_the_umask(tmp_path):
    previous = os.umask(0o022)
    try:
        assert versions.publish(writer("a"), tmp_path).stat().st_mode & 0o777 == 0o755
    finally:
        os.umask(previous)


def test_a_failed_upload_is_removed(store, monkeypatch):
    put_file = store.fs.put_file

    def fail_on_graph(self, source, target):
        if target.endswith("saved_model.pb"):
            raise OSError("connection lost")
        put_file(source, target)

    monkeypatch.setattr(type(store.fs), "put_file", fail_on_graph)
    with pytest.raises(WideDeepError, match=f"Cannot write to {store}: connection lost"):
        versions.publish(writer("a"), store.name)
    assert store.fs.find(store.path) == []


def fail_to_copy(store, monkeypatch):
    """Leaves number 1 claimed, with nothing under it."""
    with monkeypatch.context() as patch:
        patch.setattr(type(store.fs), "cp_file", Mock(side_effect=OSError("connection lost")))
        with pytest.raises(WideDeepError, match="/1; the next publish finishes it"):
            versions.publish(writer("a"), store.name)


def test_a_claim_is_finished_before_another_publisher_follows_it(store, monkeypatch):
    fail_to_copy(store, monkeypatch)
    with pytest.raises(versions.Superseded):
        versions.publish(writer("b"), store.name, may_follow=lambda live: live is None)
    assert (list(store.numbered()), content(store.name)) == ([1], "a")
    assert (store / ".widedeep").files() == ["claims/1"]


def test_a_claim_whose_upload_is_gone_is_passed_over(store, monkeypatch):
    fail_to_copy(store, monkeypatch)
    store.fs.rm(store.fs.glob(f"{store.path}/.widedeep/uploads/*/saved_model.pb"))
    versions.publish(writer("b"), store.name, may_follow=lambda live: live is None)
    assert versions.list_versions(store.name) == [2]


def test_an_upload_is_removed_after_a_day(store):
    uploads = store / ".widedeep/uploads"
    for name in ("dead/a", "slow/a", "slow/b"):
        (uploads / name).write(b"")
    for name in ("dead/a", "slow/a"):
        store.fs.store[(uploads / name).path].modified -= timedelta(hours=25)
    versions.publish(writer("a"), store.name)
    assert uploads.files() == ["slow/a", "slow/b"]


def test_folders_with_a_leftover_claim_file_still_work(store):
    for name in ("1/.claim", "1/variables/variables.index", "2/.claim"):
        (store / name).write(b"old")
    (store / "1/saved_model.pb").write(GRAPH)
    assert content(store.name) == "old"
    assert versions.publish(writer("a"), store.name, may_follow=lambda n: n == 1) == f"{store}/3"


def test_only_the_versions_down_to_the_live_one_are_fetched_and_each_once(store, monkeypatch):
    for text in "abcd":
        versions.publish(writer(text), store.name)
    (store / "4/saved_model.pb").write(b"garbage")
    (store / "5/variables/variables.index").write(b"no graph")
    fetched, get = [], store.fs.get

    def noting(self, paths, *arguments, **options):
        fetched.append(paths[0].removeprefix(store.path).split("/")[1])
        get(paths, *arguments, **options)

    monkeypatch.setattr(type(store.fs), "get", noting)
    serving = versions.ServingFolder(store.name)
    with serving.open_live(store.numbered()) as live:
        serving.publish(writer("e"), may_follow=lambda now: now == live.number == 3)
    versions.publish(writer("f"), store.name)
    assert fetched == ["4", "3"]


def test_a_store_that_fails_does_not_make_an_older_version_live(store, monkeypatch):
    for text in "ab":
        versions.publish(writer(text), store.name)
    monkeypatch.setattr(type(store.fs), "get", Mock(side_effect=OSError("connection lost")))
    with pytest.raises(WideDeepError, match=f"Cannot reach {store}/2"):
        versions.live_version(store.name)


def test_a_path_without_a_model_says_what_it_is(tmp_path):
    with pytest.raises(WideDeepError, match="does not exist"):
        versions.resolve_version(tmp_path / "nowhere")
    with pytest.raises(WideDeepError, match=r"holds no saved_model\.pb"):
        versions.resolve_version(tmp_path)
    (tmp_path / "model.json").touch()
    with pytest.raises(WideDeepError, match="widedeep export"):
        versions.resolve_version(tmp_path)
