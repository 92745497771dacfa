from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from widedeep import api
from widedeep.data.decoding import Examples
from widedeep.data.encoding import encode_examples
from widedeep.data.holdout.chooser import choose_holdout
from widedeep.data.inference.infer import infer_config
from widedeep.data.shards.records import ShardWriter
from widedeep.data.sources import open_source

ROWS = 6000
RANDOM = np.random.default_rng(0)
# Twenty rows a day, and ten a patient, both in no order.
DAY, PATIENT = RANDOM.permutation(ROWS) // 20, RANDOM.permutation(ROWS) // 10
DATES = pd.Timestamp("2024-01-01") + pd.to_timedelta(DAY, unit="D")
OTHER_DATES = DATES[::-1]
ILL = RANDOM.integers(2, size=ROWS)[PATIENT]
BASE = pd.DataFrame({"x": RANDOM.normal(size=ROWS), "y": RANDOM.integers(2, size=ROWS)})
TRAITS = {name: RANDOM.integers(9, size=ROWS)[PATIENT] for name in "abcdef"}
# The 30 latest of the 300 days.
SINCE = pd.Timestamp("2024-09-27").timestamp()


def chosen(table, ignore=(), **keys):
    overrides = {f"train.{key}": value for key, value in keys.items()}
    inferred = infer_config(table, label="y", ignore=ignore, overrides=overrides)
    return choose_holdout(inferred.source, inferred.config, inferred.table_stats)


def key_of(holdout):
    return [field.name for field in holdout.key]


@pytest.mark.parametrize("name", ["date", "order_date", "created_at", "InvoiceDate", "fl_date"])
@pytest.mark.parametrize("ignored", [False, True])
def test_the_latest_rows_validate(name, ignored):
    table = BASE.assign(birth_date=OTHER_DATES, **{name: DATES.strftime("%d.%m.%Y")})
    holdout = chosen(table, [name] * ignored)
    assert (holdout.time.name, holdout.since, holdout.carried) == (name, SINCE, ignored)
    assert f"by {name!r}, from 2024-09-27 on" in holdout.reason


@pytest.mark.parametrize(
    ("columns", "why"),
    [
        ({}, "no column holds dates"),
        *(
            ({name: DATES}, f"unclear whether {name!r}")
            for name in ("dob", "SignupDate", "expiry_date", "user_created_at", "first_order_date")
        ),
        ({"start_date": DATES - pd.to_timedelta(DAY * 80, unit="D")}, "unclear whether"),
        ({"order_date": DATES.where(DAY % 2 == 0)}, "unclear whether"),
        ({"order_date": DATES, "visit_date": OTHER_DATES}, "which of 'order_date', 'visit_date'"),
        ({"date": DATES.where(DAY == 299, DATES.min())}, "too few"),
        ({"date": DATES, "y": BASE.y * (DAY < 260)}, "too few"),
    ],
)
def test_otherwise_random_rows_do_and_it_says_why(columns, why):
    holdout = chosen(BASE.assign(**columns))
    assert not holdout.fields
    assert holdout.reason.startswith("random rows") and why in holdout.reason


def test_two_times_of_one_event_are_one():
    table = BASE.assign(pickup_time=DATES, trip_end_time=DATES + pd.Timedelta(hours=1))
    assert chosen(table).time.name == "pickup_time"


@pytest.mark.parametrize(
    ("columns", "key"),
    [
        ({"patient_id": PATIENT, "y": ILL}, ["patient_id"]),
        ({"patient_id": PATIENT, "y": PATIENT < 300}, ["patient_id"]),
        ({"patient_id": PATIENT, "y": ILL, "visit_date": DATES}, ["patient_id"]),
        ({"who": [f"p{n}" for n in PATIENT], "y": BASE.x.to_numpy()[PATIENT]}, ["who"]),
        (TRAITS | {"flag": DAY % 2, "y": ILL}, list("abcdef")),
        # A click log's users, however strong their effect.
        ({"user_id": PATIENT, "y": RANDOM.random(ROWS) < 0.1 + 0.8 * ILL}, []),
        (TRAITS, []),
        # Labels that follow from the features.
        ({"dose": PATIENT / 7, "y": PATIENT % 200 < 100}, []),
        ({"dose": PATIENT / 7, "y": np.sin(PATIENT / 50)}, []),
        ({"a": DAY % 40, "b": PATIENT % 40, "y": ILL[DAY % 40 * 40 + PATIENT % 40]}, []),
    ],
)
def test_whole_entities_validate_where_the_label_is_theirs(columns, key):
    assert key_of(chosen(BASE.assign(**columns))) == key


