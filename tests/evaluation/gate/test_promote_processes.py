"""Whatever happens to `promote`, the serving folder holds whole versions only."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from widedeep import api
from widedeep.export.lineage.records import GATE_FILE
from widedeep.serving.server.versions.checksums import CHECKSUMS_FILE

pytestmark = pytest.mark.slow


def files(version):
    found = (path for path in version.rglob("*") if path.is_file())
    return {str(path.relative_to(version)): path.read_bytes() for path in found}


def assert_published(version, candidate):
    published = files(version)
    assert published.pop(GATE_FILE) and published.pop(CHECKSUMS_FILE)
    assert published == files(candidate)


@pytest.mark.system
def test_a_kill_at_any_step_publishes_all_or_nothing(handmade, clicks, tmp_path):
    live, candidate = handmade(west=0.025), handmade()
    shutil.copytree(live, tmp_path / "live" / "1")
    script = Path(__file__).with_name("killed_promotions.py")
    clicks[:1000].to_csv(rows := tmp_path / "rows.csv", index=False)
    subprocess.run([sys.executable, script, candidate, rows, tmp_path / "live"], check=True)

    outcomes = []
    for step in range(1, len(list(tmp_path.glob("live-*"))) + 1):
        folder = tmp_path / f"live-{step}"
        visible = sorted(path.name for path in folder.glob("[!.]*"))
        assert files(folder / "1") == files(live) and visible in (["1"], ["1", "2"])
        if "2" in visible:
            assert_published(folder / "2", candidate)
        left = sum(len(files(hidden / "new")) for hidden in folder.glob(".tmp-*"))
        outcomes.append((len(visible), left))
        again = api.promote(model=candidate, to=folder, data=clicks[:1000])
        assert (again.live, again.export.name) == (len(visible), "2")
        assert api.versions(folder)[0].lineage.gate.candidate == str(candidate)
        assert not list(folder.glob(".tmp-*/new"))
    # Kills came before the copy, after each of its files, and after the rename.
    assert set(outcomes) == {*((1, n) for n in range(len(files(candidate)) + 3)), (2, 0)}
    assert outcomes[-2] == (2, 0)


def test_of_promotions_at_once_each_is_judged_against_the_one_before_it(
    handmade, clicks_csv, quick_command, tmp_path
):
    live, fair, best = (handmade(slope) for slope in (0.01, 0.04, 0.1))
    shutil.copytree(live, tmp_path / "1")
    command = [*quick_command, "promote", f"--to={tmp_path}", f"--data={clicks_csv}"]
    processes = [subprocess.Popen([*command, f"--model={model}"]) for model in (best, fair)]
    statuses = [process.wait(120) for process in processes]

    # The fair one passes only if it got in before the best.
    published = {(0, 0): [fair, best], (0, 3): [best]}[tuple(statuses)]
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == list("123")[: 1 + len(published)]
    for number, candidate in enumerate(published, 2):
        assert_published(tmp_path / str(number), candidate)
        assert api.versions(tmp_path)[-number].lineage.gate.live == number - 1
