"""Local and remote locations keep the same promises."""

import uuid

import pytest

from widedeep.core import WideDeepError
from widedeep.data.storage import list_files, locate


@pytest.fixture(params=["local", "remote"])
def root(request, tmp_path):
    return locate(tmp_path if request.param == "local" else f"memory://{uuid.uuid4().hex}")


def contents(folder):
    return {name: (folder / name).read() for name in folder.files()}


def test_files_are_written_listed_and_read(root):
    for name in ("007/a", "12/deep/b", "12/_SUCCESS", "x/c"):
        (root / name).write(name.encode())
    assert (root / "x/c").is_file() and (root / "x").is_dir() and not (root / "y").exists()
    assert contents(root / "12") == {"deep/b": b"12/deep/b", "_SUCCESS": b"12/_SUCCESS"}
    assert root.numbered() == {7: root / "007", 12: root / "12"}
    assert [file.relative for file in list_files(root)] == ["007/a", "12/deep/b", "x/c"]
    with (root / "12").local_copy() as copy:
        assert (copy / "deep" / "b").read_bytes() == b"12/deep/b"


def test_a_failed_write_leaves_the_earlier_file(root):
    (root / "scores").write(b"old")
    with pytest.raises(KeyError), (root / "scores").staged_file() as path:
        path.write_bytes(b"half")
        raise KeyError
    assert contents(root) == {"scores": b"old"}
    with (root / "scores").staged_file() as path:
        path.write_bytes(b"new")
    assert contents(root) == {"scores": b"new"}


def test_only_one_writer_creates_a_folder(root):
    created = []
    for text in ("first", "second"):
        with root.scratch_folder() as folder:
            (folder / "graph").write_text(text)
            created.append((root / "1").create_from(folder, last="graph"))
    assert created == [True, False]
    assert (root / "1" / "graph").read() == b"first"


def test_a_folder_is_replaced_only_if_its_files_may_go(root):
    def refuse():
        raise WideDeepError("not ours")

    target = root / "shards"
    (target / "old").write(b"1")
    with pytest.raises(WideDeepError), target.replacing(refuse, "index") as fresh:
        locate(fresh / "new").write(b"2")
    assert contents(root) == {"shards/old": b"1"}
    with target.replacing(target.files, "index") as fresh:
        locate(fresh / "new").write(b"2")
    assert contents(root) == {"shards/new": b"2"}
