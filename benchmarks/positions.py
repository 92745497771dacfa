"""Position bias and the softmax loss, on a simulated log whose true relevance is known.

    python benchmarks/positions.py

An earlier ranker orders each request's items by their relevance, their margin and noise. Users do
not care about the margin. A click needs a relevant item and a look at its position, whose chance
is 1 / position. Each model orders new requests, and is judged by their true relevance.

The published figures for requests that differ more take `--mood 3 --positions training_only`.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from widedeep import api

ITEMS, GENRES, SEGMENTS, SHOWN, TOP = 300, 8, 6, 10, 3
TEST_REQUESTS = 3000
# The arguments of `train` for each way to treat the position.
POSITIONS = {
    "left out": {"ignore": ["position"], "set": {}},
    "a feature": {"set": {"features.position.training_only": False}},
    "training_only": {"set": {"features.position.training_only": True}},
}
LOSSES = {"log loss": {}, "softmax": {"label.loss": "softmax"}}


def simulate(requests: int, seed: int, mood: float) -> pd.DataFrame:
    """`mood` is the spread of what moves all logits of a request, and is in no column."""
    random, shape = np.random.default_rng(seed), (requests, SHOWN)
    quality, genres = random.normal(0, 0.6, ITEMS), random.integers(GENRES, size=ITEMS)
    tastes = random.normal(0, 0.7, (SEGMENTS, GENRES))
    items = random.random((requests, ITEMS)).argsort(1)[:, :SHOWN]
    segments = random.integers(SEGMENTS, size=(requests, 1)).repeat(SHOWN, 1)
    price, margin = random.normal(size=shape), random.normal(size=shape)
    appeal = quality[items] + tastes[segments, genres[items]] - 0.5 * price
    relevance = 1 / (1 + np.exp(0.7 - appeal - random.normal(0, mood, (requests, 1))))
    logged = 0.5 * appeal + margin + random.normal(0, 0.5, shape)
    position = (-logged).argsort(1).argsort(1) + 1
    columns = {
        "request": np.arange(requests).repeat(SHOWN),
        "segment": np.char.add("s", segments.astype(str)),
        "item": np.char.add("i", items.astype(str)),
        "genre": np.char.add("g", genres[items].astype(str)),
        "price": price,
        "margin": margin,
        "position": position,
        "clicked": (random.random(shape) < relevance / position).astype(int),
        "relevance": relevance,
    }
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def ndcg(scores: np.ndarray, relevance: np.ndarray) -> float:
    """The mean over requests, at `TOP`, with the true chances of relevance as gains."""
    gains, discounts = relevance.reshape(-1, SHOWN), 1 / np.log2(np.arange(TOP) + 2)

    def gain(by: np.ndarray) -> np.ndarray:
        best = (-by.reshape(-1, SHOWN)).argsort(1, kind="stable")[:, :TOP]
        return np.take_along_axis(gains, best, 1) @ discounts

    return float(np.mean(gain(scores) / gain(relevance)))


def measure(log: pd.DataFrame, position: str, loss: str, seed: int) -> list[float]:
    """NDCG, the mean score over the click rate, and the CPU-seconds of training."""
    train, test = log[: -TEST_REQUESTS * SHOWN], log[-TEST_REQUESTS * SHOWN :]
    keys = POSITIONS[position]
    keys = keys | {"set": keys["set"] | LOSSES[loss] | {"train.seed": seed}}
    with tempfile.TemporaryDirectory() as scratch:
        started, rows = time.process_time(), train.drop(columns="relevance")
        model = api.train(
            train=rows, label="clicked", group="request", model_dir=Path(scratch, "m"), **keys
        ).model
        seconds = time.process_time() - started
        # A caller cannot know the position, so a model that needs one gets the first.
        scores = model.predict(test.assign(position=1))["probability"].to_numpy()
    level = scores.mean() / test["clicked"].mean()
    return [ndcg(scores, test["relevance"].to_numpy()), level, seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=3000, help="to train on")
    parser.add_argument("--mood", type=float, default=1.0)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--positions", nargs="+", choices=POSITIONS, default=POSITIONS)
    parser.add_argument("--losses", nargs="+", choices=LOSSES, default=LOSSES)
    arguments = parser.parse_args()
    logging.getLogger("widedeep").setLevel(logging.ERROR)
    requests = arguments.requests + TEST_REQUESTS
    logs = [simulate(requests, seed, arguments.mood) for seed in range(arguments.seeds)]
    tests = [log[-TEST_REQUESTS * SHOWN :] for log in logs]
    logged = [ndcg(-t["position"].to_numpy(), t["relevance"].to_numpy()) for t in tests]
    print(f"The logged order has an NDCG@{TOP} of {np.mean(logged):.4f}.\n")
    print(f"| Position | Loss | NDCG@{TOP} (each seed) | Mean score / click rate | CPU-seconds |")
    print("|---|---|---|---|---|")
    for position in arguments.positions:
        for loss in arguments.losses:
            runs = np.array([measure(log, position, loss, seed) for seed, log in enumerate(logs)])
            each, (quality, level, seconds) = (
                ", ".join(f"{v:.4f}" for v in runs[:, 0]),
                runs.mean(0),
            )
            cells = [position, loss, f"{quality:.4f} ({each})", f"{level:.2f}", f"{seconds:.0f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
