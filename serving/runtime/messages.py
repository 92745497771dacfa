"""The few fields of TensorFlow's protos that the runtime needs, in a pool of their own.

Importing the generated classes would import all of TensorFlow, which takes seconds.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# message: {field: (number, type)}, where a type in a list is repeated.
Declarations = dict[str, dict[str, tuple[int, Any]]]

# A map is, on the wire, a repeated entry.
_MESSAGES: Declarations = {
    "ConfigProto": {
        "intra_op_parallelism_threads": (2, "int32"),
        "inter_op_parallelism_threads": (5, "int32"),
    },
    "RunOptions": {"timeout_in_ms": (2, "int64"), "inter_op_thread_pool": (3, "int32")},
    "MetaGraphDef": {"graph_def": (2, "GraphDef"), "signature_def": (5, ["SignatureEntry"])},
    "GraphDef": {"node": (1, ["NodeDef"])},
    "NodeDef": {"op": (2, "string")},
    "SignatureEntry": {"key": (1, "string"), "value": (2, "SignatureDef")},
    "SignatureDef": {"inputs": (1, ["TensorEntry"]), "outputs": (2, ["TensorEntry"])},
    "TensorEntry": {"key": (1, "string"), "value": (2, "TensorInfo")},
    "TensorInfo": {"name": (1, "string"), "dtype": (2, "int32"), "tensor_shape": (3, "Shape")},
    "Shape": {"dim": (2, ["Dim"]), "unknown_rank": (3, "bool")},
    "Dim": {"size": (1, "int64")},
}


def build_classes(messages: Declarations) -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="private.proto", syntax="proto3")
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for name, (number, kind) in fields.items():
            field = message.field.add(name=name, number=number)
            if isinstance(kind, list):
                field.label, kind = field.LABEL_REPEATED, kind[0]
            if kind in messages:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file], pool=descriptor_pool.DescriptorPool())


_CLASSES = build_classes(_MESSAGES)
ConfigProto = _CLASSES["ConfigProto"]
MetaGraphDef = _CLASSES["MetaGraphDef"]
RunOptions = _CLASSES["RunOptions"]
