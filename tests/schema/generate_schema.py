"""Prints include/graft/schema/standard_signatures.inc from the schemas of the onnx package.

    ./dev schema

With that file as its argument, it checks that the file is current. standard_signatures.hpp describes the rows.
"""

import collections
import itertools
import pathlib
import sys

import numpy as np
import onnx
from onnx.defs import OpSchema

RENAMED = {"k": "K", "value": "constant_value"}  # attributes, and the inputs that took over from them
KINDS = {"INT", "FLOAT", "STRING", "TENSOR", "GRAPH"}


def port_text(port: OpSchema.FormalParameter) -> str:
    options = OpSchema.FormalParameterOption
    is_variadic = port.option == options.Variadic
    is_optional = port.option == options.Optional or (is_variadic and port.min_arity == 0)
    if not port.is_homogeneous:
        type_text = ""
    elif len(port.types) == 1 and (only := next(iter(port.types))).startswith("tensor("):
        type_text = str(onnx.TensorProto.DataType.Value(only[len("tensor(") : -1].upper()))
    else:
        is_data = {"tensor(float)", "tensor(float16)"} <= set(port.types)
        type_text = port.type_str if port.type_str.startswith("T") == is_data else "UT"[is_data] + port.type_str
    return f"{port.name}{'...' * is_variadic}{'?' * is_optional}:{type_text}"


def text_of(value: int | float | bytes) -> str:
    if isinstance(value, bytes):
        return value.decode()
    return str(np.float32(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def attribute_text(schema: OpSchema, name: str) -> str:
    """Empty if this version has neither the attribute nor an input in its place."""
    if name not in schema.attributes:
        inputs = [given.name for given in schema.inputs]
        replacement = RENAMED.get(name, name)
        return f"{name}@{inputs.index(replacement)}" if replacement in inputs else ""
    kind = schema.attributes[name].type.name
    text = f"{name}:{kind.lower() if kind.removesuffix('S') in KINDS else 'opaque'}"
    default = schema.attributes[name].default_value
    if not default.type:
        return text
    value = onnx.helper.get_attribute_value(default)
    return f"{text}={','.join(map(text_of, value if isinstance(value, list) else [value]))}"


def signature(schema: OpSchema, attribute_names: list[str]) -> str:
    attributes = filter(None, (attribute_text(schema, name) for name in attribute_names))
    lists = (map(port_text, schema.inputs), map(port_text, schema.outputs), attributes)
    return ", ".join(f'"{" ".join(entries)}"' for entries in lists)


def generate() -> str:
    operators = collections.defaultdict(list)
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: (s.name, s.since_version)):
        if not schema.domain:
            operators[schema.name].append(schema)
    rows = []
    for op, versions in operators.items():
        names = sorted({name for schema in versions for name in schema.attributes})
        signatures = [(schema.since_version, signature(schema, names)) for schema in versions]
        for text, equal in itertools.groupby(signatures, key=lambda pair: pair[1]):
            rows.append(f'    {{"{op}", {next(equal)[0]}, {text}}},\n')
    return (
        f"// Written by tests/schema/generate_schema.py from the schemas of onnx {onnx.__version__}. Do not edit.\n\n"
        f"inline constexpr int newest_opset = {onnx.defs.onnx_opset_version()};\n\n"
        f"inline constexpr std::array<SignatureRow, {len(rows)}> signature_rows{{{{\n{''.join(rows)}}}}};\n"
    )


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(generate(), end="")
    elif pathlib.Path(sys.argv[1]).read_text() != generate():
        sys.exit(f"{sys.argv[1]} is out of date; run ./dev schema")
