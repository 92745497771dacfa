import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import fsspec
import pytest

from widedeep.core import WideDeepError
from widedeep.export import versions


@pytest.fixture(params=["local", "remote"])
def root(request, tmp_path):
    return tmp_path / "serving" if request.param == "local" else f"memory://{uuid.uuid4().hex}/m"


def writer(text):
    def write(folder):
        (folder / "saved_model.pb").write_text(text)
        (folder / "variables").mkdir()
        (folder / "variables" / "variables.index").write_text(text)

    return write


def content(model):
    with versions.local_version(model) as folder:
        assert sorted(path.name for path in folder.iterdir()) == ["saved_model.pb", "variables"]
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


def test_the_graph_is_uploaded_last_and_a_failed_upload_is_removed(monkeypatch):
    root = f"memory://{uuid.uuid4().hex}/m"
    fs, path = fsspec.url_to_fs(root)
    put_file, sent = fs.put_file, []

    def fail_on_graph(self, source, target):
        sent.append(os.path.basename(target))
        if sent[-1] == "saved_model.pb":
            raise OSError("connection lost")
        put_file(source, target)

    monkeypatch.setattr(type(fs), "put_file", fail_on_graph)
    with pytest.raises(WideDeepError, match="connection lost"):
        versions.publish(writer("a"), root)
    assert sent == ["variables.index", "saved_model.pb"]
    assert fs.find(path) == []


def test_a_conditional_publisher_does_not_overtake_an_upload(monkeypatch):
    root = f"memory://{uuid.uuid4().hex}/m"
    fs, path = fsspec.url_to_fs(root)
    fs.pipe_file(f"{path}/1/.claim", b"")
    monkeypatch.setattr(versions, "UPLOAD_WAIT_SECONDS", 0)
    with pytest.raises(WideDeepError, match="still being uploaded"):
        versions.publish(writer("a"), root, may_follow=lambda live: True)


def test_a_path_without_a_model_says_what_it_is(tmp_path):
    with pytest.raises(WideDeepError, match="does not exist"):
        versions.resolve_version(tmp_path / "nowhere")
    with pytest.raises(WideDeepError, match=r"holds no saved_model\.pb"):
        versions.resolve_version(tmp_path)
    (tmp_path / "model.json").touch()
    with pytest.raises(WideDeepError, match="widedeep export"):
        versions.resolve_version(tmp_path)
