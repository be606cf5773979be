"""Writes the operator tables in include/graft/schema from the schemas of the onnx and onnxruntime packages.

    ./dev schema

With --check, it checks that they are current. standard_signatures.hpp and operator_names.hpp describe the rows.
"""

import collections
import itertools
import pathlib
import sys

import numpy as np
import onnx
import onnxruntime
from onnx.defs import OpSchema
from onnxruntime.capi import _pybind_state

FOLDER = pathlib.Path(__file__).parents[2] / "include/graft/schema"
RENAMED = {"k": "K", "value": "constant_value"}  # attributes, and the inputs that took over from them
KINDS = {"INT", "FLOAT", "STRING", "TENSOR", "GRAPH"}


def type_number(text: str) -> int:
    return int(onnx.TensorProto.DataType.Value(text[len("tensor(") : -1].upper()))


def kind_text(kind: str) -> str:
    return kind.lower() if kind.removesuffix("S") in KINDS else "opaque"


def input_text(port: OpSchema.FormalParameter) -> str:
    """With the element types that it takes, where those are a choice among tensors."""
    numbers = {type_number(text) for text in port.types if text.startswith("tensor(")}
    allowed = sum(1 << number for number in numbers if number < 32)
    return port_text(port) + (f"/{allowed:x}" if len(numbers) > 1 else "")


def port_text(port: OpSchema.FormalParameter) -> str:
    options = OpSchema.FormalParameterOption
    is_variadic = port.option == options.Variadic
    is_optional = port.option == options.Optional or (is_variadic and port.min_arity == 0)
    if not port.is_homogeneous:
        type_text = ""
    elif len(port.types) == 1 and (only := next(iter(port.types))).startswith("tensor("):
        type_text = str(type_number(only))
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
    text = f"{name}:{kind_text(schema.attributes[name].type.name)}"
    default = schema.attributes[name].default_value
    if not default.type:
        return text + "!" * schema.attributes[name].required
    value = onnx.helper.get_attribute_value(default)
    return f"{text}={','.join(map(text_of, value if isinstance(value, list) else [value]))}"


def signature(schema: OpSchema, attribute_names: list[str]) -> str:
    attributes = filter(None, (attribute_text(schema, name) for name in attribute_names))
    lists = (map(input_text, schema.inputs), map(port_text, schema.outputs), attributes)
    return ", ".join(f'"{" ".join(entries)}"' for entries in lists)


def signature_table() -> str:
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


def name_table() -> str:
    standard = [schema for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain]
    names = {schema.name for schema in standard}
    runtime = [
        schema
        for schema in _pybind_state.get_all_operator_schema()
        if schema.domain == "com.microsoft" or (not schema.domain and schema.name not in names)
    ]
    operators = collections.defaultdict(list)
    for schema in sorted(standard + runtime, key=lambda s: s.since_version):
        operators[f"{schema.domain}::{schema.name}".removeprefix("::")].append(schema)
    rows = []
    for op, versions in sorted(operators.items()):
        attributes = dict.fromkeys(
            f"{name}:{kind_text(known.type.name)}" for s in versions for name, known in sorted(s.attributes.items())
        )
        least, most = min(s.min_input for s in versions), max(s.max_input for s in versions)
        rows.append(f'    {{"{op}", {least}, {most}, "{" ".join(attributes)}"}},\n')
    return (
        f"// Written by tests/schema/generate_schema.py from the schemas of onnx {onnx.__version__} and onnxruntime "
        f"{onnxruntime.__version__}. Do not edit.\n\n"
        f"inline constexpr std::array<NameRow, {len(rows)}> name_rows{{{{\n{''.join(rows)}}}}};\n"
    )


if __name__ == "__main__":
    for file, table in (("standard_signatures.inc", signature_table()), ("operator_names.inc", name_table())):
        if "--check" not in sys.argv:
            (FOLDER / file).write_text(table)
        elif (FOLDER / file).read_text() != table:
            sys.exit(f"{file} is out of date; run ./dev schema")
