"""Fixtures shared by all tests. Models are trained once a run."""

import gc
import os
import pickle
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from filelock import FileLock

os.environ.update(SPARK_LOCAL_IP="127.0.0.1", AWS_EC2_METADATA_DISABLED="true")
# The same for this process as for the commands that it starts, so that both round alike.
os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0", TF_NUM_INTRAOP_THREADS="1")

# Hundreds of commands start. None should compile the source again, or spin up BLAS's threads.
os.environ.update(PYTHONDONTWRITEBYTECODE="", OPENBLAS_NUM_THREADS="1")
sys.dont_write_bytecode = False
# No test's files need to outlast a power cut. This still refuses a bad descriptor.
os.fsync = os.fstat

ROOT = Path(__file__).parent.parent
# Each takes many seconds to set up, so a test that uses one is slow.
SLOW_FIXTURES = {"census_model", "shop_model", "visit_model", "quick_python"}
SLOW_FIXTURES |= {"recommender", "impressions"}
COMPILED_LANGUAGES = ("go", "java", "cpp")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps a folder's tests in one process, where they share its servers, builds and models."""
    for item in items:
        folder = item.path.parent
        group = item.path if folder.name in ("tests", "e2e") else folder
        item.add_marker(pytest.mark.xdist_group(group.name))
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        words = [each for each in parameters if isinstance(each, str)]
        if "spark" in item.fixturenames or {*words} & {*COMPILED_LANGUAGES, "spark"}:
            item.add_marker(pytest.mark.system)
    items.sort(key=goes_first, reverse=True)


def goes_first(item):
    """The longest groups go first, so that none is left to run alone at the end."""
    in_e2e = item.path.parent.name == "e2e"
    # Among the system tests, the folders of Spark and of the clients outlast any file of e2e/.
    return not in_e2e if item.get_closest_marker("system") else in_e2e


def pytest_collection_finish():
    """The collector would walk TensorFlow's modules again and again while graphs are traced."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def census_dir():
    return ROOT / "data" / "census"


@pytest.fixture(scope="session")
def external_data():
    """Other people's files, which the project may not ship."""
    folder = Path(os.environ.get("WIDEDEEP_TEST_DATA", "/nonexistent"))
    if not folder.is_dir():
        pytest.skip("WIDEDEEP_TEST_DATA names no folder of third-party test files")
    return folder


@pytest.fixture(scope="session")
def widedeep_command():
    return str(Path(sys.executable).with_name("widedeep"))


@pytest.fixture(scope="session")
def fork_server():
    """Gives the command that stands for `python`, with `tensorflow` or its C `library` loaded."""
    script, servers = str(ROOT / "tests" / "fork_server.py"), {}

    def python_with(preloaded):
        address = f"{folder}/{preloaded}"
        if preloaded not in servers:
            command = [sys.executable, "-P", script, address, preloaded]
            servers[preloaded] = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE)
            )
            while not os.path.exists(address) and servers[preloaded].poll() is None:
                time.sleep(0.01)
        return [sys.executable, "-S", script, address, "-"]

    # pytest's own folder may have too long a path for a socket.
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        os.environ["FORK_SERVER_LIBRARY"] = f"{folder}/library"
        yield python_with


@pytest.fixture(scope="session", autouse=True)
def forked_checker(fork_server):
    """Each export is still checked in a process of its own, which has not imported TensorFlow.

    The check uses the graph optimizer only for the shared models that ask for it.
    """
    from widedeep.serving.runtime import checker

    os.environ["FORK_SERVER_OPTIMIZER"] = "off"
    checker.PYTHON = fork_server("library")


@pytest.fixture(scope="session")
def quick_python(fork_server):
    """`python`, with TensorFlow imported. A test of how a process starts needs the real one."""
    return fork_server("tensorflow")


@pytest.fixture(scope="session")
def quick_command(quick_python, widedeep_command):
    return [*quick_python, widedeep_command]


@pytest.fixture(scope="session")
def run_cli(quick_command):
    """Runs `widedeep ...` in a process of its own."""

    def run(*arguments, **options):
        command = [*quick_command, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)

    return run


@pytest.fixture(scope="session")
def train_once(tmp_path_factory):
    """Trains and exports in whichever test process asks first."""

    def train(name, optimizer="off", **arguments):
        from widedeep import api

        base = tmp_path_factory.getbasetemp()
        folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
        result = folder / "result.pickle"
        with FileLock(f"{folder}.lock"), patch.dict(os.environ, FORK_SERVER_OPTIMIZER=optimizer):
            if not result.exists():
                folders = {"model_dir": folder / "model", "export_dir": folder / "export"}
                result.write_bytes(pickle.dumps(api.train(**arguments, **folders)))
        return pickle.loads(result.read_bytes())

    return train


@pytest.fixture(scope="session")
def census_model(train_once, census_dir):
    """The result of training on census: `.model_dir`, and `.export`, the version folder."""
    return train_once(
        "census",
        optimizer="on",
        train=census_dir / "train.csv.gz",
        config=census_dir / "census.toml",
    )


