import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.api import WideDeepError
from widedeep.cli.main import main


@pytest.mark.parametrize("label", ["y", "bought"])
def test_a_sampled_negative_counts_as_its_copies_would_for_every_head(handmade, actions, label):
    others = (("bought", 0.05, ("no", "yes")), ("spent", 0.5, ()))
    model = handmade(others=others, sampled=(label, 0.5) if label == "bought" else None)
    whole = pd.concat([actions, *[actions[actions[label] == "no"]] * 3])
    expected = api.evaluate(model=model, data=whole, weight="w")
    found = api.evaluate(model=model, data=actions, weight="w", sampled_negatives=0.25)
    assert (found.sampled_negatives, found.sampled_label) == (0.25, label)
    for name, head in expected.labels.items():
        # Copies of a row may score a last bit apart, by their place in a batch.
        assert found.labels[name].metrics == pytest.approx(head.metrics, abs=1e-3)
        lifts = [tenth.lift for tenth in head.lift]
        assert [tenth.lift for tenth in found.labels[name].lift] == pytest.approx(lifts, abs=1e-3)


def test_rows_that_may_be_sampled_need_their_share(handmade, clicks, tmp_path, caplog):
    model = handmade(sampled=("y", 0.25))
    sampled = clicks[(clicks.y == "yes") | (clicks.index % 4 == 0)]
    api.evaluate(model=model, data=clicks)
    corrected = api.evaluate(model=model, data=sampled, sampled_negatives=0.25)
    assert corrected.metrics["calibration"] == pytest.approx(1, abs=0.03)
    assert not caplog.messages
    with pytest.raises(WideDeepError, match="or --sampled_negatives 1 if they keep all"):
        api.evaluate(model=model, data=sampled)
    # Scores that are merely low are measured: this model's share fits the rows worse than none.
    assert api.evaluate(model=handmade(sampled=("y", 0.01)), data=sampled).rows == len(sampled)
    as_they_are = api.evaluate(model=handmade(), data=sampled).metrics
    assert api.evaluate(model=model, data=sampled, sampled_negatives=1).metrics == as_they_are
    assert api.evaluate(model=model, data=sampled[:10]).rows == 10  # so few may be chance

    sampled.to_csv(tmp_path / "data.csv")
    flags = ["promote", f"--model={model}", f"--to={tmp_path}/live", f"--data={tmp_path}/data.csv"]
    assert main(flags) == 2
    assert main([*flags, "--min=calibration=0.95", "--sampled_negatives=1"]) == 3
    assert main([*flags, "--min=calibration=0.95", "--sampled_negatives=0.25"]) == 0


def test_what_cannot_be_weighted_is_an_error(handmade, three_heads, actions):
    for model, data, share, message in [
        (handmade(), actions, 0, "above 0 and at most 1"),
        (handmade(), actions, 4, "above 0 and at most 1"),
        (handmade(), actions, np.nan, "above 0 and at most 1"),
        (handmade(classes=()), actions, 0.5, "'y' is regression"),
        (three_heads, actions.drop(columns="y"), 0.5, "needs the label 'y'"),
        (three_heads, actions.dropna().assign(y=None), 0.5, "needs the label 'y'"),
    ]:
        with pytest.raises(WideDeepError, match=message):
            api.evaluate(model=model, data=data, sampled_negatives=share)
