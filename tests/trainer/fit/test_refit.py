"""Validating on the latest rows, and then training on all."""

import keras
import numpy as np
import pandas as pd
import pytest

from widedeep.trainer.cluster.base import Cluster
from widedeep.trainer.fit.loop import Interrupted
from widedeep.trainer.step.learner import Learner
from widedeep.trainer.stored.model_dir import ModelDir

pytestmark = pytest.mark.slow

KEYS = {"model__members": 1, "train__batch_size": 64, "train__max_steps": 203, "train__patience": 0}


@pytest.fixture(scope="module")
def days(clicks):
    """In the latest rows alone, a new item is always clicked."""
    table = clicks(3000)[0].assign(date=pd.date_range("2024-01-01", periods=3000, freq="h"))
    table.loc[2600::2, ["item", "y"]] = "new", 1
    return table


def test_the_model_learns_from_the_latest_rows_and_resumes_its_refit(
    days, fit, answers, final_weights, monkeypatch, tmp_path
):
    whole = fit(days, "whole", **KEYS)
    assert "latest rows by 'date'" in whole.validated_on
    assert (whole.best_step, whole.refit_steps) == (203, 203)
    assert ModelDir(whole.model_dir).read_summary()["rows"] == 3000
    scores = answers(whole.model_dir, days[2500:])["logistic"][:, 0]
    is_new, labels = days.item[2500:] == "new", days.y[2500:]
    assert scores[is_new].mean() > 0.9
    # The figure is of the model that had not seen them.
    assert whole.metrics["accuracy"] < np.mean((scores > 0.5) == labels) - 0.05

    def in_refit(_):
        run = ModelDir(tmp_path / "model").read_run()
        return bool(run and run.progress.refit_step > 50)

    with monkeypatch.context() as patched, pytest.raises(Interrupted):
        patched.setattr(Cluster, "is_interrupted", in_refit)
        fit(days, train__checkpoint_seconds=0, **KEYS)
    assert 50 < ModelDir(tmp_path / "model").read_run().progress.refit_step < 203
    resumed = fit(days, **KEYS)
    assert resumed.metrics == whole.metrics
    np.testing.assert_equal(final_weights(resumed.model_dir), final_weights(whole.model_dir))
    assert not list(resumed.model_dir.glob("weights/refit*"))


def test_a_refit_repeats_a_callbacks_step_sizes(days, fit, monkeypatch):
    rates, train = [], Learner.train

    def watched(self, batches, step, until):
        rates.extend([float(self.rates["deep"])] * (until - step))
        return train(self, batches, step, until)

    monkeypatch.setattr(Learner, "train", watched)
    schedule = keras.callbacks.LearningRateScheduler(lambda epoch: 0.5 ** (5 + epoch))
    fit(days, flags={"callbacks": [schedule]}, **KEYS | {"train__max_steps": 90})
    assert rates == 2 * ([1 / 32] * 40 + [1 / 64] * 40 + [1 / 128] * 10)


def test_a_parent_that_is_never_beaten_still_learns_the_latest_rows(days, fit, answers):
    keys = KEYS | {"train__patience": 1, "train__validate_every": 8}
    parent = fit(days[:2500].drop(columns="date"), "parent", **keys).model_dir
    # The earlier rows teach the opposite of the latest ones.
    later = days.assign(y=days.y.where(days.index >= 2500, 1 - days.y))
    result = fit(later, label=None, warm_start=parent, **keys)
    assert (result.best_step, result.refit_steps) == (0, 47)
    new = days[days.item == "new"]
    before, after = (answers(each, new)["logistic"].mean() for each in (parent, result.model_dir))
    assert after > before + 0.1


def test_a_resumed_warm_start_refits_from_its_parent(days, fit, final_weights, monkeypatch):
    keys = KEYS | {"train__max_steps": 40, "label": None}
    keys["warm_start"] = fit(days[:500].drop(columns="date"), "parent", **KEYS).model_dir
    whole = fit(days, "whole", **keys)
    with monkeypatch.context() as patched, pytest.raises(Interrupted):
        patched.setattr(Cluster, "is_interrupted", lambda _: True)
        fit(days, **keys)
    resumed = fit(days, **keys)
    assert resumed.refit_steps
    np.testing.assert_equal(final_weights(resumed.model_dir), final_weights(whole.model_dir))
