"""TensorFlow Serving's ExampleListWithContext, which the `rank` signature takes, and its limits."""

from widedeep.core.messages import build_classes

MAX_LISTS = 4096
MAX_LIST_BYTES = 16 * 2**20

# Its Examples are left serialized. The context may come in parts, as any message may.
LIST_FIELDS = {"examples": (1, ["bytes"]), "context": (2, ["bytes"])}
ExampleList = build_classes(List=LIST_FIELDS)["List"]
