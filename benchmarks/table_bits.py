"""Exports a binary model at each `--table_bits`, and prints the size and the change in AUC.

The published figures are of the model of `make train`, and of the click model after one epoch on
the criteo table. That click model leans little on its embeddings.
"""

import argparse
import tempfile
from pathlib import Path

from widedeep import api


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model_dir", required=True)
    parser.add_argument("--data", required=True, help="labelled rows that it did not train on")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        exports = {
            bits: api.export(model_dir=arguments.model_dir, export_dir=folder, table_bits=bits)
            for bits in (32, 16, 8)
        }
        for bits, result in exports.items():
            size = sum(file.stat().st_size for file in Path(result.export).rglob("*"))
            scored = api.evaluate(
                model=result.export, baseline=exports[32].export, data=arguments.data
            )
            auc, change = scored.metrics["auc"], scored.differences["auc"].value
            print(f"{bits:>2} bits: {size / 1e6:6.1f} MB, AUC {auc:.6f} ({change:+.1e})")


if __name__ == "__main__":
    main()
