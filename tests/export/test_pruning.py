"""What `promote --keep_versions` removes, on versions that are as small as will load."""

import itertools
import json
import os
import time
import uuid
from pathlib import Path

import pytest

from widedeep.core import WideDeepError
from widedeep.data.storage import locate
from widedeep.export import versions
from widedeep.export.lineage import records
from widedeep.export.lineage.records import GATE_FILE, PATHS_FOLDER, write_paths
from widedeep.export.pruning import pruner
from widedeep.export.rollback import copy_version, rollback
from widedeep.serving.server.versions.checksums import write_checksums
from widedeep.serving.server.versions.pins import NOTES_FOLDER

# One empty graph, tagged "serve".
GRAPH = b"\x12\x0b\x0a\x07\x22\x05serve\x12\x00"


class Killed(BaseException):
    pass


@pytest.fixture(params=["local", "remote"])
def root(request, tmp_path):
    return locate(tmp_path / "live" if request.param == "local" else f"memory://{uuid.uuid4()}/m")


@pytest.fixture
def local(tmp_path):
    return locate(tmp_path / "live")


def publish(root, models, meanwhile=lambda: None):
    """A version for each letter, with a record beside it that holds the letter."""
    for model in models:

        def write(folder, model=model):
            for name in ("variables", "assets.extra"):
                (folder / name).mkdir()
            (folder / "saved_model.pb").write_bytes(GRAPH)
            (folder / "variables/variables.index").write_text(model)
            (folder / "variables/variables.data-00000-of-00001").write_text(model)
            (folder / GATE_FILE).write_text(json.dumps({"paths": write_paths(root, {"m": model})}))
            write_checksums(folder)

        versions.publish(write, root.name, may_follow=lambda live: meanwhile() or True)


def prune(root, keep, config=None, candidate="elsewhere"):
    return pruner.Pruner(versions.ServingFolder(root.name), keep, config).prune(candidate)


def kept(result):
    return {version.number: "; ".join(version.reasons) for version in result.kept}


def model_of(root, number):
    return (root / f"{number}/variables/variables.index").read().decode()


def recorded(root):
    folder = root / PATHS_FOLDER
    return "".join(sorted(json.loads((folder / name).read())["m"] for name in folder.names()))


def config(**models):
    """Each keyword is a model's name, with its base path and the rest of its entry."""
    entries = [f'config {{ name: "{n}" base_path: "{p}" {m} }}' for n, (p, m) in models.items()]
    return f"model_config_list {{ {' '.join(entries)} }}".encode()


def label(number):
    return f'version_labels {{ key: "stable" value: {number} }}'


def test_the_newest_stay_with_their_records_and_numbers_go_on(root):
    publish(root, "abcde")
    result = prune(root, 3)
    assert (result.removed, result.labels_from) == ([1, 2], [])
    assert kept(result) == {
        5: "live",
        4: "among the 3 newest; a rollback would restore it",
        3: "among the 3 newest",
    }
    publish(root, "f")
    assert (root.names(), recorded(root)) == ([".widedeep", *"3456"], "cdef")


def test_a_rollback_restores_what_it_would_have(root):
    publish(root, "abbcd")
    assert rollback(to=root.name, version=3).restored == 3
    # Version 6 stands for 3, and 2 holds the same model, so a rollback goes to 1.
    assert prune(root, 1).removed == [2, 3, 4, 5]
    assert recorded(root) == "ab"  # version 6 shares its record with 3
    assert (rollback(to=root.name).restored, model_of(root, 7)) == (1, "a")


def test_newer_versions_that_do_not_load_push_nothing_out(root):
    publish(root, "abcde")
    for number in "45":
        (root / number / "saved_model.pb").write(b"damaged")
    result = prune(root, 2)
    assert (result.removed, kept(result)[3]) == ([1], "live")


def test_what_widedeep_did_not_write_stays(root):
    publish(root, "abcdefg")
    (root / "1/notes.txt").write(b"mine")
    (root / "2/variables/variables.data-00000-of-00001.bak").write(b"mine")
    (root / "3" / GATE_FILE).write((root / "3" / GATE_FILE).read() + b" ")
    root.fs.rm_file((root / "4/assets.extra/widedeep_checksums.json").path)
    before = [(root / number).files() for number in "1234"]
    result = prune(root, 1)
    assert [kept(result)[number] for number in (1, 2, 3, 4)] == [
        "widedeep did not write its notes.txt",
        "widedeep did not write its variables/variables.data-00000-of-00001.bak",
        f"its {GATE_FILE} has changed since widedeep wrote it",
        "it has no list of the files that widedeep wrote, so remove it by hand",
    ]
    assert (result.removed, recorded(root)) == ([5], "abcdfg")
    assert [(root / number).files() for number in "1234"] == before


def test_links_are_neither_followed_nor_broken(local, tmp_path):
    publish(local, "abcdefg")
    base = local.local
    (base / "1").symlink_to((base / "1").rename(tmp_path / "one"))
    (base / "2/variables").symlink_to((base / "2/variables").rename(tmp_path / "two"))
    (base / "7/assets").symlink_to("../3/variables")
    (base / ".removed-000000000000-9").symlink_to(tmp_path / "one")
    result = prune(local, 1, candidate=str(base / "4"))
    assert result.removed == [5]
    assert [kept(result)[number] for number in (1, 2, 3, 4)] == [
        "it is a link",
        "widedeep did not write its variables",
        f"the link {base}/7/assets leads to it",
        "it is the candidate",
    ]
    assert (model_of(local, 1), model_of(local, 2)) == ("a", "b")


