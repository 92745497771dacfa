import tomllib

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.cli.main import main
from widedeep.core import WideDeepError

ROWS = 400
RANDOM = np.random.default_rng(0)
CLICKED = RANDOM.random(ROWS) < 0.5
TABLE = pd.DataFrame(
    {
        "x": RANDOM.random(ROWS),
        "clicked": CLICKED.astype(int),
        "paid, in full": np.where(CLICKED, RANDOM.choice(["buy", "no_buy"], ROWS), None),
        "stars": RANDOM.integers(1, 6, ROWS),
        "min.s": RANDOM.random(ROWS),
    }
)


def test_each_label_is_inferred_and_written_for_editing(tmp_path, capsys):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    labels = [f"--label={name}" for name in TABLE.columns[1:]]
    keys = ["--set=labels.clicked.sampled_negatives=0.25", "--set=labels.min.s.loss=huber"]
    assert main(["init", f"--data={tmp_path}/t.csv", "--positive=0", *labels, *keys]) == 0
    text, notes = capsys.readouterr()
    config = api.Config.from_dict(tomllib.loads(text))
    assert [(name, each.task, each.classes, each.kind) for name, each in config.labels.items()] == [
        ("clicked", "binary", ("1", "0"), "int64"),
        ("paid, in full", "binary", ("no_buy", "buy"), "bytes"),
        ("stars", "multiclass", tuple("12345"), "int64"),
        ("min.s", "regression", None, "float"),
    ]
    assert (config.label.sampled_negatives, config.labels["min.s"].loss) == (0.25, "huber")
    assert list(config.features) == ["x"]
    assert "--set labels.stars.task=regression" in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": TABLE.clicked}, "name of a column, got a Series"),
        ({"label": list(range(ROWS))}, "name of a column, got a list"),
        ({"label": [0, 1, 1]}, "name of a column, got a list"),
        ({"label": ["clicked", "Clicked"]}, "Two labels name the column 'clicked'"),
        ({"label": ["clicked", "stras"]}, "Did you mean 'stars'?"),
        ({"label": ["clicked", "stars"], "ignore": ["stars"]}, "'stars' is the label"),
        ({"label": ["clicked", "stars"], "set": ["labels.stars.sampled_negatives=0.5"]}, "binary"),
        ({"label": ["clicked", "nothing"]}, "'nothing' is empty in every row"),
        ({"label": "clicked", "group": "nothing"}, "'nothing' is empty in every row"),
        ({"label": "clicked", "group": "x"}, "must be one id a row"),
        ({"label": "clicked", "group": "Clicked"}, "is a label, so it is no group"),
        ({"label": "clicked", "group": "stars", "categorical": ["stars"]}, "is the group"),
        ({"label": "clicked", "group": ["stars", "x"]}, "one column, got a list"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(WideDeepError) as error:
        api.init(data=TABLE.assign(nothing=None), **options)
    assert message in str(error.value)


def test_a_leak_names_its_label(caplog):
    # In the rows without the label, the column is noise.
    receipt = np.where(CLICKED, TABLE["paid, in full"] == "buy", RANDOM.random(ROWS) < 0.5)
    result = api.init(data=TABLE.assign(receipt=receipt), label=["clicked", "paid, in full"])
    [leak] = [message for message in caplog.messages if "--include" in message]
    assert leak.startswith("'receipt' is left out: it is a copy")
    assert "of the label 'paid, in full'" in leak
    assert "receipt" not in result.config.features
