"""The minimal proto is a subset of TensorFlow's."""

from google.protobuf import any_pb2, descriptor_pb2, wrappers_pb2
from tensorflow.core.example import example_pb2, feature_pb2
from tensorflow.core.framework import tensor_pb2, tensor_shape_pb2
from tensorflow.core.protobuf import meta_graph_pb2
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_pb2,
    predict_pb2,
    status_pb2,
)

from widedeep.serving.clients.python.protocol import wire

from . import builds

OFFICIAL = {
    name: message
    for module in (
        *(any_pb2, wrappers_pb2, example_pb2, feature_pb2, tensor_pb2, tensor_shape_pb2),
        *(
            meta_graph_pb2,
            get_model_metadata_pb2,
            get_model_status_pb2,
            model_pb2,
            predict_pb2,
            status_pb2,
        ),
    )
    for name, message in module.DESCRIPTOR.message_types_by_name.items()
}
OURS = wire.Example.DESCRIPTOR.file


def traits(field):
    parts = (field.message_type, field.enum_type, field.containing_oneof)
    return (
        field.number,
        field.type,
        field.is_repeated,
        field.is_packed,
        [part and part.name for part in parts],
    )


def assert_subset(ours, official):
    for field in ours.fields:
        theirs = official.fields_by_name[field.name]
        assert traits(field) == traits(theirs), field.full_name
        for value in field.enum_type.values if field.enum_type else []:
            assert value.number == theirs.enum_type.values_by_name[value.name].number
    for nested in ours.nested_types:
        assert_subset(nested, official.nested_types_by_name[nested.name])


def test_every_field_has_the_official_number_and_type():
    assert "PredictRequest" in OURS.message_types_by_name
    for name, message in OURS.message_types_by_name.items():
        assert_subset(message, OFFICIAL[name])


def test_the_committed_descriptor_is_up_to_date(tmp_path):
    builds.require("protoc")
    folder = builds.SERVING / "proto"
    builds.run("protoc", f"-o{tmp_path}/fresh", "widedeep_serving.proto", cwd=folder)
    parse = descriptor_pb2.FileDescriptorSet.FromString
    committed = parse((folder / "widedeep_serving.binpb").read_bytes())
    assert parse((tmp_path / "fresh").read_bytes()) == committed