@pytest.fixture(scope="session")
def shop_table():
    """Makes a table with a column of each type. `signal` is the true logit of `bought`."""
    import numpy as np
    import pandas as pd

    def make(rows, seed=0):
        random = np.random.default_rng(seed)
        price = random.lognormal(size=rows)
        colour = random.choice(["red", "green", "蓝色"], rows)
        history = [random.integers(0, 20, random.integers(0, 5)).tolist() for _ in range(rows)]
        when = pd.to_datetime(random.integers(1.6e9, 1.7e9, rows), unit="s")
        signal = 1.5 * (colour == "red") - np.log(price) + 1.5 * (when.day_of_week >= 5)
        words = ["Great!", "great", "not", "好看"]
        signal = signal + [2.0 * (3 in items) - 1.2 for items in history]
        return pd.DataFrame(
            {
                "unit price": np.where(random.random(rows) < 0.05, np.nan, price),
                "Age": random.integers(18, 80, rows),
                "age": colour,
                "_id": random.integers(2**53, 2**53 + 50, rows),
                "年龄": random.integers(-1, 7, rows),
                "item": random.integers(0, 20, rows),
                "history": history,
                "recency": [random.random(len(items)).tolist() for items in history],
                "tags": [
                    "|".join(random.choice(list("abc"), n)) for n in random.integers(0, 3, rows)
                ],
                "vector": random.normal(size=(rows, 3)).tolist(),
                "ratings": [random.normal(size=n).tolist() for n in random.integers(0, 3, rows)],
                "when": when,
                "shop": random.choice(["north", "south"], rows),
                "signal": signal,
                "bought": np.where(random.logistic(size=rows) < signal, "yes", "no"),
                "review": [" ".join(random.choice(words, n)) for n in random.integers(0, 4, rows)],
            }
        )

    return make


@pytest.fixture(scope="session")
def shop_config():
    """Every feature option at once."""
    shared = {"type": "categorical", "shared_embedding": "items", "embedding_dim": 4}
    return {
        "label": {"column": "bought"},
        "features": {
            "unit price": {"type": "numeric"},
            "Age": {"type": "numeric", "boundaries": [30, 50], "embedding_dim": 0},
            "age": {"type": "categorical", "vocabulary": ["red", "蓝色", "a\nb"]},
            "_id": {"type": "categorical", "hash_buckets": 30, "side": "deep"},
            "年龄": {"type": "categorical", "identity_buckets": 5},
            "item": shared,
            "history": shared | {"list": True, "weights": "recency", "combiner": "sqrtn"},
            "tags": {"type": "categorical", "list": True, "separator": "|", "side": "wide"},
            "vector": {"type": "numeric", "length": 3, "embedding_dim": 2},
            "ratings": {"type": "numeric", "list": True},
            "when": {"type": "date"},
            "shop": {"type": "categorical", "side": "crosses"},
            "review": {"type": "text"},
        },
        "target_encodings": [
            {"features": ["item"]},
            {"features": ["age", "shop"]},
            {"features": ["Age", "年龄", "tags", "review"], "bins": 2},
        ],
        "crosses": [
            {"features": ["shop", "Age", "unit price"], "hash_buckets": 100},
            {"features": ["tags", "history", "age"], "hash_buckets": 200, "side": "both"},
        ],
        "model": {"hidden_units": [16, 8], "members": 2, "dropout": 0.2, "batch_norm": True},
        "train": {"max_steps": 240, "wide": {"learning_rate": 0.05}},
    }


@pytest.fixture(scope="session")
def shop_model(train_once, shop_table, shop_config):
    from widedeep import api

    return train_once(
        "shop", optimizer="on", train=shop_table(4000), config=api.Config.from_dict(shop_config)
    )


@pytest.fixture(scope="session")
def visit_rows():
    """Makes rows of the values that callers spell in many ways. Each column bears on `y`."""
    import random
    from datetime import UTC, datetime

    def make(count, seed):
        chance, rows = random.Random(seed), []
        for _ in range(count):
            day, seen, paid = (
                datetime.fromtimestamp(chance.randrange(1_600_000_000, 1_700_000_000), UTC)
                for _ in range(3)
            )
            row = {
                "age": chance.choice([-999, chance.randint(18, 80), chance.randint(18, 80)]),
                "price": chance.choice([-999.0, None, *[chance.randint(1, 400) / 4] * 3]),
                "zip": chance.choice([None, *(f"{501 + 7 * n:05d}" for n in range(8))]),
                "day": int(f"{day:%Y%m%d}"),
                "seen": int(seen.timestamp()) * 1000,
                "paid": chance.choice([None, f"{paid:%Y-%m-%d %H:%M:%S} +0200"]),
                "tags": chance.sample(["a", "b, c", "it's", "Köln"], chance.randint(0, 3)),
                "vector": [chance.randint(-8, 8) / 4 for _ in range(2)],
                "user": {"x": chance.randint(-8, 8) / 4, "home": {"city": chance.choice("pq")}},
            }
            logit = (row["age"] < 0) + (row["price"] == -999) + int(row["zip"] or 0) % 2 - 3
            logit += (day.weekday() > 4) + (seen.hour > 11) + ("a" in row["tags"])
            logit += row["vector"][0] + row["user"]["x"]
            rows.append(row | {"y": "click" if chance.gauss(0, 1) < logit else "no_click"})
        return rows

    return make


