"""The same model in PyTorch, with sparse embedding bags or with TorchRec's fused ones.

It reads the Parquet table, as its users would, and hashes the ids on every pass. PyTorch has no
FTRL, so the wide side takes Adagrad too.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import polars as pl
import pyarrow.parquet as pq
import torch
from job import Job
from torch import nn

WINDOW_BATCHES = 16
Batch = tuple[torch.Tensor, ...]


class SparseTables(nn.Module):
    """All features in one table for each side, which is faster than a table for each feature."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        sizes = torch.tensor(list(job.buckets.values()))
        self.offsets, rows = sizes.cumsum(0) - sizes, int(sizes.sum())
        self.wide = nn.EmbeddingBag.from_pretrained(
            torch.zeros(rows, 1), freeze=False, mode="sum", sparse=True
        )
        first = torch.empty(rows, job.embedding_dim).uniform_(-0.02, 0.02)
        self.deep = nn.Embedding.from_pretrained(first, freeze=False, sparse=True)

    def forward(self, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        rows = ids + self.offsets
        return self.wide(rows), self.deep(rows).flatten(1)


class FusedTables(nn.Module):
    """TorchRec's tables, which apply Adagrad within the backward pass.

    A row's width must be a multiple of four. So the wide weight lies in four more columns of the
    embedding, of which one is used, and that also saves a second lookup.
    """

    def __init__(self, job: Job) -> None:
        super().__init__()
        from torchrec import EmbeddingBagConfig
        from torchrec.modules.fused_embedding_modules import FusedEmbeddingBagCollection

        self._names, self._dim = list(job.buckets), job.embedding_dim
        spread = {"weight_init_min": -0.02, "weight_init_max": 0.02}
        tables = [
            EmbeddingBagConfig(rows, self._dim + 4, name, feature_names=[name], **spread)
            for name, rows in job.buckets.items()
        ]
        bags = FusedEmbeddingBagCollection(tables, torch.optim.Adagrad, {"lr": job.deep_rate})
        self._look_up = bags.forward  # no submodule, or its weights would get a second optimizer

    def forward(self, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        from torchrec import KeyedJaggedTensor

        keys = KeyedJaggedTensor(
            self._names, ids.T.flatten(), offsets=torch.arange(ids.numel() + 1)
        )
        rows = self._look_up(keys).values().view(*ids.shape, -1)
        deep, wide, _ = rows.split([self._dim, 1, 3], 2)
        return wide.sum(1), deep.flatten(1)


def windows(job: Job) -> Iterator[Batch]:
    """Endless shuffled (numbers, ids, labels), of several batches each."""
    rows = WINDOW_BATCHES * job.batch_size
    scaled = pl.col(job.numbers).fill_null(0).clip(0).cast(pl.Float32).log1p() * 0.25
    hashed = [(pl.col(name).hash() % size).cast(pl.Int64) for name, size in job.buckets.items()]
    while True:
        for table in pq.ParquetFile(job.train).iter_batches(rows):
            frame, order = pl.DataFrame(table), torch.randperm(len(table))
            parts = scaled, hashed, pl.col(job.label).cast(pl.Float32)
            yield tuple(frame.select(part).to_torch()[order] for part in parts)


def batches(job: Job) -> Iterator[Batch]:
    source = windows(job)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, source)
        while True:
            window, coming = coming.result(), pool.submit(next, source)
            for batch in zip(*(part.split(job.batch_size) for part in window), strict=True):
                if len(batch[0]) == job.batch_size:
                    yield batch


def main(job: Job, tables: nn.Module) -> None:
    width, layers = len(job.numbers) + len(job.buckets) * job.embedding_dim, []
    for units in job.hidden_units:
        layers += [nn.Linear(width, units), nn.ReLU(inplace=True)]
        width = units
    dense = nn.Sequential(*layers, nn.Linear(width, 1))
    settings = {"lr": job.deep_rate, "initial_accumulator_value": 1.0}
    optimizers = [torch.optim.Adagrad(dense.parameters(), fused=True, **settings)]
    if sparse := list(tables.parameters()):
        optimizers.append(torch.optim.Adagrad(sparse, **settings))
    for step, (numbers, ids, labels) in enumerate(islice(batches(job), job.steps), 1):
        wide, deep = tables(ids)
        logits = wide + dense(torch.cat([numbers, deep], 1))
        loss = nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        job.tick(step)
    print(f"The last batch's mean loss is {loss.item() / job.batch_size:.4f}.", file=sys.stderr)
    job.write_summary()


if __name__ == "__main__":
    job = Job()
    main(job, (FusedTables if job.fused else SparseTables)(job))
