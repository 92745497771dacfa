"""A client's log, from two versions of a served model, as the commands' data."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from widedeep import api
from widedeep.serving import Client

KEYS = ["widedeep/request_id", "widedeep/row"]


@pytest.fixture(scope="module")
def rows(shop_table):
    table = shop_table(400, seed=1)
    return table.assign(_id=table["_id"].astype("Int64").mask(table["Age"] < 25))


@pytest.fixture(scope="module")
def log(shop_model, rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    for version in (1, 2):
        shutil.copytree(shop_model.export, folder / f"export{version}" / str(version))
        with (
            api.serve(
                model_base_path=folder / f"export{version}", model_name="m", port=0
            ) as server,
            Client(server.target, "m", log_to=folder / "log") as client,
        ):
            for start in range(200 * version - 200, 200 * version, 10):
                client.predict(rows[start : start + 10], request_id=start)
    return folder / "log"


def test_predict_and_evaluate_read_it(shop_model, rows, log):
    model = api.load(shop_model.export)
    scored = model.predict(log, keep=[*KEYS, "widedeep/score"])
    assert (scored[KEYS[0]].astype(int) + scored[KEYS[1]]).tolist() == list(range(400))
    for column in ("probability", "widedeep/score"):
        np.testing.assert_allclose(scored[column], model.predict(rows)["probability"], atol=1e-6)
    result = model.evaluate(log, group=KEYS[0], slice="widedeep/version")
    expected = roc_auc_score(rows["bought"], scored["probability"])
    assert result.metrics["auc"] == pytest.approx(expected, abs=1e-3)
    assert "gauc" in result.metrics
    assert [part["rows"] for part in result.to_dict()["slices"]] == [200, 200]


def test_inspect_and_init_read_it(shop_config, log, tmp_path):
    assert api.inspect(log).rows == 400
    config = api.init(data=log, label="bought", group=KEYS[0], output=tmp_path / "c.toml").config
    assert set(config.features) == {*shop_config["features"], "recency"}


def test_lists_dates_and_large_ids_survive_a_join_with_late_labels(shop_model, rows, log, tmp_path):
    model = api.load(shop_model.export)
    keep = [*KEYS, *(feature.name for feature in model.schema.features)]
    api.predict(model=shop_model.export, data=log, keep=keep, output=tmp_path / "shown.parquet")
    shown = pd.read_parquet(tmp_path / "shown.parquet", columns=keep, dtype_backend="pyarrow")
    bought = np.flatnonzero(rows["bought"] == "yes")
    events = {KEYS[0]: (bought - bought % 10).astype(str), KEYS[1]: bought % 10, "bought": "yes"}
    joined = shown.merge(pd.DataFrame(events), on=KEYS, how="left").fillna({"bought": "no"})
    assert joined["bought"].tolist() == rows["bought"].tolist()
    np.testing.assert_allclose(
        model.predict(joined)["probability"], model.predict(rows)["probability"], atol=1e-6
    )
