"""A version whose files have changed is neither loaded, nor believed, nor published."""

import json
import shutil

import pytest

from widedeep import api
from widedeep.data.storage import locate
from widedeep.export import versions
from widedeep.export.lineage.records import PATHS_FOLDER
from widedeep.export.rollback import copy_version
from widedeep.serving.server.versions.checksums import CHECKSUMS_FILE, read_checked
from widedeep.serving.server.versions.live import WARMUP_FILE


@pytest.fixture
def version(shop_model, tmp_path):
    shutil.copytree(shop_model.export.parent, tmp_path / "export")
    return tmp_path / "export" / shop_model.export.name


def test_a_change_to_any_file_stops_its_copy(version, tmp_path):
    files = [file for file in sorted(version.rglob("*")) if file.is_file()]
    assert len(files) >= 6
    for number, file in enumerate(files):
        whole = file.read_bytes()
        middle = len(whole) // 2
        file.write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :])
        with pytest.raises(api.WideDeepError, match=r"(?i)checksum|damaged|corrupt"):
            copy_version(version, tmp_path / str(number), record=id)
        file.write_bytes(whole)
    copy_version(version, tmp_path / "whole", record=id)


def test_a_graph_that_is_changed_but_still_loads_is_not_live(version):
    graph = version / "saved_model.pb"
    graph.write_bytes(graph.read_bytes().replace(b"One is enough", b"One is ENOUGH"))
    assert versions.live_version(version.parent) is None
    (version / CHECKSUMS_FILE).unlink()
    assert versions.live_version(version.parent) == 1


def test_edited_metadata_and_paths_are_refused_but_the_warm_up_may_be_replaced(version, tmp_path):
    (version / WARMUP_FILE).write_bytes(b"")
    copy_version(version, tmp_path / "copy", record=id)

    (record,) = (version.parent / PATHS_FOLDER).iterdir()
    record.write_text(json.dumps(json.loads(record.read_text()) | {"model_dir": "/elsewhere"}))
    assert "checksum differs" in api.versions(version.parent)[0].fault

    metadata = version / "assets.extra" / "widedeep.json"
    metadata.write_text(metadata.read_text().replace('["no", "yes"]', '["yes", "no"]'))
    with pytest.raises(api.WideDeepError, match=r"widedeep\.json is .* its checksum differs"):
        api.load(version)


def test_the_checksum_is_crc32c(tmp_path):
    (tmp_path / CHECKSUMS_FILE).parent.mkdir()
    (tmp_path / CHECKSUMS_FILE).write_text(json.dumps({"version": 1, "crc32c": {"a": 0xE3069283}}))
    (tmp_path / "a").write_text("123456789")
    assert read_checked(locate(tmp_path), "a") == b"123456789"
    (tmp_path / "a").unlink()
    with pytest.raises(api.WideDeepError, match="missing"):
        read_checked(locate(tmp_path), "a")