@pytest.fixture(scope="session")
def visit_model(train_once, visit_rows):
    settings = {"data.missing": ["-999"], "model.members": 1, "train.max_steps": 200}
    settings["train.wide.learning_rate"] = 0.1
    return train_once(
        "visits", train=visit_rows(2000, 0), label="y", positive="click", set=settings
    )


@pytest.fixture(scope="session")
def film_tables():
    """Events, users and items. Film `f{n}` is of kind `n % 6`, and each user keeps to one kind.

    The films from f120 on have no events.
    """
    import numpy as np
    import pandas as pd

    random, numbers = np.random.default_rng(0), np.arange(132)
    kinds = np.array(["crime", "comedy", "space", "love", "war", "music"])[numbers % 6]
    items = pd.DataFrame({"film": [f"f{n}" for n in numbers], "kind": kinds})
    items["title"] = [f"a long story of {kind} in {n} parts" for n, kind in enumerate(kinds)]
    items["tags"] = [list(random.choice(list("abcd"), n % 3, replace=False)) for n in numbers]
    items["price"] = np.where(numbers % 10 == 9, np.nan, random.integers(4, 80, 132) / 4)
    items["plot"] = (np.eye(12)[numbers % 6] + random.normal(0, 0.2, (132, 12))).tolist()
    users = pd.DataFrame({"user": range(300), "age": random.integers(18, 70, 300)})
    users["country"] = random.choice(["fr", "jp", "br"], 300)
    rows = []
    for user in users["user"]:
        chances = np.where(numbers[:120] % 6 == user % 6, 100, 1) / (20 + numbers[:120])
        films = random.choice(120, random.integers(3, 14), False, chances / chances.sum())
        times = 1_700_000_000 + 3600 * np.sort(random.integers(0, 2000, len(films)))
        rows += [(user, f"f{film}", time) for film, time in zip(films, times, strict=True)]
    return pd.DataFrame(rows, columns=["user", "film", "time"]), users, items


@pytest.fixture(scope="session")
def recommender(train_once, film_tables):
    """`.later` has each user's last event, and the model has learned `.past`."""
    events, users, items = film_tables
    is_last = events.groupby("user").cumcount(ascending=False) == 0
    past, columns = events[~is_last], {"user": "user", "item": "film", "time": "time"}
    settings = {"train.max_steps": 200, "train.validate_every": 104, "events.ranker_weight": 0.5}
    settings |= {"events.shortlist": 20, "features.history.max_length": 8}
    crossed = (["country", "kind"], ["history", "tags"])
    settings["crosses"] = [{"features": names, "hash_buckets": 500} for names in crossed]
    result = train_once(
        "films", optimizer="on", events=past, **columns, users=users, items=items, set=settings
    )
    tables = {"past": past, "later": events[is_last], "users": users, "items": items}
    return SimpleNamespace(**vars(result), **tables)


@pytest.fixture(scope="session")
def impressions(train_once):
    """Four products are shown in each request. A user clicks those with `product % 5 == user % 5`,
    again and again, but less often far down the page.
    """
    import numpy as np
    import pandas as pd

    random, rows = np.random.default_rng(0), []
    for request in range(2400):
        user, device = random.integers(100), random.choice(["tv", "phone"])
        for position, product in enumerate(random.choice(40, 4, replace=False), 1):
            clicked = random.random() < (0.9 if product % 5 == user % 5 else 0.02) / position**0.3
            rows.append((request, user, product, 10 * request, device, position, int(clicked)))
    names = ["request", "user", "product", "time", "device", "position", "clicked"]
    events = pd.DataFrame(rows, columns=names)
    past, columns = events[:8000], {"user": "user", "item": "product", "time": "time"}
    settings = {"train.max_steps": 144, "train.validate_every": 72, "events.softmax_items": 16}
    settings["features.position.training_only"] = True
    result = train_once(
        "impressions", events=past, **columns, label="clicked", group="request", set=settings
    )
    return SimpleNamespace(**vars(result), past=past, later=events[8000:], users=None, items=None)


@pytest.fixture(scope="session")
def final_weights():
    from widedeep.trainer.stored.model_dir import ModelDir

    def read(model_dir):
        folder = ModelDir(model_dir)
        final = folder.weights(folder.read_run().progress.final)
        return {file.name: file.read_bytes() for file in final.iterdir()}

    return read


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """What a module leaves is collected once, and not walked again by every later collection."""
    yield
    gc.collect()
    gc.freeze()
