"""Explains a binary model's rows, and prints the speed and the errors of sums and sampling.

    python benchmarks/explanations.py --model EXPORT --data data/census/test.csv.gz

The published figures are of a census model that was given only the label. The error of sampling is
against all coalitions.
"""

import argparse
import time

import numpy as np
import pyarrow as pa

from widedeep.evaluation.explanations.explainer import Explainer
from widedeep.evaluation.exported_model import open_model
from widedeep.evaluation.inputs import batches_to_score
from widedeep.serving.runtime import SavedModel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="an export with up to 16 deep features")
    parser.add_argument("--data", required=True)
    parser.add_argument("--exact_rows", type=int, default=200)
    arguments = parser.parse_args()
    with open_model(arguments.model) as model, SavedModel(model.folder) as saved:
        batches = batches_to_score(arguments.data, model, (), ())
        examples = pa.concat_arrays([batch.examples for batch in batches])
        started = time.perf_counter()
        baseline, sampled = Explainer(model).explain(examples)
        print(f"{len(examples) / (time.perf_counter() - started):,.0f} rows a second")

        logits = saved.run("predict", {"examples": examples})["logits"][:, 0]
        gap = np.abs(baseline + sampled.sum(1) - logits).max()
        print(f"Over {len(examples):,} rows, the sum is at most {gap:.1e} from the logit")

        exact = Explainer(model, coalitions=2**16).explain(examples[: arguments.exact_rows])[1]
        errors = np.abs(sampled[: len(exact)] - exact)
        same = np.abs(sampled[: len(exact)]).argmax(1) == np.abs(exact).argmax(1)
        print(
            f"Against all coalitions, on {len(exact)} rows: a mean error of {errors.mean():.4f}, "
            f"at most {errors.max():.3f}, where the mean size is {np.abs(exact).mean():.3f}. "
            f"The strongest feature is the same in {same.mean():.1%}."
        )


if __name__ == "__main__":
    main()
