"""Four days of the daily loop. Each command is a process, and a caller never stops calling."""

import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from widedeep import api
from widedeep.serving import Client
from widedeep.trainer.stored.plan import parse_values

pytestmark = pytest.mark.slow

BROKEN_DAY, ROLLED_BACK_DAY, LAST_DAY = 2, 3, 4
ROWS, CALL_ROWS, ITEMS, SHOPS = 4000, 100, 100, 60
CONFIG = """
label = {column = "clicked", task = "binary", classes = [0, 1], kind = "int64"}
model = {type = "wide", members = 1}
train = {batch_size = 100, epochs = 3, wide = {learning_rate = 0.3}}
[features]
item = {type = "categorical", kind = "bytes", min_count = 5}
shop = {type = "categorical", kind = "bytes", hash_buckets = 100}
price = {type = "numeric", kind = "float"}
"""
KEYS = ["widedeep/request_id", "widedeep/row"]


def traffic(day, seed=0):
    """One item is gone after the first day. A new one then comes four times a day."""
    random, world = np.random.default_rng([day, seed]), np.random.default_rng(0)
    items, shops = random.integers(0, ITEMS, ROWS), random.integers(0, SHOPS, ROWS)
    price = random.normal(size=ROWS)
    logits = world.normal(size=ITEMS)[items] + 2 * world.normal(size=SHOPS)[shops] - price
    rows = pd.DataFrame({"item": [f"i{n}" for n in items], "shop": [f"s{n}" for n in shops]})
    rare = ["new"] * 4 if day > 1 else ["dead"] * 50
    rows.loc[: len(rare) - 1, "item"] = rare
    return rows.assign(price=price, clicked=(random.logistic(size=ROWS) < logits).astype(int))


def as_sent(day, seed=0):
    rows = traffic(day, seed)
    return rows.assign(shop="shop-" + rows.shop) if day == BROKEN_DAY else rows


def serve_and_join(target, day, run):
    """Sends a day's calls, and then joins the clicks to their log."""
    rows, log = as_sent(day), f"log{day}"
    with Client(target, "shop", log_to=log, retries=0) as client:
        for call in range(ROWS // CALL_ROWS):
            client.predict(
                rows[call * CALL_ROWS :][:CALL_ROWS].drop(columns="clicked"), request_id=call
            )
    clicked = rows.index[rows.clicked == 1]
    clicks = pd.DataFrame(
        {KEYS[0]: (clicked // CALL_ROWS).astype(str), KEYS[1]: clicked % CALL_ROWS}
    )
    columns = [*KEYS, "item", "shop", "price"]
    api.predict(model="live", data=log, keep=columns, output="shown.parquet")
    shown = pd.read_parquet("shown.parquet", columns=columns)
    joined = shown.merge(clicks.assign(clicked=1), on=KEYS, how="left").fillna({"clicked": 0})
    assert joined.clicked.tolist() == rows.clicked.tolist()
    joined.astype({"clicked": int}).to_parquet(f"day{day}.parquet")
    status = 3 if day == BROKEN_DAY else 0
    return json.loads(run("drift", "--model=live", f"--data={log}", "--json", status=status))


def train_and_promote(day, run, *start):
    as_sent(day, 1).to_parquet("eval.parquet")
    traffic(day, 2).to_parquet("gate.parquet")  # rows that are known to be good
    data = f"--train=day{day}.parquet", "--eval=eval.parquet"
    run("train", *data, *start, f"--model_dir=model{day}", "--export_dir=candidates")
    gate = "--model=candidates", "--to=live", "--data=gate.parquet"
    return run("promote", *gate, status=3 if day == BROKEN_DAY else 0)


def keep_calling(target, answered, stop):
    with Client(target, "shop", retries=0) as client:
        while not stop.wait(0.02):
            answered.append(client.predict({"item": "i1", "shop": "s1", "price": 0.5}).version)


def test_four_days(run_cli, quick_command, tmp_path, monkeypatch):
    def run(*arguments, status=0):
        done = run_cli(*arguments)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def wait_for(version):
        deadline = time.monotonic() + 120
        while version not in answered:
            assert not caller.done(), caller.exception()
            assert time.monotonic() < deadline
            time.sleep(0.05)

    monkeypatch.chdir(tmp_path)
    Path("model.toml").write_text(CONFIG)
    traffic(1).to_parquet("day1.parquet")
    train_and_promote(1, run, "--config=model.toml")

    flags = "--model_name=shop --model_base_path=live --port=0 --file_system_poll_wait_seconds=0.1"
    answered, stop = [], threading.Event()
    with (
        subprocess.Popen(
            [*quick_command, "serve", *flags.split()], stdout=subprocess.PIPE
        ) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            target = server.stdout.readline().split()[4].decode()
            caller = pool.submit(keep_calling, target, answered, stop)
            for day in range(2, LAST_DAY + 1):
                wait_for(api.versions("live")[0].number)
                drift = serve_and_join(target, day, run)
                assert drift["drifted"] == ["shop"] * (day == BROKEN_DAY)
                verdict = train_and_promote(day, run, "--warm_start=live")
                assert ("FAIL  auc" in verdict) == (day == BROKEN_DAY)
                if day == ROLLED_BACK_DAY:
                    wait_for(2)
                    run("rollback", "--to=live")
            wait_for(4)
        finally:
            stop.set()
            pool.shutdown()  # its last call still needs the server
            server.terminate()
    caller.result()  # which raises if any request failed
    assert list(dict.fromkeys(answered)) == [1, 2, 3, 4]

    lineages = [
        each["lineage"] for each in json.loads(run("versions", "live", "--json"))["versions"]
    ]
    assert [
        (Path(each["model_dir"]).name, each["parent"] and Path(each["parent"]["model_dir"]).name)
        for each in reversed(lineages)
    ] == [("model1", None), ("model3", "model1"), ("model1", None), ("model4", "model1")]
    assert lineages[0]["parent"]["model_id"] == lineages[1]["model_id"]
    assert lineages[0]["data"]["paths"] == [str(tmp_path / "day4.parquet")]

    # The days that were refused or rolled back have left no counts, or `new` would have entered.
    known = parse_values(Path("model4/vocabularies.parquet").read_bytes())["item"].to_pylist()
    assert [item for item in known if item[:1] != b"i"] == [b"dead"]

    # The same command again finds its own run, though the live version is now that run's.
    again = "--train=day4.parquet", "--eval=eval.parquet", "--warm_start=live", "--model_dir=model4"
    assert "Trained" in run("train", *again)
