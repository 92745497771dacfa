"""What promotions leave in the serving folder: the versions that are kept, and the refusals."""

import json
import uuid

import pytest

from widedeep import api
from widedeep.api import WideDeepError
from widedeep.cli.main import main
from widedeep.data.storage import locate
from widedeep.export import versions
from widedeep.export.lineage.records import Check
from widedeep.export.lineage.refusals import REFUSALS_FOLDER, Refusal, read_refusals, write_refusal


@pytest.fixture(scope="module")
def rows(clicks, tmp_path_factory):
    clicks[:1500].to_csv(path := tmp_path_factory.mktemp("rows") / "rows.csv", index=False)
    return path


def test_old_versions_go_after_a_pass_or_its_retry_but_not_after_a_refusal(
    handmade, rows, tmp_path, capsys
):
    def promote(model, *more):
        return main(["promote", f"--model={model}", f"--to={tmp_path}", f"--data={rows}", *more])

    def numbers():
        return sorted(locate(tmp_path).numbered())

    assert [promote(model) for model in (handmade(), handmade(0.101), handmade())] == [0, 0, 0]
    assert promote(handmade(0.101), "--keep_versions=1", "--min=auc=0.99") == 3
    assert promote(handmade(0.101), "--keep_versions=0") == 2
    assert promote(handmade(0.101), "--keep_versions=1", f"--model_config_file={rows}") == 2
    assert numbers() == [1, 2, 3]

    capsys.readouterr()
    assert promote(handmade(), "--keep_versions=1") == 0
    assert capsys.readouterr().out.splitlines()[-5:] == [
        f"{tmp_path}/3 is live, and holds this model already. Nothing is published.",
        "Removed version 1.",
        "Kept version 3: live.",
        "Kept version 2: a rollback would restore it.",
        "No labels were found. If the server has some, give --model_config_file.",
    ]
    (tmp_path / "models.config").write_text('model_config_list { config { name: "m" } }')
    assert promote(handmade(0.101), "--keep_versions=1", "--json") == 0
    assert json.loads(capsys.readouterr().out)["pruning"] == {
        "removed": [2],
        "kept": [
            {"number": 4, "reasons": ["live"]},
            {"number": 3, "reasons": ["a rollback would restore it"]},
        ],
        "labels_from": [f"{tmp_path}/models.config"],
    }
    assert [version.lineage.gate.data for version in api.versions(tmp_path)] == [[str(rows)]] * 2


@pytest.mark.parametrize("remote", [False, True])
def test_a_refusal_is_recorded_once_and_is_no_version(handmade, rows, tmp_path, capsys, remote):
    to = str(tmp_path / "live")
    if remote:
        locate(f"memory://{(bucket := uuid.uuid4().hex)}/other").write(b"")
        to = f"memory://{bucket}/live"
    for _ in range(2):
        result = api.promote(model=handmade(), to=to, data=rows, min={"auc": 0.99})
    found = api.versions(to)
    (refusal,) = found.refusals
    assert (refusal.candidate, refusal.model_id) == (str(handmade()), "handmade")
    assert (refusal.live, refusal.data, refusal.rows) == (None, [str(rows)], 1500)
    assert (refusal.metrics, refusal.checks) == (result.evaluation.metrics, result.checks)
    assert found == [] and not versions.is_export(to) and main(["versions", to]) == 2
    assert "failed      auc" in capsys.readouterr().out
    with pytest.raises(WideDeepError, match="holds no versions"):
        api.rollback(to=to)

    assert str(api.promote(model=handmade(), to=to, data=rows).export) == f"{to}/1"
    assert not api.promote(model=handmade(classes=()), to=to, data=rows).passed
    assert main(["versions", to, "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)
    assert [version["number"] for version in listed["versions"]] == [1]
    assert [(each["live"], each["rows"]) for each in listed["refusals"]] == [
        (1, None),
        (None, 1500),
    ]


def test_a_refusal_that_cannot_be_recorded_is_still_a_refusal(handmade, rows, tmp_path, caplog):
    (tmp_path / ".widedeep").touch()
    assert not api.promote(model=handmade(), to=tmp_path, data=rows, min={"auc": 0.99}).passed
    assert "The refusal is not recorded" in caplog.text


def test_the_last_fifty_refusals_stay_and_a_damaged_one_is_skipped(tmp_path, caplog):
    root = locate(tmp_path)
    (notes := root / REFUSALS_FOLDER / "0-notes.txt").write(b"mine")
    same = {"refused": "", "candidate": "c", "model_id": None, "data": [], "rows": 1, "metrics": {}}
    for live in range(52):
        write_refusal(root, Refusal(live=live, checks=[Check("auc", False, "low")], **same))
    assert [refusal.live for refusal in read_refusals(root)] == list(range(51, 1, -1))
    max((tmp_path / REFUSALS_FOLDER).iterdir()).write_text("{")
    assert read_refusals(root)[0].live == 50 and "Skipping a refusal" in caplog.text
    assert notes.exists()
