"""Prints include/graft/schema/standard_operators.inc from the schemas of the onnx package.

    ./dev schema

With that file as its argument, it checks that the file is current.
"""

import collections
import itertools
import pathlib
import sys
from collections.abc import Iterator

import numpy as np
import onnx
from onnx.defs import OpSchema

RENAMED = {"k": "K", "value": "constant_value"}  # attributes, and the inputs that took over from them
KINDS = {"INT": "Int", "FLOAT": "Float", "STRING": "String"}
TYPED_OUTPUTS = 4


def output_type(schema: OpSchema, output: OpSchema.FormalParameter) -> int:
    """As OperatorRow::output_types has it."""
    if not output.is_homogeneous or not all(name.startswith("tensor(") for name in output.types):
        return 0
    if len(output.types) == 1:
        return int(onnx.TensorProto.DataType.Value(next(iter(output.types))[len("tensor(") : -1].upper()))
    return next((-1 - index for index, given in enumerate(schema.inputs) if given.type_str == output.type_str), 0)


def signature(schema: OpSchema) -> str:
    """The end of an OperatorRow."""
    inputs = [schema.inputs[min(index, len(schema.inputs) - 1)] for index in range(32 if schema.inputs else 0)]
    optional = sum(1 << i for i, given in enumerate(inputs) if given.option == OpSchema.FormalParameterOption.Optional)
    most_inputs, most_outputs = (-1 if most == 2**31 - 1 else most for most in (schema.max_input, schema.max_output))
    types = ", ".join(str(output_type(schema, output)) for output in schema.outputs[:TYPED_OUTPUTS])
    names = " ".join(sorted(schema.attributes))
    return (
        f'{schema.min_input}, {most_inputs}, {optional:#x}, {schema.min_output}, {most_outputs}, {{{types}}}, "{names}"'
    )


def text_of(value: int | float | bytes) -> str:
    if isinstance(value, bytes):
        return value.decode()
    return str(np.float32(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def attribute_fields(schema: OpSchema, name: str) -> str:
    """The end of an AttributeRow, or nothing when this version needs none."""
    if name not in schema.attributes:
        inputs = [given.name for given in schema.inputs]
        replacement = RENAMED.get(name, name)
        return f'Attribute::Kind::Opaque, "", {inputs.index(replacement)}' if replacement in inputs else ""
    default = schema.attributes[name].default_value
    kind = onnx.AttributeProto.AttributeType.Name(default.type)
    if kind.removesuffix("S") not in KINDS:
        return ""
    value = onnx.helper.get_attribute_value(default)
    if kind in KINDS:
        return f'Attribute::Kind::{KINDS[kind]}, "{text_of(value)}"'
    return f'Attribute::Kind::{KINDS[kind[:-1]]}List, "{",".join(map(text_of, value))}"'


def runs(versions: list[OpSchema], fields: list[str]) -> Iterator[tuple[int, int, str]]:
    """The first and last opset of each run of versions with equal fields."""
    groups = itertools.groupby(zip(versions, fields, strict=True), key=lambda pair: pair[1])
    starts = [(next(group)[0].since_version, text) for text, group in groups]
    for (first, text), (after, _) in itertools.pairwise([*starts, (onnx.defs.onnx_opset_version() + 1, "")]):
        yield first, after - 1, text


def table(row_type: str, name: str, rows: list[str]) -> str:
    body = "".join(f"    {{{row}}},\n" for row in rows)
    return f"\ninline constexpr std::array<{row_type}, {len(rows)}> {name}{{{{\n{body}}}}};\n"


def generate() -> str:
    operators = collections.defaultdict(list)
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: (s.name, s.since_version)):
        if not schema.domain:
            operators[schema.name].append(schema)
    operator_rows, attribute_rows = [], []
    for op, versions in operators.items():
        operator_rows += [f'"{op}", {first}, {text}' for first, _, text in runs(versions, [*map(signature, versions)])]
        for name in sorted({name for schema in versions for name in schema.attributes}):
            found = runs(versions, [attribute_fields(schema, name) for schema in versions])
            attribute_rows += [f'"{op}", "{name}", {first}, {last}, {text}' for first, last, text in found if text]
    return (
        f"// Written by tests/schema/generate_schema.py from the schemas of onnx {onnx.__version__}. Do not edit.\n\n"
        f"inline constexpr int newest_opset = {onnx.defs.onnx_opset_version()};\n"
        + table("OperatorRow", "operator_rows", operator_rows)
        + table("AttributeRow", "attribute_rows", attribute_rows)
    )


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(generate(), end="")
    elif pathlib.Path(sys.argv[1]).read_text() != generate():
        sys.exit(f"{sys.argv[1]} is out of date; run ./dev schema")
