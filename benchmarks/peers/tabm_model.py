"""TabM from its own package, with its default sizes and piecewise-linear embeddings of numbers."""

import json
import sys
import warnings
from copy import deepcopy

import numpy as np
import rtdl_num_embeddings
import tabm
import torch
from torch.nn import functional

BATCH, PATIENCE = 256, 8
PARTS = ("fit", "held_out", "test")


def normal_scores(rows: dict) -> dict[str, torch.Tensor]:
    """Each number by its rank among the training rows. A constant one is left out."""
    known = np.sort(rows["fit_numbers"], 0)
    varying, scores = np.flatnonzero(known[0] < known[-1]), {}
    for part in PARTS:
        pairs = zip(known.T[varying], rows[f"{part}_numbers"].T[varying], strict=True)
        ranks = [each.searchsorted(new) + each.searchsorted(new, "right") for each, new in pairs]
        shares = (torch.tensor(np.array(ranks).T) + 1) / (2 * len(known) + 2)
        scores[part] = torch.special.ndtri(shares).float()
    return scores


def main(folder: str, classes: int, seed: int) -> None:
    warnings.simplefilter("ignore")  # of each number that has a single bin
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    rows = dict(np.load(f"{folder}/rows.npz"))
    numbers = normal_scores(rows)
    codes = {part: torch.tensor(rows[f"{part}_codes"]) for part in PARTS}
    labels = {part: torch.tensor(rows[f"{part}_labels"]) for part in PARTS}
    mean, spread = rows["fit_labels"].mean(), rows["fit_labels"].std()
    if not classes:
        labels = {part: ((each - mean) / spread).float() for part, each in labels.items()}
    bins = rtdl_num_embeddings.compute_bins(numbers["fit"], 48)
    model = tabm.TabM.make(
        n_num_features=len(bins),
        cat_cardinalities=[int(column.max()) + 1 for column in codes["fit"].T],
        d_out=classes or 1,
        num_embeddings=rtdl_num_embeddings.PiecewiseLinearEmbeddings(
            bins, 16, activation=False, version="B"
        ),
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3, weight_decay=3e-4)

    def outputs(part: str, batch: torch.Tensor) -> torch.Tensor:
        return model(numbers[part][batch], codes[part][batch] if codes[part].numel() else None)

    @torch.no_grad()
    def predict(part: str) -> torch.Tensor:
        model.eval()
        batches = torch.arange(len(labels[part])).split(BATCH)
        members = torch.cat([outputs(part, batch) for batch in batches])
        return members.softmax(-1).mean(1) if classes else members.mean(1)[:, 0]

    best, state, waited = np.inf, None, 0
    while waited < PATIENCE:
        model.train()
        for batch in torch.randperm(len(labels["fit"])).split(BATCH):
            scores = outputs("fit", batch).flatten(0, 1)
            targets = labels["fit"][batch].repeat_interleave(model.k)
            loss = functional.cross_entropy if classes else functional.mse_loss
            optimizer.zero_grad()
            loss(scores if classes else scores[:, 0], targets).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        scores, targets = predict("held_out"), labels["held_out"]
        loss = functional.nll_loss if classes else functional.mse_loss
        held_out, waited = float(loss(scores.log() if classes else scores, targets)), waited + 1
        if held_out < best:
            best, state, waited = held_out, deepcopy(model.state_dict()), 0
    model.load_state_dict(state)
    scores = predict("test").numpy()
    np.save(f"{folder}/predictions.npy", scores if classes else scores * spread + mean)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
