import json
import os
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from widedeep import api
from widedeep.api import WideDeepError
from widedeep.cli.main import main
from widedeep.evaluation.gate.checks import Gate
from widedeep.export import versions


@pytest.fixture
def serving(tmp_path, handmade):
    shutil.copytree(handmade(), tmp_path / "serving" / "1")
    return tmp_path / "serving"


def graph(model):
    with versions.local_version(model) as folder:
        return (folder / "saved_model.pb").read_bytes()


def state(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def numbers(folder):
    return sorted(name for name in os.listdir(folder) if name != ".widedeep")


def failed(result):
    return [check.name for check in result.checks if not check.passed]


def test_the_first_version_needs_only_its_bounds(handmade, clicks, tmp_path):
    to = tmp_path / "new"
    refused = api.promote(model=handmade(), to=to, data=clicks, min={"auc": 0.95})
    assert (refused.passed, refused.export, numbers(to)) == (False, None, [])
    passed = api.promote(model=handmade(), to=to, data=clicks, min={"auc": 0.8}, slice="region")
    assert (passed.passed, passed.export, passed.live) == (True, to / "1", None)
    assert graph(to) == graph(handmade())


def test_a_model_that_is_worse_on_one_slice_alone_exits_3(handmade, clicks_csv, serving, capsys):
    flags = [
        "promote",
        f"--model={handmade(west=0.025)}",
        f"--to={serving}",
        f"--data={clicks_csv}",
    ]
    before = state(serving / "1")
    assert main([*flags, "--slice", "region"]) == 3
    lines = capsys.readouterr().out.splitlines()
    refusals = [line.partition(":")[0] for line in lines if line.startswith("FAIL")]
    assert refusals == ["FAIL  log_loss where region is west"]
    assert any(line.startswith("pass  auc where region is north") for line in lines)
    assert state(serving / "1") == before and numbers(serving) == ["1"]

    assert main([*flags, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["export"] == str(serving / "2")


@pytest.mark.parametrize(
    ("change", "checks"),
    [
        ({"west": -0.1, "kind": "float", "missing": ("west",)}, ["wire kind of x kept"]),
        ({"slope": -0.1, "classes": ("yes", "no")}, ["classes and their order kept"]),
        ({"classes": ()}, ["task kept", "classes and their order kept"]),
        ({"west": float("nan")}, ["auc", "log_loss"]),
    ],
    ids=["kind", "class order", "task", "not finite"],
)
def test_what_would_break_callers_is_refused(handmade, clicks, serving, change, checks):
    assert failed(api.promote(model=handmade(**change), to=serving, data=clicks)) == checks
    assert numbers(serving) == ["1"]


def test_the_values_of_slices_stay_out_of_the_version(handmade, clicks, serving):
    rows = clicks.assign(owner=clicks.region + "@example.com")
    version = api.promote(model=handmade(0.101), to=serving, data=rows, slice="owner").export
    assert not any(b"@example" in f.read_bytes() for f in version.rglob("*") if f.is_file())
    names = [check.name for check in api.versions(serving)[0].lineage.gate.checks]
    assert "auc where owner is west@example.com" in names


def test_another_task_can_be_allowed_and_is_then_judged_alone(handmade, clicks, serving):
    rows = clicks.assign(y=clicks.x / 2 + clicks.w)
    worse = api.promote(model=handmade(-0.5, classes=()), to=serving, data=rows, allow="task")
    assert failed(worse) == ["beats a constant"]
    assert api.promote(model=handmade(0.5, classes=()), to=serving, data=rows, allow="task").passed


def test_a_version_that_goes_live_meanwhile_is_compared_with(
    handmade, clicks, tmp_path, monkeypatch
):
    to, checks = tmp_path / "serving", Gate.checks

    def overtaken(gate, result):
        if not to.exists():
            shutil.copytree(handmade(), to / "1")
        return checks(gate, result)

    monkeypatch.setattr(Gate, "checks", overtaken)
    result = api.promote(model=handmade(west=-0.1), to=to, data=iter(clicks.to_dict("records")))
    assert (result.live, failed(result), numbers(to)) == (1, ["auc", "log_loss"], ["1"])


@pytest.mark.slow
def test_promotions_at_once_each_follow_the_one_before(handmade, clicks, serving):
    models = [handmade(slope) for slope in (0.098, 0.099, 0.101, 0.102)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda m: api.promote(model=m, to=serving, data=clicks), models))
    assert sorted((r.live, r.export.name) for r in results) == [
        (n, str(n + 1)) for n in (1, 2, 3, 4)
    ]
    assert numbers(serving) == list("12345")


def test_a_wrong_serving_folder_is_an_error(handmade, clicks, serving):
    with pytest.raises(WideDeepError, match="Give its parent"):
        api.promote(model=handmade(), to=serving / "1", data=clicks)
    with pytest.raises(WideDeepError, match="is the live version already"):
        api.promote(model=serving, to=serving, data=clicks)
    os.truncate(serving / "1" / "saved_model.pb", 100)
    with pytest.raises(WideDeepError, match=r"none to compare with.* remove .*/1"):
        api.promote(model=handmade(), to=serving, data=clicks)


@pytest.mark.parametrize("publish", ["promote", "export", "train"])
@pytest.mark.parametrize(
    ("held", "to", "message"),
    [
        (["2023/a.csv", "2024/a.csv"], ".", "2024 is numbered but is no version"),
        (["2023/", "2024/"], ".", "2024 is numbered but is no version"),
        (["1/saved_model.pb", "2024/01/a.csv"], ".", "2024 is numbered but is no version"),
        (["7"], ".", "7 is numbered but is no version"),
        (["model.json"], ".", "is a model directory"),
        (["checkpoint", "graph.pbtxt"], ".", "TensorFlow's checkpoints"),
        (["_manifest.json"], ".", "a folder of shards"),
        (["1/saved_model.pb", "1/variables/a"], "1/variables", "inside the version .*/1"),
        (["1/saved_model.pb"], "1/assets.extra/a/b", "inside the version .*/1"),
        (["1/saved_model.pb"], "1/new", "inside the version .*/1"),
    ],
)
def test_nothing_is_published_among_other_things(
    handmade, clicks, tmp_path, publish, held, to, message
):
    root = tmp_path / "root"
    for name in held:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).mkdir() if name.endswith("/") else (root / name).touch()
    before, folders = state(root), {"model_dir": tmp_path / "model", "export_dir": root / to}
    arguments = {
        "promote": {"model": handmade(), "to": root / to, "data": clicks},
        "export": folders,
        "train": {"train": clicks, "label": "y", **folders},
    }
    with pytest.raises(WideDeepError, match=message):
        getattr(api, publish)(**arguments[publish])
    assert state(root) == before


def test_a_retried_promotion_adds_nothing_so_one_rollback_undoes_it(
    handmade, clicks_csv, serving, capsys
):
    flags = ["promote", f"--model={handmade(0.101)}", f"--to={serving}", f"--data={clicks_csv}"]
    assert main(flags) == 0
    before = state(serving)
    assert main(flags) == 0 and state(serving) == before
    assert capsys.readouterr().out.endswith("holds this model already. Nothing is published.\n")
    assert api.rollback(to=serving).restored == 1


def test_a_rollback_passes_over_copies_of_the_live_model(handmade, serving):
    for number in "23":
        shutil.copytree(handmade(west=0.025), serving / number)
    assert (api.rollback(to=serving).restored, graph(serving)) == (1, graph(handmade()))


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.slow
def test_each_rollback_undoes_one_more_promotion(handmade, clicks, tmp_path, remote):
    to = f"memory://{uuid.uuid4().hex}/serving" if remote else tmp_path
    models = [handmade(west=-0.1), handmade(west=0.025), handmade()]
    for model in models:
        assert api.promote(model=model, to=to, data=clicks).passed
    for number, model in ((4, models[1]), (5, models[0])):
        assert str(api.rollback(to=to).export) == f"{to}/{number}"
        assert graph(to) == graph(model)
    with pytest.raises(WideDeepError, match="a copy of 1, has no earlier one"):
        api.rollback(to=to)

    assert api.promote(model=f"{to}/4", to=to, data=clicks).passed
    assert api.rollback(to=to).restored == 5
    assert main(["rollback", "--to", str(to), "--version", "3"]) == 0
    assert (versions.live_version(to), graph(to)) == (8, graph(models[2]))


def test_a_version_that_does_not_load_is_not_live(handmade, clicks, serving, tmp_path, caplog):
    def add_broken(number):
        shutil.copytree(handmade(west=-0.1), serving / str(number))
        os.truncate(serving / str(number) / "saved_model.pb", 100)

    add_broken(2)
    assert api.evaluate(model=serving, data=clicks).metrics["auc"] > 0.85
    assert api.predict(model=serving, data=clicks, output=tmp_path / "p.csv").rows == len(clicks)
    assert not api.promote(model=handmade(west=-0.1), to=serving, data=clicks).passed
    promoted = api.promote(model=handmade(0.101), to=serving, data=clicks)
    assert (promoted.live, promoted.export.name) == (1, "3")
    assert caplog.text.count("Skipping version 2. Cannot load") == 4  # once for each command
    add_broken(4)
    undone = api.rollback(to=serving)
    assert (undone.replaced, undone.restored, undone.export.name) == (3, 1, "5")


def test_a_rollback_to_nothing_or_to_a_damaged_version_is_an_error(serving, tmp_path):
    shutil.copytree(serving / "1", serving / "2")
    (serving / "1" / "saved_model.pb").write_text("damaged")
    for flags, message in [
        ({"to": tmp_path / "nowhere"}, "holds no versions"),
        ({"to": serving, "version": 7}, r"no version 7\. .* holds 1, 2"),
        ({"to": serving, "version": 2}, "live already"),
        ({"to": serving, "version": 1}, "Cannot load"),
        ({"to": serving}, "no earlier one"),
    ]:
        with pytest.raises(WideDeepError, match=message):
            api.rollback(**flags)
    assert sorted(os.listdir(serving)) == ["1", "2"]
