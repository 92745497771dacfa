"""A table is exported and warm started a piece at a time."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from widedeep import api
from widedeep.export.bundle import PiecewiseTensor, write_bundle
from widedeep.trainer.stored import weights

# Prints by how many bytes the peak memory rises. A small model's export loads all the code first.
PEAK = """
import re, sys
from pathlib import Path
from widedeep import api

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

api.export(model_dir=sys.argv[1], export_dir=sys.argv[3])
before = peak()
api.export(model_dir=sys.argv[2], export_dir=sys.argv[3])
print(peak() - before)
"""


def test_tensorflow_reads_a_bundle_and_notices_a_changed_byte(tmp_path):
    random = np.random.default_rng(0)
    arrays = {"scalar": np.array(2.5, np.float32), "empty": np.zeros((0, 3), np.float32)}
    for number, dtype in enumerate([np.float32, np.float16, np.int8, np.int64, bool] * 60):
        arrays[f"table/{number}"] = (random.normal(size=(number + 1, 3)) * 9).astype(dtype)
    tensors = {
        name: PiecewiseTensor(a.shape, a.dtype, np.array_split(a, 3) if a.ndim else [a])
        for name, a in arrays.items()
    }
    write_bundle(tmp_path / "ours", tensors)
    reader = tf.train.load_checkpoint(str(tmp_path / "ours"))
    assert reader.get_variable_to_shape_map().keys() == arrays.keys()
    for name, values in arrays.items():
        np.testing.assert_array_equal(reader.get_tensor(name), values, strict=True)

    data = tmp_path / "ours.data-00000-of-00001"
    data.write_bytes(b"\1" + data.read_bytes()[1:])
    with pytest.raises(tf.errors.OpError, match="Checksum does not match"):
        tf.train.load_checkpoint(str(tmp_path / "ours")).get_tensor("scalar")


def test_rows_are_copied_in_the_order_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "_MAPPED_BYTES_AT_ONCE", 64)
    np.save(tmp_path / "table.npy", table := np.arange(200, dtype=np.float32).reshape(100, 2))
    mapped, rows = weights.stored(tmp_path, "table"), np.random.default_rng(0).integers(0, 100, 300)
    for some in (rows, rows[:0], slice(7, 50)):
        np.testing.assert_array_equal(weights.copy_rows(mapped, some), table[some])
    np.testing.assert_array_equal(np.concatenate(list(weights.in_pieces(mapped))), table)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.system
def test_the_exporter_never_holds_a_whole_table(shop_table, tmp_path, quick_python):
    buckets, dim = 2_000_000, 64
    feature = {"type": "categorical", "hash_buckets": buckets, "embedding_dim": dim, "side": "deep"}
    config = {
        "label": {"column": "bought"},
        "features": {"when": feature},
        "model": {"members": 1},
        "train": {"max_steps": 1, "patience": 0, "wide": {"learning_rate": 0.1}},
    }
    table = shop_table(3000)[["when", "bought"]].astype(str)
    given = {"train": table, "config": api.Config.from_dict(config)}
    api.train(**given, model_dir=tmp_path / "small", set={"features.when.hash_buckets": 100_000})
    api.train(**given, model_dir=tmp_path / "large")
    folders = tmp_path / "small", tmp_path / "large", tmp_path / "export"
    rise = int(subprocess.check_output([*quick_python, "-c", PEAK, *folders]))
    assert rise < 0.3 * 4 * buckets * dim
