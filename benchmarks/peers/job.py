"""What the peers share: their arguments and their clock. It imports nothing from widedeep."""

import argparse
import json
import resource
import time
import tomllib
from pathlib import Path


class Job:
    """One peer's run. The model comes from the config that `widedeep train` is given."""

    def __init__(self) -> None:
        parser = argparse.ArgumentParser()
        parser.add_argument("--train", type=Path, required=True, help="shards, or a Parquet file")
        parser.add_argument("--config", type=Path, required=True)
        parser.add_argument("--model_dir", type=Path, required=True)
        parser.add_argument("--steps", type=int, required=True)
        parser.add_argument("--export_dir", type=Path)
        parser.add_argument("--fused", action="store_true", help="PyTorch: use TorchRec's tables")
        arguments = parser.parse_args()
        self.train: Path = arguments.train
        self.fused: bool = arguments.fused
        self.model_dir: Path = arguments.model_dir
        self.model_dir.mkdir(parents=True, exist_ok=True)
        self.export_dir: Path | None = arguments.export_dir
        self.steps: int = arguments.steps

        config = tomllib.loads(arguments.config.read_text(encoding="utf-8"))
        features = config["features"]
        self.label: str = config["label"]["column"]
        self.numbers = [name for name in features if features[name]["type"] == "numeric"]
        self.buckets = {n: features[n]["hash_buckets"] for n in features if n not in self.numbers}
        self.hidden_units: list[int] = config["model"]["hidden_units"]
        self.embedding_dim: int = config["model"]["embedding_dim"]
        self.batch_size: int = config["train"]["batch_size"]
        self.wide_rate: float = config["train"]["wide"]["learning_rate"]
        self.deep_rate: float = config["train"]["deep"]["learning_rate"]
        self._ticks: list[tuple[int, float]] = []

    def tick(self, steps_done: int) -> None:
        self._ticks.append((steps_done, time.time()))

    def write_summary(self) -> None:
        """The keys of widedeep's summary. The first call traces the graph, so it is left out."""
        (first_step, first_time), (last_step, last_time) = self._ticks[0], self._ticks[-1]
        examples = (last_step - first_step) * self.batch_size
        summary = {
            "examples_per_second": examples / (last_time - first_time),
            "first_step_time": first_time,
            "steps": last_step,
            # Taken here, so that an export that follows does not count.
            "peak_kib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        }
        (self.model_dir / "summary.json").write_text(json.dumps(summary), encoding="utf-8")
