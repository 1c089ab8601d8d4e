"""Protobuf classes for Caffe's messages, built from schema.txt so that nobody needs protoc."""

from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

type Message = Any  # the classes exist only at run time

_Field = descriptor_pb2.FieldDescriptorProto


def _add_field(message: descriptor_pb2.DescriptorProto, declaration: str) -> None:
    number, kind, name, *default = declaration.split()
    label = _Field.LABEL_REPEATED if kind.startswith("*") else _Field.LABEL_OPTIONAL
    field = message.field.add(name=name, number=int(number), label=label)
    kind = kind.removeprefix("*")
    if kind.islower():
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        field.type_name = kind
    if default:
        field.default_value = default[0]


def _build_pool() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="caffe.proto", package="caffe")
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if line.startswith("#"):
            continue
        if line.split()[0] == "enum":
            _, name, *values = line.split()
            enum = (file.message_type[-1] if line.startswith(" ") else file).enum_type.add(name=name)
            for value_name, number in (value.split("=") for value in values):
                enum.value.add(name=value_name, number=int(number))
            continue
        name, _, fields = line.rpartition(":")
        if name:
            file.message_type.add(name=name)
        for declaration in fields.split(","):
            _add_field(file.message_type[-1], declaration)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


POOL = _build_pool()


def _message_class(name: str) -> Message:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"caffe.{name}"))


BlobProto = _message_class("BlobProto")
Datum = _message_class("Datum")
LayerParameter = _message_class("LayerParameter")
NetParameter = _message_class("NetParameter")
SolverParameter = _message_class("SolverParameter")
SolverState = _message_class("SolverState")
TRAIN, TEST = 0, 1
