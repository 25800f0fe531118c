"""Compares each field and method of our .proto with the descriptors in Pulumi's SDK."""

import re
import sys
from pathlib import Path

from google.protobuf import descriptor_pb2, empty_pb2, struct_pb2
from pulumi.runtime.proto import engine_pb2, plugin_pb2, provider_pb2

known = {}
for module in (provider_pb2, engine_pb2, plugin_pb2, struct_pb2, empty_pb2):
    file = module.DESCRIPTOR
    known |= {**file.message_types_by_name, **file.enum_types_by_name, **file.services_by_name}


def spell(field):
    if field.message_type and field.message_type.GetOptions().map_entry:
        return f"map<string, {spell(field.message_type.fields_by_name['value'])}>"
    named = field.message_type or field.enum_type
    name = named.name if named else descriptor_pb2.FieldDescriptorProto.Type.Name(field.type)[5:].lower()
    return f"repeated {name}" if field.is_repeated else name


scopes, checked = [], 0
for statement, end in re.findall(r"\s*([^{};]*?)\s*([{};])", re.sub(r"//.*", "", Path(sys.argv[1]).read_text())):
    if end == "}":
        scopes.pop()
    elif end == "{":
        kind, name = statement.split()
        inner = {**scopes[-1].nested_types_by_name, **scopes[-1].enum_types_by_name} if scopes else known
        scopes.append(scopes[-1] if kind == "oneof" else inner[name])
    elif scopes:
        if statement.startswith("rpc "):
            method = scopes[-1].methods_by_name[statement[4:].split("(")[0]]
            theirs = f"rpc {method.name}({method.input_type.name}) returns ({method.output_type.name})"
        elif hasattr(scopes[-1], "values_by_name"):
            value = scopes[-1].values_by_name[statement.split()[0]]
            theirs = f"{value.name} = {value.number}"
        else:
            field = scopes[-1].fields_by_name[statement.split()[-3]]
            theirs = f"{spell(field)} {field.name} = {field.number}"
        assert statement == theirs, f"{statement} should be {theirs}"
        checked += 1
print(f"{checked} agree")
