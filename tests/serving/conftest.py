import numpy as np
import pandas as pd
import pytest

from widedeep import api

from . import catalogue


@pytest.fixture(scope="session")
def catalogues(tmp_path_factory):
    """A folder of base paths: a small model with `recommend` for each kind of item id."""
    folder = tmp_path_factory.mktemp("catalogues")
    for kind in ("int64", "bytes"):
        catalogue.save_model(folder / kind / "1", kind)
    return folder


@pytest.fixture(scope="session")
def ranking_export(train_once):
    """The version folder of a model with a context, and a label of each task."""
    random = np.random.default_rng(0)
    user, item = random.integers(0, 8, 2000), random.integers(0, 12, 2000)
    table = pd.DataFrame(
        {
            "user": user,
            "history": [random.integers(0, 12, n).tolist() for n in random.integers(0, 4, 2000)],
            "item": item,
            "price": random.random(2000),
            "seen": np.where(random.logistic(size=2000) < item + user / 2 - 6, "yes", "no"),
            "size/北": np.array(["s", "m", "l"])[item % 3],
            "minutes": item + user + random.random(2000),
        }
    )
    items = {"type": "categorical", "shared_embedding": "items"}
    config = {
        "labels": {"seen": {"sampled_negatives": 0.25}, "size/北": {}, "minutes": {}},
        "features": {
            "user": {"type": "categorical", "context": True},
            "history": items | {"list": True, "attend_to": "item", "context": True},
            "item": items,
            "price": {"type": "numeric"},
        },
        "model": {"hidden_units": [8], "members": 1},
        "train": {"max_steps": 100, "wide": {"learning_rate": 0.3}},
    }
    return train_once("serving-rank", train=table, config=api.Config.from_dict(config)).export
