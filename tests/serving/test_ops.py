"""Which ops an export may use is asked of TensorFlow's C++ library."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

# A process of its own, since importing TensorFlow registers the kernels that need Python.
LIST_OPS = """
import json, pathlib, sys
from widedeep.serving.runtime.ops import unservable_ops
print(json.dumps({p.name: unservable_ops(p) for p in pathlib.Path(sys.argv[1]).iterdir()}))
"""


def save(folder, function):
    signature = tf.function(lambda x: {"y": function(x)}, [tf.TensorSpec([None, 2])])
    tf.saved_model.save(tf.Module(), str(folder), signatures=signature)


@pytest.mark.slow
def test_only_ops_that_need_python_or_xla_are_unservable(tmp_path):
    save(tmp_path / "plain", lambda x: tf.einsum("na,nb->nab", tf.exp(x), tf.math.lgamma(x)))
    save(tmp_path / "python", tf.function(lambda x: tf.numpy_function(np.sign, [x], tf.float32)))
    save(tmp_path / "compiled", tf.function(lambda x: x * 2, jit_compile=True))
    found = json.loads(subprocess.check_output([sys.executable, "-c", LIST_OPS, tmp_path]))
    assert found == {
        "plain": [],
        "python": ["PyFunc"],
        "compiled": ["XlaLaunch (jit_compile=True)"],
    }
