"""Scores census without each feature in turn, and as a caller who lacks a model's new features.

It trains with census.toml, and so without target encodings. The reference for a feature that is
left out is the mean logit over `DRAWS` of its values from the training rows.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from widedeep import api

CENSUS = Path(__file__).parents[1] / "data" / "census"
DRAWS = 16


def logits(model: api.Model, rows: pd.DataFrame) -> np.ndarray:
    scores = model.predict(rows).iloc[:, 1].to_numpy(float).clip(1e-7, 1 - 1e-7)
    return np.log(scores / (1 - scores))


def figures(test: pd.DataFrame, found: np.ndarray) -> str:
    labels, scores = test["income"].str.contains(">"), 1 / (1 + np.exp(-found))
    return f"{log_loss(labels, scores):.4f} {roc_auc_score(labels, scores):.4f} {scores.mean():.3f}"


def trained(folder: Path, lacking: list[str]) -> api.Model:
    config = api.Config.load(CENSUS / "census.toml").model_dump(exclude_unset=True)
    config["features"] = {n: f for n, f in config["features"].items() if n not in lacking}
    config["crosses"] = [c for c in config["crosses"] if not set(lacking) & set(c["features"])]
    return api.train(
        train=CENSUS / "train.csv.gz", config=api.Config.from_dict(config), model_dir=folder
    ).model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--new", nargs="+", default=["education", "occupation"])
    new = parser.parse_args().new
    train, test = (pd.read_csv(CENSUS / f"{name}.csv.gz") for name in ("train", "test"))
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        model, older = trained(Path(folder, "all"), []), trained(Path(folder, "older"), new)
        print("Log loss, AUC and mean score: absent | the mean logit over drawn values")
        print(f"{'nothing':24}{figures(test, logits(model, test))}")
        for names in [*([field.name] for field in model.schema.features), new]:
            picks = random.integers(0, len(train), (DRAWS, len(test)))
            drawn = [test.assign(**{n: train[n].to_numpy()[at] for n in names}) for at in picks]
            mean = np.mean([logits(model, rows) for rows in drawn], 0)
            absent = logits(model, test.assign(**dict.fromkeys(names)))
            print(f"{', '.join(names):24}{figures(test, absent)} | {figures(test, mean)}")
        print(f"{'trained without them':24}{figures(test, logits(older, test))}")


if __name__ == "__main__":
    main()