def test_entities_that_come_and_go_with_time_validate_by_time():
    table = BASE.assign(session_id=DAY, date=DATES, y=ILL[DAY])
    assert chosen(table).time and key_of(chosen(table.drop(columns="date"))) == ["session_id"]


def test_the_flags_override_what_is_inferred():
    table = BASE.assign(patient_id=PATIENT, y=ILL, date=DATES, week=DAY // 10, shop=DAY % 50)
    assert chosen(table, split_key="none").since == SINCE
    assert not chosen(table, split_key="none", split_time="none").fields
    assert key_of(chosen(table, ["shop"], split_key="Shop")) == ["shop"]
    assert chosen(table, split_time="week").since == 27
    assert chosen(table, ["week"], split_time="week", validation_fraction=0.5).since == 15
    for keys, message in (
        ({"split_time": "dat"}, "Did you mean 'date'"),
        ({"split_time": "date", "split_key": "shop"}, "not both"),
        ({"split_time": "text"}, "takes dates or numbers"),
        ({"split_time": "same"}, "has one value"),
    ):
        with pytest.raises(api.WideDeepError, match=message):
            chosen(table.assign(text="a", same=1), **keys)


def test_shards_keep_an_ignored_key_as_a_hash_and_the_parts_keep_its_entities_whole(
    tmp_path, read_wire
):
    table = BASE.assign(
        email=[f"p{n}@x.example" for n in PATIENT], code=PATIENT + RANDOM.random(ROWS) / 2, y=ILL
    )
    api.convert(input=table, label="y", ignore=["email"], output=tmp_path, split="a=0.7,b=0.3")
    assert not any(b"x.example" in file.read_bytes() for file in tmp_path.glob("*/*.tfrecord"))
    patients = []
    for part in ("a", "b"):
        inferred = infer_config(tmp_path / part)
        holdout = choose_holdout(inferred.source, inferred.config)
        assert (key_of(holdout), holdout.carried) == (["widedeep/split/email"], False)
        assert "unseen values of 'email'" in holdout.reason
        codes = read_wire(tmp_path / part, inferred.config)["code"]
        patients.append(set(map(int, codes)))
    assert len(patients[0]) + len(patients[1]) == len(patients[0] | patients[1]) == 600


@pytest.mark.parametrize("step", ["0.25", "1.00000000"])
def test_a_decimal_key_keeps_its_entities_whole(step, tmp_path, read_wire):
    codes = [Decimal(step) * int(n) for n in PATIENT]
    table = BASE.assign(user_id=codes, x=PATIENT + RANDOM.random(ROWS) / 2, y=ILL)

    def first_part(table, **flags):
        output = tmp_path / str(len(list(tmp_path.iterdir())))
        split = "a=0.7,b=0.3"
        api.convert(input=table, label="y", ignore=["user_id"], output=output, split=split, **flags)
        return Counter(map(int, read_wire(output / "a", infer_config(output / "a").config)["x"]))

    assert set(first_part(table).values()) == {10}
    if Decimal(step) == 1:
        as_integers = first_part(table.assign(user_id=PATIENT), split_key="user_id")
        assert first_part(table, split_key="user_id") == as_integers


def test_of_many_records_only_a_sample_from_all_over_is_decoded(monkeypatch, tmp_path):
    seconds = pa.array(np.sort(DAY) * 86_400 + 1_704_067_200)  # in order, from 2024-01-01
    columns = {"x": pa.array(BASE.x, pa.float32()), "y": pa.array(BASE.y), "time": seconds}
    with (tmp_path / "rows").open("wb") as file:
        ShardWriter(file).write(encode_examples(columns))
    config = infer_config(tmp_path, label="y", ignore=["time"]).config
    decoded = []
    monkeypatch.setattr("widedeep.data.sources.drawn.DRAWN_ROWS", 2000)
    monkeypatch.setattr(
        "widedeep.data.sources.tfrecords.Examples",
        lambda records: decoded.append(len(records)) or Examples(records),
    )
    holdout = choose_holdout(open_source(tmp_path), config)
    assert (holdout.time.name, sum(decoded)) == ("time", 2000)
    # A tenth of all rows, where a sample taken for the data would give up a fifth.
    assert holdout.since == pytest.approx(SINCE, abs=5 * 86_400)
