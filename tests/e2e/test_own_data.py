"""From data as it comes to scores, with nothing given but the label."""

import csv
from datetime import date, timedelta

import numpy as np
import pytest
import requests
import tensorflow as tf

from widedeep import api

pytestmark = pytest.mark.slow

QUICK = {"train.max_steps": 150, "model.members": 1, "train.wide.learning_rate": 0.3}


def write_table(path, rows, **options):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def scores(model, data, folder):
    api.predict(model=model, data=data, output=folder / "scores.csv")
    with open(folder / "scores.csv") as file:
        return [float(row["probability"]) for row in csv.DictReader(file)]


@pytest.fixture(scope="module")
def rows():
    """Sorted by the label, which needs the weekday and two ids that are one float."""
    random, rows = np.random.default_rng(0), []
    for n in range(3000):
        day, shop = date(2024, 1, 1) + timedelta(int(random.integers(300))), random.integers(2)
        rows.append(
            {
                "unit price": random.choice(["3", "3.5", "-2", "inf", "1e300", "NA"]),
                "shop_id": 2**53 + int(shop),
                "日期": f"{day:%d/%m/%Y}",
                "tags": "|".join(random.choice(["a", "b", "c"], n % 4)),
                "gappy": "" if n == 5 else 1,
                "blank": "",
                "y": "yes" if shop and day.weekday() < 5 else "no",
            }
        )
    return sorted(rows, key=lambda row: row["y"])


@pytest.fixture(scope="module")
def model(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    table = write_table(folder / "t.csv", rows, delimiter=";")
    return api.train(
        train=table, label="y", set=QUICK, model_dir=folder / "m", export_dir=folder / "e"
    ).export


def test_a_sorted_and_dirty_table_is_learned(model, rows):
    assert api.evaluate(model=model, data=rows).metrics["auc"] > 0.99


def test_a_row_scores_the_same_however_it_arrives(model, rows, tmp_path):
    some = rows[::500]
    expected = scores(model, write_table(tmp_path / "a.csv", some), tmp_path)
    reordered = [
        {"aaa_id": 1} | {k.upper(): row[k] for k in reversed(row) if k != "y"} for row in some
    ]
    assert scores(model, write_table(tmp_path / "b.csv", reordered), tmp_path) == expected
    native = [
        row | {"shop_id": str(row["shop_id"]), "tags": row["tags"].split("|")} for row in some
    ]
    assert scores(model, native, tmp_path) == expected


def test_three_ways_to_be_missing_and_unseen_ids_all_score(model, tmp_path):
    def example(**shop):
        price = {"float_list": {"value": [3]}}
        return tf.train.Example(features={"feature": {"unit price": price, **shop}})

    missing = [example(), example(shop_id={}), example(shop_id={"int64_list": {}})]
    unseen = [example(shop_id={"int64_list": {"value": [n]}}) for n in (-1, 2, 2**62)]
    found = scores(model, missing + unseen, tmp_path)
    assert found == pytest.approx([found[0]] * 3 + [found[3]] * 3, abs=1e-6)
    assert all(0 < score < 1 for score in found)


def test_an_unknown_label_is_refused(model, rows):
    with pytest.raises(api.WideDeepError, match=r"row 2, column 'y': 'yes\.'"):
        api.evaluate(model=model, data=[rows[0], rows[1] | {"y": "yes."}])


def test_the_sample_request_of_inspect_is_answered(model):
    with api.serve(
        model_name="m", model_base_path=model.parent, port=0, rest_api_port=-1
    ) as server:
        url = f"{server.rest_url}/v1/models/m:predict"
        reply = requests.post(url, json=api.inspect(model).sample_request, timeout=60).json()
    assert sum(reply["predictions"][0]["probabilities"]) == pytest.approx(1)


def test_the_bank_table_trains_as_it_is(external_data, tmp_path):
    table = external_data / "bank-additional.csv"
    result = api.train(train=table, label="y", set=QUICK, model_dir=tmp_path)
    assert result.metrics["auc"] > 0.88


def test_real_records_train_and_evaluate(external_data, tmp_path):
    records = external_data / "tfrecords" / "tfx_external"
    result = api.train(
        train=records,
        test=records,
        label="payment_type",
        set=QUICK,
        model_dir=tmp_path / "m",
        export_dir=tmp_path / "e",
    )
    assert result.test.rows == 9988
    assert result.test.metrics["accuracy"] > 0.9  # two thirds of the trips are paid in cash
