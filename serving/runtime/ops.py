"""Which ops TensorFlow's C++ library can run, as TensorFlow Serving links that library."""

import ctypes
import sys
from pathlib import Path

from widedeep.serving.runtime.library import call, library
from widedeep.serving.runtime.messages import KernelList, SavedModelProto


def unservable_ops(version_dir: Path) -> list[str]:
    """The ops of a SavedModel that need Python, a plugin, a GPU or XLA.

    Call it in a process that has not imported TensorFlow, which would register more kernels.
    """
    content = (version_dir / "saved_model.pb").read_bytes()
    [meta_graph] = SavedModelProto.FromString(content).meta_graphs
    graph, functions = meta_graph.graph_def, meta_graph.graph_def.library.function
    nodes = [*graph.node, *(node for function in functions for node in function.node_def)]
    ops = {node.op for node in nodes} - {function.signature.name for function in functions}
    # The library holds XLA, which TensorFlow Serving leaves off by default.
    unservable = {op for op in ops if op.startswith("Xla") or not _has_cpu_kernel(op)}
    if any(a.key == "_XlaMustCompile" and a.value.b for node in nodes for a in node.attr):
        unservable.add("XlaLaunch (jit_compile=True)")
    return sorted(unservable)


def _has_cpu_kernel(op: str) -> bool:
    buffer = call(library().TF_GetRegisteredKernelsForOp, op.encode())
    found = KernelList.FromString(ctypes.string_at(buffer.contents.data, buffer.contents.length))
    library().TF_DeleteBuffer(buffer)
    return any(kernel.device_type in ("CPU", "DEFAULT") for kernel in found.kernel)


if __name__ == "__main__":
    print(", ".join(unservable_ops(Path(sys.argv[1]))))
