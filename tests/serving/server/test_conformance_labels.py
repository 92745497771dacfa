"""A canary with the shipped models.config. See servers.py for which server is asked."""

import shutil

import pytest

from .caller import eventually
from .servers import PROGRAM, ROOT, TARGET, real_server

pytestmark = pytest.mark.skipif(bool(TARGET), reason="it starts and restarts its own server")


def test_labels_outlast_a_new_version_and_a_restart(serving, built_models, tmp_path):
    base = tmp_path / "live"

    def publish(number, model):
        shutil.copytree(built_models / model / "00000123", base / ".new").rename(base / str(number))

    def start(name):
        flags = {
            "model_config_file": base / "models.config",
            "allow_version_labels_for_unavailable_models": True,
        }
        (tmp_path / name).mkdir()
        return real_server(tmp_path / name, **flags) if PROGRAM else serving(**flags)

    def answers(server):
        specs = {"version_label": "stable"}, {"version_label": "canary"}, {}
        replies = [server.predict("census", {"x": [2.0]}, **spec) for spec in specs]
        return [(r.model_spec.version.value, r.outputs["y"].float_val[0]) for r in replies]

    publish(1, "two")
    publish(2, "three")
    text = (ROOT / "serving/config/models.config").read_text()
    text = text.replace("/models/census", str(base)).replace("# version_labels", "version_labels")
    (base / "models.config").write_text(text)
    with start("first") as server:
        eventually(lambda: server.states("census") == dict.fromkeys((1, 2), "AVAILABLE"))
        publish(3, "two")
        eventually(lambda: server.states("census") == dict.fromkeys((1, 2, 3), "AVAILABLE"))
        assert answers(server) == [(1, 3.0), (2, 4.0), (3, 3.0)]
    with start("second") as server:
        eventually(lambda: server.states("census") == dict.fromkeys((1, 2, 3), "AVAILABLE"))
        assert answers(server) == [(1, 3.0), (2, 4.0), (3, 3.0)]
