"""The advice in a warm start's errors works when it is followed."""

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.trainer import resolve, shard
from widedeep.trainer.stored.model_dir import ModelDir

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
LOG = pd.DataFrame(
    {
        "request": np.arange(200) // 4,
        "shop_id": RANDOM.integers(9, size=200),
        "price": RANDOM.random(200),
        "y": RANDOM.integers(2, size=200),
    }
)
TEXT_SHOPS = LOG.assign(shop_id="s" + LOG.shop_id.astype(str))
QUICK = {"model.type": "wide", "model.members": 1, "model.auto_crosses": False}
QUICK |= {"train.max_steps": 1, "train.wide.learning_rate": 0.1}


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent")
    return api.train(train=LOG, label="y", group="request", set=QUICK, model_dir=folder).model_dir


@pytest.fixture
def config_of(parent, tmp_path):
    def config_of(table, warm_start=parent, **arguments):
        request = resolve.TrainingRequest(train=table, warm_start=warm_start, **arguments)
        job = resolve.resolve(request, folder := ModelDir(tmp_path), None)
        shard.shard(request, job, folder, None)
        return job.config

    return config_of


@pytest.mark.parametrize("labels", [[], ["y"]])
def test_ids_that_turn_to_text(config_of, labels):
    with pytest.raises(api.WideDeepError, match="train afresh, with --label and without --warm"):
        config_of(TEXT_SHOPS, labels=labels)
    requests = LOG.assign(request="q" + LOG.request.astype(str))
    if not labels:
        with pytest.raises(api.WideDeepError, match=r"add --set data\.group_kind=bytes$"):
            config_of(requests)
    config = config_of(requests, labels=labels, overrides=["data.group_kind=bytes"])
    assert config.data.group_kind == "bytes"


def test_categorical_works_for_a_config_of_integer_ids(config_of, parent):
    config = ModelDir(parent).read_run().config
    with pytest.raises(api.WideDeepError, match="under --categorical"):
        config_of(TEXT_SHOPS, None, config=config)
    fixed = config_of(TEXT_SHOPS, None, config=config, categorical=["shop_id"])
    assert fixed.features["shop_id"].kind == "bytes"


@pytest.mark.parametrize("key", ["label.task=regression", "features.price.type=categorical"])
def test_what_cannot_change_names_the_warm_start(config_of, key):
    with pytest.raises(api.WideDeepError, match=f"warm start cannot change {key.split('=')[0]}"):
        config_of(LOG, overrides=[key])


@pytest.mark.parametrize("labels", [[], ["y"]])
def test_a_logs_request_id_stands_for_the_group(config_of, labels):
    joined = LOG.rename(columns={"request": "widedeep/request_id"})
    assert config_of(joined, labels=labels).data.group == "widedeep/request_id"


def test_a_parents_feature_is_never_left_out_as_a_leak(config_of):
    leaking = LOG.assign(price=LOG.y + 0.5, new=LOG.y)
    assert list(config_of(leaking, labels=["y"]).features) == ["shop_id", "price"]
