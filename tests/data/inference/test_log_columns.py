"""The keys that a client adds to its log are no features, unless they are asked for."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from widedeep.data.inference.infer import infer_config


@pytest.fixture(params=["table", "records"])
def log(request):
    random, rows = np.random.default_rng(0), np.arange(400)
    columns = {"price": random.random(400), "y": random.integers(0, 2, 400)}
    columns |= {"widedeep/row": rows % 4, "widedeep/score": columns["y"] * 0.9}
    columns |= {"widedeep/request_id": (rows // 4).astype(str), "widedeep/version": rows // 200}
    table = pd.DataFrame(columns)
    if request.param == "table":
        return table.assign(**{"WideDeep/Time": random.integers(1.6e9, 1.7e9, 400)})
    kinds = {float: "float_list", int: "int64_list", str: "bytes_list"}

    def feature(value):
        return {kinds[type(value)]: {"value": [value.encode() if type(value) is str else value]}}

    return [
        tf.train.Example(features={"feature": {k: feature(v) for k, v in row.items()}})
        for row in table.to_dict("records")
    ]


def test_they_are_left_out_without_a_warning(log, caplog):
    assert list(infer_config(log, label="y").config.features) == ["price"]
    assert "widedeep/" not in caplog.text


def test_one_may_be_the_group_or_a_feature(log):
    overrides = {"data.group": "widedeep/request_id"}
    config = infer_config(log, label="y", categorical=["widedeep/row"], overrides=overrides).config
    assert set(config.features) == {"price", "widedeep/row"}
    assert config.data.group_kind == "bytes"
