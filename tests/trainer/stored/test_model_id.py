from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from widedeep import api
from widedeep.config import override
from widedeep.config.model import ModelConfig
from widedeep.export.metadata import read_metadata
from widedeep.model.layer_description import LayerDescription
from widedeep.model.statistics import Statistics
from widedeep.trainer.stored.trained import TrainedModel, holds_model_id


@pytest.fixture
def model(released):
    return TrainedModel.read(released)


def with_config(model, config):
    return replace(model, run=model.run.model_copy(update={"resolved": config}))


def test_a_stored_model_keeps_its_id_in_every_release(model):
    assert model.model_id() == "fe4c25177fee7e810e07fbd81e0f4878"


def test_the_id_of_an_export_of_the_first_release_is_recognised(released, model):
    old = read_metadata(released.path.parent / "export/1").model_id
    assert holds_model_id(released, old) and holds_model_id(released, model.model_id(8), 8)
    assert holds_model_id(released, "b011b6224ce064da5f92d70a744628ae", 8)
    assert not holds_model_id(released, old, 8)


def test_whatever_decides_a_score_changes_the_id(model):
    statistics, config, weights = model.plan.statistics, model.run.resolved, model.weights
    changes = {
        "vocabularies": statistics.vocabularies | {"tags": statistics.vocabularies["tags"][::-1]},
        "knots": [each + 1 for each in statistics.knots],
        "shares": statistics.shares[::-1],
        "cross_knots": [each + 1 for each in statistics.cross_knots],
        "moments": statistics.moments + 1,
        "label": statistics.label + 1,
        "other_labels": [np.zeros(1)],
    }
    others = [
        replace(model, plan=replace(model.plan, statistics=replace(statistics, **{k: v})))
        for k, v in changes.items()
    ]
    for key, value in {
        "model.activation": "tanh",
        "data.interpret_numbers": not config.data.interpret_numbers,
        "features.Age.boundaries": [30, 51],
        "features.history.combiner": "sum",
        "features.item.normalize": True,
    }.items():
        others.append(with_config(model, override(config, {key: value})))
    backwards = dict(reversed(config.features.items()))
    others.append(with_config(model, config.model_copy(update={"features": backwards})))
    for changed in (
        weights | {"bias": weights["bias"] + 1},
        weights | {"bias": weights["bias"][None]},
        {name.replace("wide.wide", "wide.wider"): values for name, values in weights.items()},
    ):
        others.append(replace(model, weights=changed))
    for outputs in ([1.0], [2.0]):
        layer = LayerDescription(name="Own", shapes=[[2]], outputs=outputs)
        others.append(replace(model, run=model.run.model_copy(update={"layer": layer})))
    ids = [model.model_id(), model.model_id(16), *(other.model_id() for other in others)]
    assert len(set(ids)) == len(ids)


def test_a_later_key_or_statistic_counts_only_once_it_is_set(model):
    class LaterModel(ModelConfig):
        width: int = 3

    class LaterConfig(api.Config):
        model: LaterModel

    @dataclass(frozen=True)
    class LaterStatistics(Statistics):
        rates: dict = field(default_factory=dict)

    def later(keys, **fields):
        values = model.run.resolved.model_dump()
        config = LaterConfig.from_dict(values | {"model": values["model"] | keys})
        statistics = LaterStatistics(**vars(model.plan.statistics), **fields)
        return replace(
            with_config(model, config), plan=replace(model.plan, statistics=statistics)
        ).model_id()

    assert later({}) == model.model_id()
    assert model.model_id() not in (later({"width": 4}), later({}, rates={"a": np.ones(2)}))
    longer = override(model.run.resolved, {"train.max_steps": 99, "data.memory_mb": 2048})
    assert with_config(model, longer).model_id() == model.model_id()


@pytest.mark.slow
def test_corrected_spellings_are_published(clicks, tmp_path):
    keys = {"model.type": "wide", "model.members": 1, "train.max_steps": 8}
    keys["train.wide.learning_rate"] = 0.1
    given = {"label": "y", "model_dir": tmp_path / "model", "export_dir": tmp_path / "export"}
    table = clicks(200, items=[0, 1, 1])[0]
    api.train(train=table.assign(item=table.item.str.upper()), set=keys, **given)
    assert api.train(train=table, set=keys, overwrite=True, **given).export.name == "2"
    assert api.train(train=table, set=keys, **given).export.name == "2"