def test_labels_come_from_both_configs_and_from_recent_notes(root, tmp_path):
    publish(root, "abcdefg")
    (root / "models.config").write(config(m=("/models/m", f"{label(1)} logging_config {{}}")))
    specific = "model_version_policy { specific { versions: 2 } }"
    (given := tmp_path / "given").write_bytes(config(m=("/m", specific)))
    for number, days in ((3, 29), (4, 31)):
        note = {"version": 1, "server": "host:8500", "written": time.time() - days * 86400}
        note |= {"model": "m", "labels": {"old": number}, "specific": []}
        (root / NOTES_FOLDER / f"{number:016}.json").write(json.dumps(note).encode())
    result = prune(root, 1, given)
    assert result.removed == [4, 5]
    assert [kept(result)[number] for number in (1, 2, 3)] == [
        f"label 'stable' of 'm' in {root}/models.config",
        f"`specific` policy of 'm' in {given}",
        "label 'old' of 'm' on the server host:8500",
    ]
    assert len(result.labels_from) == 3 and len((root / NOTES_FOLDER).names()) == 1


@pytest.mark.parametrize(("names_the_folder", "removed"), [(True, [2]), (False, [])])
def test_another_models_labels_count_unless_it_is_surely_another(
    local, tmp_path, names_the_folder, removed
):
    publish(local, "abcde")
    ours = local.path if names_the_folder else "/models/a"
    models = {"a": (ours, label(1)), "b": (tmp_path, label(2)), "c": ("/models/c", label(3))}
    (local / "models.config").write(config(**models))
    assert prune(local, 1).removed == removed


@pytest.mark.parametrize("content", [b"", b"model_config_list { confg {} }", b"\xff", None])
def test_an_unreadable_config_is_refused_at_once(local, tmp_path, content):
    if content is not None:
        (tmp_path / "given").write_bytes(content)
    with pytest.raises(WideDeepError, match=r"Cannot read the labels in .*given"):
        pruner.Pruner(versions.ServingFolder(local.name), 1, tmp_path / "given")


def test_a_stop_at_any_step_leaves_whole_versions_and_a_retry_finishes(root, monkeypatch):
    def dying(function):
        def call(*arguments):
            if next(steps) == last:
                raise Killed
            return function(*arguments)

        return call

    for last in itertools.count():
        folder, steps = root / str(last), itertools.count()
        publish(folder, "abc")
        whole = (folder / "1").files()
        with monkeypatch.context() as patch:
            for owner, name in ((root.fs, "rm_file"), (root.fs, "rmdir"), (Path, "rename")):
                patch.setattr(owner, name, dying(getattr(owner, name)))
            try:
                prune(folder, 1)
                break
            except Killed:
                pass
        if versions.holds_model(folder / "1"):
            assert ((folder / "1").files(), recorded(folder)) == (whole, "abc")
        is_gone = not (root.local or (folder / "1").files())
        assert prune(folder, 1).removed == ([] if is_gone else [1])
        assert (folder.names(), recorded(folder)) == ([".widedeep", "2", "3"], "bc")
    # A record, five files and three folders; on a disk also the rename.
    assert last == (10 if root.local else 9)


@pytest.mark.parametrize("change", ["rollback", "label"])
def test_a_change_meanwhile_is_taken_into_account(root, monkeypatch, change):
    publish(root, "abcd")
    withdraw = pruner.withdraw

    def overtaken(*arguments):
        monkeypatch.undo()
        if change == "rollback":  # to 3, so that the next goes to 2
            rollback(to=root.name)
        else:
            (root / "models.config").write(config(m=("/m", label(2))))
        return withdraw(*arguments)

    monkeypatch.setattr(pruner, "withdraw", overtaken)
    result = prune(root, 1)
    assert result.removed == ([1, 3, 4] if change == "rollback" else [1])
    assert model_of(root, 2) == "b"


def test_a_rollback_whose_version_is_removed_meanwhile_asks_to_be_run_again(local, monkeypatch):
    def overtaken(*arguments, **keywords):
        publish(local, "c")
        assert prune(local, 1).removed == [1]
        copy_version(*arguments, **keywords)

    publish(local, "ab")
    monkeypatch.setattr("widedeep.export.rollback.copy_version", overtaken)
    with pytest.raises(versions.Superseded, match="Try again"):
        rollback(to=local.name)
    assert local.names() == [".widedeep", "2", "3"]


def test_a_record_without_a_version_stays_for_a_day(local):
    publish(local, "a")
    write_paths(local, {"m": "y"})
    old = local.local / PATHS_FOLDER / f"{write_paths(local, {'m': 'z'})}.json"
    for file in (local.local / PATHS_FOLDER).iterdir():
        if json.loads(file.read_text())["m"] != "y":
            os.utime(file, (0, time.time() - 25 * 3600))
    prune(local, 1)
    assert recorded(local) == "ay" and not old.exists()


def test_a_version_on_its_way_gets_its_record_back(root, monkeypatch):
    publish(root, "a")
    monkeypatch.setattr(records, "is_abandoned", lambda file: True)
    seen = []
    publish(root, "b", meanwhile=lambda: seen.append((prune(root, 1), recorded(root))[1]))
    assert (seen, recorded(root)) == (["a"], "ab")


def test_a_slow_publisher_does_not_take_a_number_that_was_used_and_removed(root):
    publish(root, "a")
    others = [lambda: (publish(root, "bcd"), prune(root, 1))]
    publish(root, "e", meanwhile=lambda: others and others.pop()())
    assert sorted(root.numbered()) == [3, 4, 5] and model_of(root, 5) == "e"
