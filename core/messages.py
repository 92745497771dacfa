"""Protobuf messages without TensorFlow's generated classes."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from widedeep.core.wire import read_varint


def build_classes(**messages: dict[str, tuple[int, Any]]) -> dict[str, Any]:
    file = describe_messages(**messages)
    return message_factory.GetMessages([file], pool=descriptor_pool.DescriptorPool())


def describe_messages(**messages: dict[str, tuple[int, Any]]) -> descriptor_pb2.FileDescriptorProto:
    """Each message is {field: (number, type)}, where a type in a list is repeated."""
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
    return file


def unpack_strings(content: bytes, count: int) -> list[bytes]:
    """A TensorProto's `tensor_content` of strings: all their sizes as varints, then their bytes."""
    sizes, at = [], 0
    for _ in range(count):
        size, at = read_varint(content, at)
        sizes.append(size)
    if at + sum(sizes) != len(content):
        raise ValueError("The sizes do not add up.")
    return [content[at : (at := at + size)] for size in sizes]
